"""Measures the gain from more threads, and the cost of running two trainings at once."""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.arrays import write_arrays
from benchmarks.processes import CORES, on_cores
from benchmarks.reporting import command_line, medians, print_header, print_row, thousands
from benchmarks.speed.contenders import time_training, train
from benchmarks.workloads import SEVEN, Workload, named

# Long enough for training, rather than starting up, to decide the time of two at once.
_SHARED_SPAN = 3.0


def measure(workload: Workload, options: argparse.Namespace, folder: Path) -> list[str]:
    arrays = write_arrays(workload, options.data, folder)

    def rate(threads: int) -> float:
        with on_cores(threads):
            return time_training(workload, arrays, options.span).rate

    def seconds_at_once(count: int) -> float:
        with ThreadPoolExecutor() as pool:
            runs = [pool.submit(train, workload, arrays, _SHARED_SPAN) for _ in range(count)]
        return max(done.result().seconds for done in runs)

    timers = {str(threads): partial(rate, threads) for threads in (1, *options.threads)}
    one, *more = medians(timers, options.rounds).values()
    alone = seconds_at_once(1)
    together = seconds_at_once(2)
    gains = [f"{thousands(rate)} ({rate / one:.2f}x)" for rate in more]
    return [workload.name, thousands(one), *gains, f"{together / alone:.2f}x"]


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--workloads", nargs="+", type=named, default=SEVEN)
    counts = sorted({len(CORES), *(2**power for power in range(len(CORES).bit_length()))} - {1})
    parser.add_argument("--threads", nargs="+", type=int, default=counts, help="to set against one")
    parser.add_argument("--span", type=float, default=0.5, help="seconds in one timing")
    options = parser.parse_args()
    titles = (f"{count} threads" for count in options.threads)
    print_header("Samples per second", "1 thread", *titles, "Time of two at once")
    for workload in options.workloads:
        with tempfile.TemporaryDirectory() as scratch:
            print_row(*measure(workload, options, Path(scratch)))


if __name__ == "__main__":
    main()
