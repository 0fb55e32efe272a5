"""The contenders on one workload, each timed on request."""

import math
import os
import subprocess
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benchmarks import processes
from benchmarks.workloads import Workload

ROUNDED = "-bfloat16"
OURS = ("nirtrain", f"nirtrain{ROUNDED}")
TORCH = ("torch-eager", "torch-compiled")
PEERS = (*TORCH, *(name + ROUNDED for name in TORCH), "jax-jit", "jax-scan")


def in_precision(workload: Workload, contender: str) -> Workload:
    return replace(workload, precision="bfloat16") if contender.endswith(ROUNDED) else workload


@dataclass(frozen=True)
class Timing:
    rate: float
    """The samples per second."""
    peak_bytes: int


class Workers:
    """A contender's `benchmarks.speed.worker` processes, which compile once and serve every round.

    A peer trains the members of `folds` side by side, in a process on each core.
    """

    def __init__(self, name: str, workload: Workload, arrays: tuple[Path, Path]) -> None:
        self.name = name
        cores = sorted(os.sched_getaffinity(0))
        count = min(workload.folds or 1, len(cores)) if name in PEERS else 1
        self._processes = [
            subprocess.Popen(
                [*processes.PYTHON, "-m", "benchmarks.speed.worker", name, workload.name, *arrays],
                env=processes.environment(processes.PEER_SETTINGS if name in PEERS else {}),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                preexec_fn=partial(os.sched_setaffinity, 0, cores[first::count]),
            )
            for first in range(count)
        ]

    def time(self, task: str, span: float) -> Timing:
        for process in self._processes:
            print(task, span, file=process.stdin, flush=True)
        answers = [process.stdout.readline().split() for process in self._processes]
        if not all(answers):
            raise SystemExit(f"{self.name} stopped during {task}; its error is above")
        rates, peaks = zip(*answers, strict=True)
        return Timing(sum(map(float, rates)), sum(map(int, peaks)))

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.communicate()


def train(workload: Workload, arrays: tuple[Path, Path], span: float) -> processes.Finished:
    """Run `nirtrain train` for one epoch, and then for about `span` seconds more."""
    epochs = 1 + math.ceil(span / (workload.step_seconds * workload.samples / workload.batch))
    with tempfile.TemporaryDirectory() as scratch:
        config = processes.write_config(workload.config(*arrays, epochs), Path(scratch, "net.yaml"))
        return processes.run(*processes.NIRTRAIN, "train", config, "--json", folder=Path(scratch))


def time_training(workload: Workload, arrays: tuple[Path, Path], span: float) -> Timing:
    """Time a training. Each member of `folds` counts its samples, and its validation is timed."""
    done = train(workload, arrays, span)
    lines = done.records[1:]
    rate = sum(line["samples"] for line in lines) / sum(line["seconds"] for line in lines)
    return Timing(rate * (workload.folds or 1), done.peak_bytes)
