"""Measures the cost of checkpoints, and whether memory grows over a long run.

python -m benchmarks.reliability.checkpoints
"""

import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.reliability.kills import stress_config
from nirtrain.backends import open_backend
from nirtrain.config.load import load_config
from nirtrain.jobs.train import Listener, Training, checkpoint_gap, train
from nirtrain.schedules.steps import Line


class MemoryWatch(Listener):
    def __init__(self) -> None:
        self.megabytes: dict[int, float] = {}

    def validated(self, line: Line) -> None:
        if line["epoch"] in (20, 100, 500, 1000):
            status = Path("/proc/self/status").read_text()
            self.megabytes[line["epoch"]] = int(status.split("VmRSS:")[1].split()[0]) / 1024


def trained(out: Path, listeners: list[Listener], **changes: Any) -> Training:
    loaded = load_config(stress_config(filters=8) | {"early_stopping": None} | changes)
    return train(loaded, open_backend("compiled"), out=out, listeners=listeners, remember=False)


def report_cost(training: Training) -> None:
    times = []
    for _ in range(5):
        started = time.perf_counter()
        training.writer.save_checkpoint(training.fit.snapshot())
        times.append(time.perf_counter() - started)
    seconds = statistics.median(times)
    gap = checkpoint_gap(training.loaded.config.checkpoint_seconds, seconds)
    print(
        f"{training.fit.model.network.parameter_count:,} parameters after "
        f"{len(training.history):,} epochs: {seconds * 1000:.1f} ms a checkpoint, "
        f"by default every {gap:.0f} s: {seconds / gap:.2%}"
    )


def main() -> None:
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        watch = MemoryWatch()
        report_cost(trained(Path(scratch, "long"), [watch], epochs=1000))
        print("resident MiB by epoch:", {n: round(size, 1) for n, size in watch.megabytes.items()})
        for units in 500, 2048:
            layers = [*[{"type": "dense", "units": units}, "relu"] * 3, "dense"]
            changes = {"epochs": 1, "model": {"layers": layers}, "minibatch": 300, "lr": 0.001}
            report_cost(trained(Path(scratch, str(units)), [], **changes))


if __name__ == "__main__":
    main()
