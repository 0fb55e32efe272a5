"""A model of scaling to many hosts, from a step's time and bytes as measured on this one."""

import argparse
import math
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.arrays import write_arrays
from benchmarks.reporting import command_line, print_header, print_row
from benchmarks.workloads import Workload, named
from nirtrain.backends import open_backend
from nirtrain.config.load import load_config
from nirtrain.jobs.setup import load_data, new_fit
from nirtrain.training.arena import Arena
from nirtrain.training.engine import Engine

HOSTS = (2, 4, 8, 16, 32, 64)
SHARES = tuple(2**power for power in range(1, 9))
BATCHES = {
    "128": (128,),
    "1,024": (1024,),
    "8,192": (8192,),
    "128 to 8,192": tuple(128 * 2**stage for stage in range(7)),
}
"""The batch size of each stage; stages have equally many epochs."""

SPAN = 0.05


@dataclass(frozen=True)
class Step:
    fixed: float
    """Seconds that a step takes whatever its size: mostly the update, which every host repeats."""
    per_sample: float
    bytes: int

    def compute(self, share: int) -> float:
        return self.fixed + self.per_sample * share


def all_reduce(hosts: int, size: int, latency: float, bandwidth: float) -> float:
    """The faster of recursive doubling, and a reduce-scatter followed by an all-gather."""
    rounds = math.log2(hosts)
    doubling = rounds * (latency + size / bandwidth)
    return min(doubling, 2 * rounds * latency + 2 * (1 - 1 / hosts) * size / bandwidth)


def gain(step: Step, batches: tuple[int, ...], hosts: int, exchange: float) -> float:
    """One host's time over that of `hosts`, on the same schedule."""
    alone = sum(step.compute(batch) / batch for batch in batches)
    return alone / sum((step.compute(batch // hosts) + exchange) / batch for batch in batches)


def step_timer(engine: Engine, share: int, samples: int) -> Callable[[], float]:
    def seconds(steps: int) -> float:
        start = time.perf_counter()
        engine.train(0, share, np.full(steps, 1e-4), 0)
        return (time.perf_counter() - start) / steps

    def measure() -> float:
        seconds(1)  # records the step
        return seconds(min(math.ceil(SPAN / seconds(1)), samples // share))

    return measure


def measure(workload: Workload, options: argparse.Namespace, folder: Path) -> Step:
    loaded = load_config(workload.config(*write_arrays(workload, options.data, folder), epochs=1))
    engine = new_fit(loaded, load_data(loaded), open_backend("compiled", options.threads)).engine
    engine.begin_epoch(1)
    timers = [step_timer(engine, share, workload.samples) for share in SHARES]
    seconds = np.min([[timer() for timer in timers] for _ in range(options.rounds)], axis=0)
    per_sample, fixed = np.polyfit(SHARES, seconds, 1, w=1 / seconds)  # by relative error
    floats = Arena(engine.network.slots, engine.backend).size
    return Step(fixed, per_sample, floats * engine.backend.dtype.itemsize)


def main() -> None:
    parser = command_line(__doc__)
    usual = [named("cnn-keras"), named("cifar-quick")]
    parser.add_argument("--workloads", nargs="+", type=named, default=usual)
    parser.add_argument("--threads", type=int, help="of one host (default: all cores)")
    parser.add_argument(
        "--networks",
        nargs="+",
        default=["100,2", "10,30"],
        metavar="GBIT,MICROSECONDS",
        help="the bandwidth and latency to assume (default: 100,2 10,30)",
    )
    options = parser.parse_args()
    steps = {}
    print_header("Measured", "Bytes per step", "Time per step", "And per sample")
    for workload in options.workloads:
        with tempfile.TemporaryDirectory() as scratch:
            step = steps[workload.name] = measure(workload, options, Path(scratch))
        times = (f"{seconds * 1e6:.0f} µs" for seconds in (step.fixed, step.per_sample))
        print_row(workload.name, f"{step.bytes:,}", *times)
    for network in options.networks:
        gigabits, microseconds = map(float, network.split(","))
        exchange = partial(all_reduce, latency=microseconds / 1e6, bandwidth=gigabits * 1e9 / 8)
        title = f"Model: {gigabits:g} Gbit/s, {microseconds:g} µs"
        print_header(title, "Batch", *(f"{hosts} hosts" for hosts in HOSTS))
        for name, step in steps.items():
            for label, batches in BATCHES.items():
                gains = (gain(step, batches, hosts, exchange(hosts, step.bytes)) for hosts in HOSTS)
                print_row(name, label, *(f"{value:.1f}x" for value in gains))


if __name__ == "__main__":
    main()
