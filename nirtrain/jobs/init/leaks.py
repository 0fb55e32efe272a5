"""Finding the columns that give a table's target away.

Such a column is the target under another name, or was filled in once the outcome was known. A
column that merely predicts well, such as a product's code, is none.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

FEWEST_ROWS = 20
MOST_ROWS = 20_000
AGREEMENT = 0.98


def find_leaks(columns: Mapping[str, NDArray[Any]], target: NDArray[Any]) -> list[str]:
    """Classes and categories are integers. If every column tells the target, that is the task."""
    step = len(target) // MOST_ROWS + 1
    test = _tells_class if target.dtype.kind == "i" else _tells_value
    leaks = [name for name, values in columns.items() if test(values[::step], target[::step])]
    return leaks if len(target) >= FEWEST_ROWS and len(leaks) < len(columns) else []


def _tells_class(values: NDArray[Any], classes: NDArray[Any]) -> bool:
    """By its few values, or by whether it has any value but its commonest, such as a gap or 0."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    sizes = np.bincount(classes)
    if len(counts) > 2 * len(sizes):
        codes = (codes == counts.argmax()).astype(np.int64)
    pairs, found = np.unique(codes * len(sizes) + classes, return_counts=True)
    right = np.zeros(codes.max() + 1)
    np.maximum.at(right, pairs // len(sizes), found)
    rarer = len(classes) - sizes.max()
    return bool(rarer >= 5 and len(classes) - right.sum() <= (1 - AGREEMENT) * rarer)


def _tells_value(values: NDArray[Any], target: NDArray[Any]) -> bool:
    """By rising or falling with it exactly: a copy, another unit, or its logarithm."""
    present = ~np.isnan(values)
    if values.dtype.kind != "f" or 2 * present.sum() < len(values) or np.ptp(values[present]) == 0:
        return False
    ranks = [np.searchsorted(np.sort(v), v) for v in (values[present], target[present])]
    return bool(ranks[1].any() and abs(np.corrcoef(*ranks)[0, 1]) > 0.9999)
