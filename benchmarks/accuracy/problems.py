"""The small problems on which schedules and tuning are judged, trained in this process."""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.reporting import command_line
from benchmarks.workloads import conv
from nirtrain.backends import open_backend
from nirtrain.config.load import LoadedConfig, load_config
from nirtrain.jobs.setup import load_data, new_fit

HIDDEN = {"type": "dense", "units": 64}
MLP = [{"type": "dense", "units": 128}, "relu", "dense"]
CNN = [conv(16, 5, 0, stride=2), "relu", conv(16, 3, 0, stride=2), "relu", "dense"]
PROBLEMS = {
    "mnist-mlp": ("mnist", MLP),
    "fashion-mlp": ("fashion-mnist", MLP),
    "fashion-cnn": ("fashion-mnist", CNN),
    "adult": ("adult", [HIDDEN, "relu", HIDDEN, "relu", "dense"]),
}
OPTIMIZERS = {"sgd": {"type": "sgd", "momentum": 0.9}, "adam": {"type": "adam"}}


@dataclass(frozen=True)
class Result:
    accuracy: float
    """On the test data, in percent."""
    steps: int
    seconds: float


class Problem:
    def __init__(self, name: str, options: argparse.Namespace) -> None:
        folder, layers = PROBLEMS[name]
        self.values = {"data": _data(options.data / folder), "model": {"layers": layers}}
        self.backend = open_backend("compiled", options.threads)
        self.dataset = load_data(self.load(epochs=1))

    def load(self, **settings: Any) -> LoadedConfig:
        return load_config(self.values | settings)

    def train(self, **settings: Any) -> Result:
        loaded, test = self.load(**settings), self.dataset.test
        started = time.perf_counter()
        fit = new_fit(loaded, self.dataset, self.backend)
        for _ in fit.until(loaded.config.epochs):
            pass
        seconds = time.perf_counter() - started
        correct = sum(piece.correct for piece in fit.predictor.pieces(test))
        return Result(100 * correct / len(test), fit.state.steps, seconds)


def problem_options(description: str | None, rounds: int) -> argparse.ArgumentParser:
    parser = command_line(description)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS)
    parser.add_argument("--optimizers", nargs="+", choices=OPTIMIZERS, default=list(OPTIMIZERS))
    parser.add_argument("--threads", type=int)
    parser.set_defaults(rounds=rounds)
    return parser


def _data(folder: Path) -> dict[str, Any]:
    if folder.name == "adult":
        return {"train": folder / "adult.data", "test": folder / "adult.test", "target": 15}
    return {
        split: {
            "inputs": folder / f"{prefix}-images-idx3-ubyte.gz",
            "labels": folder / f"{prefix}-labels-idx1-ubyte.gz",
        }
        for split, prefix in (("train", "train"), ("test", "t10k"))
    }
