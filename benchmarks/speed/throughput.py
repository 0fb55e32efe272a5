"""Measures the samples per second of nirtrain and its peers, in training and in evaluation."""

import argparse
import math
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from benchmarks import processes
from benchmarks.arrays import write_arrays
from benchmarks.layers import walk
from benchmarks.reporting import command_line, megabytes, print_table, thousands
from benchmarks.speed.contenders import (
    OURS,
    PEERS,
    ROUNDED,
    Timing,
    Workers,
    in_precision,
    time_training,
)
from benchmarks.speed.machine_limit import peak_flops, widest_lanes
from benchmarks.workloads import Workload, add_workload_options, chosen, describe

TASKS = ("train", "eval")

Timers = dict[str, Callable[[], Timing]]
Result = dict[str, Timing]
"""Each contender's median rate and peak memory."""


@contextmanager
def warmed_up(workload: Workload, options: argparse.Namespace) -> Iterator[dict[str, Timers]]:
    """Start the contenders, let them compile, and yield each task's timers."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        arrays = write_arrays(workload, options.data, folder)
        entries = [
            (name, task)
            for name in options.contenders
            for task in options.tasks
            if not is_hopeless(name, task, workload)
        ]
        served = [(name, task) for name, task in entries if name in PEERS or task != "train"]
        workers = {
            name: stack.enter_context(closing(Workers(name, workload, arrays)))
            for name in dict(served)
        }

        def warm_up(worker: Workers) -> None:
            for name, task in served:
                if name == worker.name:
                    worker.time(task, 0)

        with ThreadPoolExecutor() as pool:
            list(pool.map(warm_up, workers.values()))
        timers: dict[str, Timers] = {task: {} for task in options.tasks}
        for name, task in entries:
            if (name, task) in served:
                timers[task][name] = partial(workers[name].time, task, options.span)
            else:
                timers[task][name] = partial(
                    time_training, in_precision(workload, name), arrays, options.span
                )
        yield timers


def is_hopeless(name: str, task: str, workload: Workload) -> bool:
    """Return whether to skip a contender, because one step would take it seconds.

    XLA trains large convolutions 5 to 40 times slower inside `scan`.
    """
    convs = [layer for layer in walk(workload.traced) if layer.kind == "conv"]
    products = workload.batch * sum(layer.fan_in * math.prod(layer.output) for layer in convs)
    return (name, task) == ("jax-scan", "train") and products > 10**8


def race(timers: Timers, rounds: int) -> Result:
    """Time the contenders in turn. A peer under half as fast as the best float32 peer drops out."""
    timings: dict[str, list[Timing]] = {name: [] for name in timers}
    running = list(timers)
    for _ in range(rounds):
        for name in running:
            timings[name].append(timers[name]())
        best = {name: max(timing.rate for timing in timings[name]) for name in running}
        pace = max((rate for name, rate in best.items() if name in rivals(OURS[0])), default=0)
        running = [name for name in running if name in OURS or best[name] >= pace / 2]
    return {
        name: Timing(statistics.median(t.rate for t in taken), max(t.peak_bytes for t in taken))
        for name, taken in timings.items()
    }


def summarize(
    workload: Workload, task: str, names: list[str], result: Result, flops: float
) -> dict[str, str]:
    row = {task.capitalize(): workload.name}
    row |= {name: thousands(result[name].rate) if name in result else "-" for name in names}
    for title, ours in zip(("Ratio", "In bfloat16"), OURS, strict=True):
        ratio = lead(result, ours)
        row[title] = f"{ratio:.2f}x" if ratio else "-"
    limit = flops / workload.flops(task)
    row["Limit"] = thousands(limit)
    row["Share of limit"] = f"{result[OURS[0]].rate / limit:.0%}" if OURS[0] in result else "-"
    if task == "train":  # A peer's process has trained too by the time it evaluates.
        for title, name in ("Memory", OURS[0]), ("Best peer's", best_peer(result, OURS[0])):
            row[title] = megabytes(result[name].peak_bytes) if name in result else "-"
    return row


def rivals(ours: str) -> set[str]:
    """Return the peers to compare with: the float32 ones for float32, and all for bfloat16."""
    return {name for name in PEERS if ROUNDED in ours or ROUNDED not in name}


def best_peer(result: Result, ours: str) -> str | None:
    return max(rivals(ours) & set(result), key=lambda name: result[name].rate, default=None)


def lead(result: Result, ours: str) -> float | None:
    peer = best_peer(result, ours)
    return result[ours].rate / result[peer].rate if peer and ours in result else None


def parse_options() -> argparse.Namespace:
    parser = command_line(__doc__)
    add = parser.add_argument
    add_workload_options(parser)
    add("--tasks", nargs="+", choices=TASKS, default=TASKS)
    add("--contenders", nargs="+", choices=OURS + PEERS, default=OURS + PEERS)
    add("--threads", type=int, default=len(processes.CORES))
    add("--span", type=float, default=0.5, help="seconds in one timing (default: 0.5)")
    add("--prepare", action="store_true", help="only fill the compilers' caches; time nothing")
    options = parser.parse_args()
    options.workloads = chosen(options)
    return options


def main() -> None:
    options = parse_options()
    results: dict[str, list[Result]] = {task: [] for task in options.tasks}
    flops = 0.0
    with processes.on_cores(options.threads):
        for workload in options.workloads:
            net = f"{describe(workload.traced)}; {workload.batch}; {workload.optimizer}"
            net += f"; {workload.folds} folds" if workload.folds else ""
            print(f"{workload.name}: {workload.data}; {net}", file=sys.stderr)
            # The best of the whole run: a limit taken in a slow spell would flatter every share.
            flops = max(flops, peak_flops(widest_lanes()))
            with warmed_up(workload, options) as tasks:
                for task in () if options.prepare else tasks:
                    results[task].append(race(tasks[task], options.rounds))
                    row = summarize(workload, task, options.contenders, results[task][-1], flops)
                    print("  ", *row.values(), task, file=sys.stderr)
    if options.prepare:
        return
    print(f"Samples per second. Threads: {options.threads}. Limit: {flops / 1e9:.0f} GFLOP/s.")
    for task, taken in results.items():
        rows = [
            summarize(workload, task, options.contenders, result, flops)
            for workload, result in zip(options.workloads, taken, strict=True)
        ]
        print_table(rows[0], (row.values() for row in rows))
        for ours in OURS:
            leads = (lead(result, ours) for result in taken)
            ratios = [ratio for ratio in leads if ratio]
            if ratios:
                mean = statistics.geometric_mean(ratios)
                print(f"{ours}: geometric mean {mean:.2f}x; lowest {min(ratios):.2f}x.")


if __name__ == "__main__":
    main()
