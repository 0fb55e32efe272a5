"""From each column's values to the model's features."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.columns.dates import date_parts
from nirtrain.data.columns.held import UNSEEN, blank_index
from nirtrain.data.limits import check_memory
from nirtrain.data.preprocessing import ColumnEncoding, TableEncoding
from nirtrain.data.statistics import MARGIN
from nirtrain.data.unfamiliar import Unfamiliar

BLOCK_VALUES = 2**19
Item = TypeVar("Item")
Result = TypeVar("Result")


def each(work: Callable[[Item], Result], items: Iterable[Item], rows: int) -> list[Result]:
    """In order, and on several threads if there are rows enough to pay for them."""
    if rows < 30_000:
        return list(map(work, items))
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(work, items))


def encode_table(
    columns: Sequence[NDArray[Any]], table: TableEncoding, where: str
) -> NDArray[np.float32]:
    rows, width = len(columns[0]), table.width
    check_memory(where, 4 * rows * width, "list some columns under data.ignore")
    features = np.zeros((rows, width), np.float32)
    step = max(4000, BLOCK_VALUES // width)

    def fill(start: int) -> None:
        """A block at a time, so that turning columns into rows happens in cache."""
        block, first = features[start : start + step], 0
        for encoding, values in zip(table.columns, columns, strict=True):
            _write(block[:, first : first + encoding.width], values[start : start + step], encoding)
            first += encoding.width

    each(fill, range(0, rows, step), rows)
    return features.reshape(rows, 1, 1, width)


def _write(features: NDArray[np.float32], values: NDArray[Any], encoding: ColumnEncoding) -> None:
    if encoding.type == "category" and encoding.indexed:
        features[:, 0] = np.where((values >= 0) & (values < len(encoding.values)), values + 1, 0)
        return
    if encoding.type == "category":
        slots = np.where(values == UNSEEN, len(encoding.values), values)
        # With no slot trained for it, an unseen value sets nothing.
        rows = np.flatnonzero(slots < encoding.width)
        features[rows, slots[rows]] = 1
        return
    values = without_codes(values, encoding.gap_codes)
    gaps = np.isnan(values)
    if encoding.type == "number":
        series = [(values, encoding.scaling)]
    else:
        parts = date_parts(values)
        series = [(parts[name], scaling) for name, scaling in encoding.parts.items()]
    for at, (part, scaling) in enumerate(series):
        bounded = np.minimum(np.maximum(part, scaling.least), scaling.most)
        bounded[gaps] = scaling.median
        features[:, at] = (bounded - scaling.mean) / scaling.std
    if encoding.indicator:
        features[:, -1] = gaps


def without_codes(values: NDArray[np.float64], codes: Sequence[float]) -> NDArray[np.float64]:
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def count_unfamiliar(
    columns: Sequence[NDArray[Any]], table: TableEncoding, found: Unfamiliar
) -> None:
    found.rows += len(columns[0])
    for encoding, values in zip(table.columns, columns, strict=True):
        if encoding.type == "category":
            gaps = values == blank_index(encoding)
            found.cells[encoding.name, "unseen"] += int(np.count_nonzero(values == UNSEEN))
        else:
            values = without_codes(values, encoding.gap_codes)
            gaps, room = np.isnan(values), MARGIN * (encoding.high - encoding.low)
            outside = (values < encoding.low - room) | (values > encoding.high + room)
            found.cells[encoding.name, "out_of_range"] += int(np.count_nonzero(outside))
        found.cells[encoding.name, "missing"] += int(np.count_nonzero(gaps))
