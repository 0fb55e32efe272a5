"""Compares this checkout's time with another's, in each workload and from an empty kernel cache.

The two trainings take turns epoch by epoch, so a slow spell of the machine affects both alike. The
exit status is 1 if any ratio is over 1.05.
"""

import argparse
import json
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from benchmarks import processes
from benchmarks.arrays import write_arrays
from benchmarks.processes import CACHE_VARIABLES
from benchmarks.recipes import config_path
from benchmarks.reporting import command_line, print_header, print_row
from benchmarks.workloads import SEVEN, Workload, named

ALLOWED_RATIO = 1.05
START = "empty-cache"
# A training's threads spin for a moment after an epoch, on the cores that the other one needs.
_SETTLE_SECONDS = 0.005
_SLICE_SECONDS = 0.05

Pair = tuple[float, float]
"""The seconds in this checkout, and in the other."""
Process = subprocess.Popen[str]


@contextmanager
def started(command: Sequence[object], folder: Path, settings: dict[str, str]) -> Iterator[Process]:
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    words = [str(word) for word in command]
    environment = processes.environment(settings)
    with subprocess.Popen(words, cwd=folder, env=environment, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def failure(process: Process) -> SystemExit:
    return SystemExit(f"a training stopped:\n{process.communicate()[1]}")


def finished_epoch(training: Process) -> float:
    assert training.stdout
    line = training.stdout.readline()
    if not line:
        raise failure(training)
    return float(json.loads(line)["seconds"])


def time_epoch(training: Process) -> float:
    time.sleep(_SETTLE_SECONDS)
    print(file=training.stdin, flush=True)
    return finished_epoch(training)


def epochs(workload: Workload, options: argparse.Namespace, folder: Path) -> Iterator[Pair]:
    arrays = write_arrays(workload, options.data, folder)
    config = processes.write_config(workload.config(*arrays, epochs=10_000), folder / "net.yaml")
    paced = Path(__file__).with_name("paced.py")
    command = *processes.PYTHON, "-P", paced, "train", config, "--json"
    sides = [0, 1]
    # New processes for each round: where one's memory happens to lie can change its speed.
    for _ in range(options.rounds):
        with ExitStack() as stack:
            trainings = [
                stack.enter_context(started(command, folder, {"PYTHONPATH": str(checkout)}))
                for checkout in (processes.ROOT, options.other)
            ]
            for training in trainings:
                finished_epoch(training)  # The first epoch compiles.
            end = time.perf_counter() + options.span
            while time.perf_counter() < end:
                sides.reverse()
                seconds = {side: time_epoch(trainings[side]) for side in sides}
                yield seconds[0], seconds[1]


def first_runs(other: Path, folder: Path) -> Pair:
    """Time both checkouts on tiny MNIST from an empty cache. They run in alternating slices."""
    runs = []
    seconds = [0.0, 0.0]
    with ExitStack() as stack:
        for checkout in processes.ROOT, other:
            cache = tempfile.mkdtemp(dir=folder)
            settings = {"PYTHONPATH": str(checkout)} | dict.fromkeys(CACHE_VARIABLES, cache)
            command = *processes.NIRTRAIN, "train", config_path("tiny-mnist")
            runs.append(stack.enter_context(started(command, Path(cache), settings)))
            runs[-1].send_signal(signal.SIGSTOP)
        while running := [side for side, run in enumerate(runs) if run.poll() is None]:
            for side in running:
                start = time.perf_counter()
                runs[side].send_signal(signal.SIGCONT)
                with suppress(subprocess.TimeoutExpired):
                    runs[side].wait(_SLICE_SECONDS)
                runs[side].send_signal(signal.SIGSTOP)
                seconds[side] += time.perf_counter() - start
        for run in runs:
            if run.returncode:
                raise failure(run)
    return seconds[0], seconds[1]


def checkout_path(text: str) -> Path:
    # Otherwise an installed nirtrain would be timed in its place.
    if not Path(text, "nirtrain", "__init__.py").is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a checkout of nirtrain")
    return Path(text).resolve()


def parse_options() -> argparse.Namespace:
    parser = command_line(__doc__)
    parser.add_argument("other", type=checkout_path, help="the checkout to compare with")
    parser.add_argument(
        "--only",
        nargs="+",
        type=lambda name: name if name == START else named(name),
        default=[*SEVEN, START],
        help=f"names of workloads, draw-SEED-INDEX, or {START}",
    )
    parser.add_argument("--span", type=float, default=1.5, help="seconds in one round")
    parser.set_defaults(rounds=2)
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    print_header("Seconds", "Here", "Other", "Ratio", "Range of the middle half", "Pairs")
    slower = []
    for case in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            if case == START:
                name = START
                pairs = [first_runs(options.other, Path(scratch)) for _ in range(options.rounds)]
            else:
                name = case.name
                pairs = list(epochs(case, options, Path(scratch)))
        ratios = sorted(here / other for here, other in pairs)
        ratio = statistics.median(ratios)
        quarter = len(ratios) // 4
        times = (f"{statistics.median(side):.3f}" for side in zip(*pairs, strict=True))
        spread = f"{ratios[quarter]:.2f} to {ratios[-1 - quarter]:.2f}"
        print_row(name, *times, f"{ratio:.3f}", spread, len(pairs))
        if ratio > ALLOWED_RATIO:
            slower.append(name)
    if slower:
        raise SystemExit(f"over {ALLOWED_RATIO - 1:.0%} slower: {', '.join(slower)}")


if __name__ == "__main__":
    main()
