"""Finding the columns that give a table's target away.

Such a column is the target under another name, or the source of it, or was filled in once the
outcome was known. A column that merely predicts well, such as a product's code, is not one.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.jobs.init.thresholds import is_cut_from

FEWEST_ROWS = 20
MOST_ROWS = 20_000
AGREEMENT = 0.98


def find_leaks(
    columns: Mapping[str, NDArray[Any]], labels: NDArray[Any], are_classes: bool
) -> list[str]:
    """Return the names of the columns that give the labels away. Categories come as integers."""
    rows = np.flatnonzero(~np.isnan(labels))
    rows = rows[:: len(rows) // MOST_ROWS + 1]
    if len(rows) < FEWEST_ROWS:
        return []
    target = labels[rows].astype(int) if are_classes else labels[rows]

    def gives_away(values: NDArray[Any]) -> bool:
        if not are_classes:
            return _tells_value(values, target)
        is_number = values.dtype.kind == "f"
        return _tells_class(values, target) or (is_number and is_cut_from(values, target))

    return [name for name, values in columns.items() if gives_away(values[rows])]


def _tells_class(values: NDArray[Any], classes: NDArray[Any]) -> bool:
    """Return whether a column's few values tell the class.

    A column of many values is judged by whether it has its commonest one, such as NaN or 0.
    """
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
    """Return whether a column has the target's order, as another unit or a logarithm does."""
    present = ~np.isnan(values)
    if values.dtype.kind != "f" or 2 * present.sum() < len(values) or np.ptp(values[present]) == 0:
        return False
    ranks = [np.searchsorted(np.sort(v), v) for v in (values[present], target[present])]
    if not ranks[1].any():
        return False
    correlation = np.corrcoef(*ranks)[0, 1]
    if abs(correlation) < 0.9999:
        return False
    # A strong trend is no copy: its noise swaps neighbours.
    signed = np.sign(correlation) * ranks[1]
    is_swapped = np.diff(signed[np.lexsort((signed, ranks[0]))]) < 0
    return bool(is_swapped.mean() < 1 - AGREEMENT)
