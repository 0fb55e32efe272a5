"""The workloads' data, as `.npy` files that every contender reads."""

import gzip
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.workloads import CLASSES, SHAPES, Workload

Labelled = tuple[NDArray[Any], NDArray[Any]]

# The adult census table has six number columns, and eight text columns with this many values.
_NUMBER_COLUMNS = 6
_CATEGORIES = (9, 16, 7, 15, 6, 5, 2, 42)


def write_arrays(workload: Workload, data: Path, folder: Path) -> tuple[Path, Path]:
    """Save the first `workload.samples` samples, repeating the set if it has fewer.

    `data` holds the folders that `nirtrain fetch` writes.
    """
    inputs, labels = _read(workload.data, data)
    rows = np.arange(workload.samples) % len(labels)
    paths = folder / "inputs.npy", folder / "labels.npy"
    np.save(paths[0], inputs[rows])
    np.save(paths[1], labels[rows].astype(np.int64))
    return paths


def idx_paths(folder: Path, split: str) -> tuple[Path, Path]:
    return folder / f"{split}-images-idx3-ubyte.gz", folder / f"{split}-labels-idx1-ubyte.gz"


def read_idx(folder: Path, split: str) -> Labelled:
    images, labels = (gzip.decompress(path.read_bytes()) for path in idx_paths(folder, split))
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28, 1)
    return pixels, np.frombuffer(labels, np.uint8, offset=8)


@cache
def _read(name: str, data: Path) -> Labelled:
    if name == "table":
        return _census_like(60_000)
    if name.startswith("numbers"):
        numbers = np.random.default_rng(0).standard_normal((60_000, SHAPES[name][2]), np.float32)
        return numbers, np.abs(numbers[:, : CLASSES.get(name, 10)]).argmax(1)
    if name.startswith("noise"):
        chance = np.random.default_rng(0)
        return chance.integers(0, 256, (64, *SHAPES[name]), np.uint8), np.arange(64) % 10
    if name == "cifar10":
        records = np.fromfile(data / name / "data_batch_1.bin", np.uint8).reshape(-1, 3073)
        planes = records[:, 1:].reshape(-1, 3, 32, 32)
        return np.ascontiguousarray(planes.transpose(0, 2, 3, 1)), records[:, 0]
    return read_idx(data / name, "train")


def _census_like(rows: int) -> Labelled:
    """Return standardized numbers and one-hot columns, labelled by a noisy linear rule."""
    chance = np.random.default_rng(0)
    columns = [chance.standard_normal((rows, _NUMBER_COLUMNS))]
    for count in _CATEGORIES:
        shares = 1 / np.arange(1, count + 1)
        columns.append(np.eye(count)[chance.choice(count, rows, p=shares / shares.sum())])
    table = np.hstack(columns).astype(np.float32)
    score = table @ chance.standard_normal(table.shape[1]) + 2 * chance.standard_normal(rows)
    return table, score > np.median(score)
