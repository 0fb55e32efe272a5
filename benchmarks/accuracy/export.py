"""Compares ONNX Runtime with `predict`, on a network with every type of layer and on a table."""

import argparse
import csv
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import nirtrain
from nirtrain.data.read.binary import read_array

REPOSITORY = Path(__file__).parents[2]
BRANCH = [{"type": "conv", "filters": 16, "kernel": 3, "stride": 2, "padding": "same"}, "gelu"]
EVERY_LAYER = [
    *({"type": "conv", "filters": 8, "kernel": 3}, "batch_norm", "relu", "max_pool"),
    *({"type": "residual", "layers": BRANCH}, "avg_pool"),
    *({"type": "conv", "filters": 64, "kernel": 2}, "leaky_relu", "global_avg_pool"),
    *({"type": "dense", "units": 64}, "tanh", {"type": "dropout", "rate": 0.1}),
    *({"type": "dense", "units": 64}, "sigmoid", "dense"),
]


def compare(name: str, run: nirtrain.Run, data: Path, feed: dict[str, NDArray[Any]]) -> None:
    [actual] = onnxruntime.InferenceSession(run.export()).run(None, feed)
    expected = run.predict(data, probabilities=True)
    print(
        f"{name}: {len(expected):,} samples, accuracy {run.evaluate()['accuracy']:.2%}, "
        f"largest difference {np.abs(actual - expected).max():.1e}"
    )


def images(folder: Path) -> None:
    train = {
        "inputs": folder / "train-images-idx3-ubyte.gz",
        "labels": folder / "train-labels-idx1-ubyte.gz",
    }
    config = {"epochs": 2, "data": {"train": train}, "model": {"layers": EVERY_LAYER}, "lr": 0.003}
    test = folder / "t10k-images-idx3-ubyte.gz"
    compare("every layer", nirtrain.train(config), test, {"inputs": read_array(test)})


def penguins() -> None:
    path = REPOSITORY / "data/fixtures/penguins.csv"
    with path.open(newline="") as file:
        names, *rows = csv.reader(file)
    feed = {}
    for name, cells in zip(names, zip(*rows, strict=True), strict=True):
        if name in ("island", "sex"):
            feed[name] = np.array(cells, object)
        elif name != "species":
            feed[name] = np.array([float(cell.replace("NA", "nan")) for cell in cells])
    compare("penguins", nirtrain.train(REPOSITORY / "configs/penguins.yaml"), path, feed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the IDX files of MNIST or Fashion-MNIST")
    folder = parser.parse_args().folder.absolute()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        images(folder)
        penguins()
        os.chdir(REPOSITORY)
