"""How evenly a training step divides over more threads than this machine may have.

This is a model: it deals out the step's real tasks by their estimated costs, and counts neither
waiting for memory nor the time that threads take to meet.
"""

import argparse
import heapq
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.reporting import print_header, print_row
from benchmarks.workloads import SEVEN, Workload
from nirtrain.backends.compiled.backend import CompiledBackend
from nirtrain.backends.compiled.tape import Tape
from nirtrain.backends.compiled.tasks import cut
from nirtrain.config.root import Config
from nirtrain.data.samples import Problem, Samples
from nirtrain.training.engine import Engine


class TapeKeeper(CompiledBackend):
    def _link(self, tape: Tape):
        self.tape = tape
        return super()._link(tape)


def record_step(workload: Workload) -> Tape:
    config = Config.model_validate(workload.config(Path("unread"), Path("unread"), epochs=1))
    count, channels = workload.batch, np.ones(workload.shape[2], np.float32)
    inputs = np.ones((count, *workload.shape), np.uint8)
    samples = Samples(inputs, np.zeros(count, np.int32), np.arange(count))
    problem = Problem(workload.shape, workload.classes, 0 * channels, channels)
    backend = TapeKeeper(1, lambda message: None)
    Engine(config, problem, backend, samples).train(0, count, np.zeros(1), 0)
    return backend.tape


def duration(tape: Tape, threads: int) -> float:
    total = 0.0
    for stage in tape.stages:
        busy_until = [0.0] * threads
        for job, ends in cut(stage, threads).items():
            for first, end in pairwise(ends):
                heapq.heapreplace(busy_until, busy_until[0] + job.cost * (end - first))
        total += max(busy_until)
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", nargs="+", type=int, default=(16, 32, 64))
    counts = parser.parse_args().threads
    print_header("Modelled gain over one thread", *(f"{count} threads" for count in counts))
    for workload in SEVEN:
        tape = record_step(workload)
        gains = (duration(tape, 1) / duration(tape, count) for count in counts)
        print_row(workload.name, *(f"{gain:.1f}x" for gain in gains))


if __name__ == "__main__":
    main()
