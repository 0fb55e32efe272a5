"""Measures the harm of a last batch of one sample: 10,001 samples against 10,000, in batches of
500.

Each round has another seed.
"""

import tempfile
from contextlib import chdir
from pathlib import Path
from statistics import fmean

import numpy as np

import nirtrain
from benchmarks.arrays import read_idx
from benchmarks.reporting import command_line, print_header, print_row

CONFIG = {
    "epochs": 10,
    "data": {"train": "train.npz", "validation": 0},
    "model": {"layers": [{"type": "dense", "units": 256}, "relu", "dense"]},
    "optimizer": {"type": "sgd", "momentum": 0.9},
    "lr": 0.1,
    "minibatch": 500,
}


def accuracies(data: Path, samples: int, seeds: int) -> list[float]:
    (images, labels), test = (read_idx(data / "fashion-mnist", part) for part in ("train", "t10k"))
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        np.savez("train.npz", x=images[:samples], y=labels[:samples])
        runs = (nirtrain.train(CONFIG | {"seed": seed}) for seed in range(seeds))
        return [100 * run.evaluate(*test)["accuracy"] for run in runs]


def main() -> None:
    parser = command_line(__doc__)
    parser.set_defaults(rounds=5)
    options = parser.parse_args()
    print_header("Samples", "Test accuracy", "Each seed")
    for samples in 10_000, 10_001:
        scores = accuracies(options.data, samples, options.rounds)
        print_row(f"{samples:,}", f"{fmean(scores):.2f}%", ", ".join(f"{s:.2f}" for s in scores))


if __name__ == "__main__":
    main()
