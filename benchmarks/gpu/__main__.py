"""Check the cuda back end on a real GPU, and time it beside PyTorch with CUDA graphs.

The checks run side by side, and then the workloads one at a time. Each is a process that is
stopped when its share of the budget is spent, so one that fails or hangs does not stop the rest.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.gpu.checks import CHECKS
from benchmarks.gpu.jobs import Command, Ended, run_together
from benchmarks.gpu.timing import WORKLOADS
from benchmarks.processes import PYTHON
from benchmarks.reporting import command_line, print_table, thousands

MEAN_RATIO = 2.0
LEAST_RATIO = 1.0
OPENING_SHARE = 0.1
CHECKS_SHARE = 0.35
TURNS = {"resnet-18": 3}
"""The relative share of the remaining time, for each workload whose share is not 1."""
TAIL_LINES = 30


class Row(NamedTuple):
    name: str
    verdict: str
    detail: str


class Session:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.deadline = time.monotonic() + options.budget

    def run(self, commands: dict[str, Command], share: float) -> dict[str, Ended]:
        """Run the commands within a share of the remaining time. Later steps get what is unused."""
        print(f"Running {', '.join(commands)}", file=sys.stderr)
        seconds = share * (self.deadline - time.monotonic())
        results = run_together(commands, seconds, self.scratch)
        for name, ended in results.items():
            if ended.status != 0:
                tail = "\n    ".join(ended.lines[-TAIL_LINES:])
                print(f"{name}: {verdict(ended)}\n    {tail}", file=sys.stderr)
        return results

    def check(self, names: list[str], share: float) -> list[Row]:
        arguments = self.options.backend, self.options.data
        commands = {
            name: (*PYTHON, "-m", "benchmarks.gpu.checks", name, *arguments) for name in names
        }
        results = self.run(commands, share)
        return [Row(name, verdict(ended), ended.last_line) for name, ended in results.items()]

    def time(self, names: list[str]) -> list[Row]:
        options = self.options
        rows = []
        ratios = []
        peers = set()
        precision = "float32" if options.no_tf32 else "tf32"
        arguments = options.backend, options.data, options.rounds, options.steps, precision
        turns = [TURNS.get(name, 1) for name in names]
        for index, name in enumerate(names):
            command = *PYTHON, "-m", "benchmarks.gpu.timing", name, *arguments
            ended = self.run({name: command}, turns[index] / sum(turns[index:]))[name]
            rounds = [json.loads(line) for line in ended.lines if line.startswith('{"ours"')]
            # Running out of time costs only the rounds that were not finished.
            if ended.status or not rounds:
                rows.append(Row(name, verdict(ended), ended.last_line))
                continue
            ours, theirs = (
                statistics.median(each[key] for each in rounds) for key in ("ours", "theirs")
            )
            ratios.append(ours / theirs)
            peers.add(rounds[0]["peer"])
            rates = f"{thousands(ours)} against {thousands(theirs)} samples a second"
            detail = f"{ratios[-1]:.2f}x: {rates}, in {len(rounds)} of {options.rounds} rounds"
            rows.append(Row(name, "pass" if ratios[-1] >= LEAST_RATIO else "FAIL", detail))
        if ratios:
            mean = statistics.geometric_mean(ratios)
            met = mean >= MEAN_RATIO and len(ratios) == len(names)
            detail = f"{mean:.2f}x over {len(ratios)} of {len(names)} workloads; the target is "
            detail += f"{MEAN_RATIO:.0f}x {', '.join(peers)}"
            rows.append(Row("geometric mean", "pass" if met else "FAIL", detail))
        return rows


def verdict(ended: Ended) -> str:
    return {0: "pass", None: "OUT OF TIME"}.get(ended.status, "FAIL")


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = command_line(__doc__)
    names = [*CHECKS, *WORKLOADS]
    usual = [name for name in names if name != "sanitizer"]
    add = parser.add_argument
    add("--only", nargs="+", choices=names, default=usual, help="default: all but sanitizer")
    add("--budget", type=float, default=560, help="seconds in all (default: %(default)s)")
    add("--no-tf32", action="store_true", help="hold PyTorch to float32")
    add("--steps", type=int, default=0, help="shorten each timed epoch to this many")
    rehearsal = "compiled rehearses this benchmark on the CPU, beside eager PyTorch"
    add("--backend", choices=("cuda", "compiled"), default="cuda", help=rehearsal)
    options = parser.parse_args(arguments)
    if options.rounds < 1 or options.steps < 0 or not options.budget > 0:
        parser.error("--rounds, --steps and --budget must be positive")
    return options


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    start = time.monotonic()
    checks, workloads = ([n for n in kind if n in options.only] for kind in (CHECKS, WORKLOADS))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        session = Session(options, Path(scratch))
        rows = []
        if session.check(["device"], OPENING_SHARE)[0].verdict == "FAIL":
            raise SystemExit(2)
        if checks:
            rows += session.check(checks, CHECKS_SHARE if workloads else 1)
        rows += session.time(workloads)
    cells = ([cell.replace("|", "\\|") for cell in row] for row in rows)
    print_table((f"On {options.backend}", "Verdict", "Result"), cells)
    print(f"\n{time.monotonic() - start:.0f} of {options.budget:.0f} seconds")
    raise SystemExit(any(row.verdict != "pass" for row in rows))


if __name__ == "__main__":
    main()
