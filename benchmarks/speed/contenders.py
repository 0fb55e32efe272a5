"""The contenders on one workload, each timed on request."""

import math
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks import processes
from benchmarks.workloads import Workload

PEERS = ("torch-eager", "torch-compiled", "jax-jit", "jax-scan")


@dataclass(frozen=True)
class Timing:
    rate: float
    """Samples per second."""
    peak_bytes: int


class Worker:
    """A `benchmarks.speed.worker` process, which compiles once and then serves every round."""

    def __init__(
        self, name: str, workload: Workload, arrays: tuple[Path, Path], settings: Mapping[str, str]
    ) -> None:
        self.name = name
        tuning = processes.PEER_SETTINGS if name in PEERS else {}
        self.process = subprocess.Popen(
            [*processes.PYTHON, "-m", "benchmarks.speed.worker", name, workload.name, *arrays],
            env=processes.environment({**tuning, **settings}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def time(self, task: str, span: float) -> Timing:
        assert self.process.stdin and self.process.stdout
        print(task, span, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline().split()
        if not answer:
            raise SystemExit(f"{self.name} stopped during {task}; its error is above")
        return Timing(float(answer[0]), int(answer[1]))

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


def train(
    workload: Workload, arrays: tuple[Path, Path], span: float, settings: Mapping[str, str]
) -> processes.Finished:
    """`nirtrain train` for one epoch, and then about `span` seconds' worth more."""
    epochs = 1 + math.ceil(span / (workload.step_seconds * workload.samples / workload.batch))
    with tempfile.TemporaryDirectory() as scratch:
        config = processes.write_config(workload.config(*arrays, epochs), Path(scratch, "net.yaml"))
        command = *processes.NIRTRAIN, "train", config, "--json"
        return processes.run(*command, folder=Path(scratch), settings=settings)


def time_training(
    workload: Workload, arrays: tuple[Path, Path], span: float, settings: Mapping[str, str]
) -> Timing:
    done = train(workload, arrays, span, settings)
    lines = done.records[1:]
    rate = sum(line["samples"] for line in lines) / sum(line["seconds"] for line in lines)
    return Timing(rate, done.peak_bytes)
