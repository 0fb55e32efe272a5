"""From a table's columns to the model's features."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DateOrder
from nirtrain.data.cells import GAPS, Column, Frame, fold
from nirtrain.data.limits import check_memory
from nirtrain.data.preprocessing import (
    CategoryEncoding,
    DateEncoding,
    NumberEncoding,
    Scaling,
    TableEncoding,
)
from nirtrain.data.tables.dates import date_parts, read_dates
from nirtrain.data.target import match_spellings

LARGEST_VALUE = 1e30
OTHER_SCALE = 100
BLOCK_VALUES = 2**19

# Writes a run of rows into a (features, rows) array.
Writer = Callable[[NDArray[np.float32], slice], None]


def encode_table(
    frame: Frame, table: TableEncoding, date_order: DateOrder | None
) -> NDArray[np.float32]:
    """The features of a frame whose first columns are those of `table`, in its order."""
    rows, width = len(frame), table.width
    check_memory(frame.origin, 4 * rows * width, "list columns of many values under data.ignore")
    writers = []
    for encoding, column in zip(table.columns, frame.columns, strict=False):
        if encoding.type == "number":
            writers.append(_number(frame, column, encoding))
        elif encoding.type == "date":
            writers.append(_date(frame, column, encoding, date_order))
        else:
            writers.append(_category(frame, column, encoding))
    ends = np.cumsum([encoding.width for encoding in table.columns]).tolist()

    # A block at a time, so that turning columns into rows happens in cache.
    features = np.empty((rows, width), np.float32)
    step = max(1000, BLOCK_VALUES // width)

    def fill(start: int) -> None:
        run = slice(start, start + step)
        block = np.empty((width, len(features[run])), np.float32)
        for write, first, end in zip(writers, [0, *ends], ends, strict=False):
            write(block[first:end], run)
        features[run] = block.T

    with ThreadPoolExecutor(4 if rows > 100_000 else 1) as pool:
        list(pool.map(fill, range(0, rows, step)))
    return features.reshape(rows, 1, 1, width)


def _scaled(series: list[tuple[NDArray[np.float64], Scaling]], indicator: bool) -> Writer:
    gaps = np.isnan(series[0][0])
    has_gaps = bool(gaps.any())

    def write(block: NDArray[np.float32], run: slice) -> None:
        for feature, (values, scaling) in zip(block, series, strict=False):
            filled = np.where(gaps[run], scaling.median, values[run]) if has_gaps else values[run]
            feature[:] = (filled - scaling.mean) / scaling.std
        if indicator:
            block[-1] = gaps[run]

    return write


def _number(frame: Frame, column: Column, encoding: NumberEncoding) -> Writer:
    if words := _other_than_gaps(column, encoding.gap_words):
        raise frame.reject(
            column,
            column.first_row(words),
            "is not a number, as it was in training; correct or empty the cell",
        )
    if column.has_numbers:
        _check_scale(frame, column, encoding)
    return _scaled([(column.numbers, encoding.scaling)], encoding.indicator)


def _other_than_gaps(column: Column, gap_words: Collection[str] = ()) -> list[int]:
    gaps = GAPS.union(gap_words)
    return [code for code in column.other_words() if fold(column.words[code]) not in gaps]


def check_range(frame: Frame, column: Column) -> tuple[float, float]:
    """The least and the greatest number, of which there is at least one."""
    low, high = np.fmin.reduce(column.numbers), np.fmax.reduce(column.numbers)
    if max(high, -low) > LARGEST_VALUE:
        raise frame.reject(
            column,
            int(np.nanargmax(np.abs(column.numbers))),
            f"is past the limit of {LARGEST_VALUE:g}; correct or empty the cell",
        )
    return float(low), float(high)


def _check_scale(frame: Frame, column: Column, encoding: NumberEncoding) -> None:
    """Refuse a whole column in other units, such as kilograms for grams."""
    low, high = check_range(frame, column)
    too_large = low > OTHER_SCALE * max(encoding.high, -encoding.low) > 0
    too_small = 0 < high * OTHER_SCALE < encoding.low
    other_unit = "" != column.unit != encoding.unit != ""
    if other_unit or (len(column) >= 5 and (too_large or too_small)):
        trained = f"{encoding.low:g} to {encoding.high:g} {encoding.unit}".strip()
        raise frame.reject(
            column,
            int(np.isnan(column.numbers).argmin()),
            f"is on another scale than in training ({trained}), like the rest of the column; "
            "convert it to the same units",
        )


def _date(frame: Frame, column: Column, encoding: DateEncoding, order: DateOrder | None) -> Writer:
    seconds, _ = read_dates(frame, column, encoding.order or order)
    unread = np.isnan(seconds)
    if unread.any():
        failed = ~np.isnan(column.numbers) | np.isin(column.codes, _other_than_gaps(column))
        if (failed := failed & unread).any():
            raise frame.reject(
                column,
                int(failed.argmax()),
                "is not a date, as it was in training; write it like 2024-01-31, or empty the cell",
            )
    parts = date_parts(seconds)
    series = [(parts[name], scaling) for name, scaling in encoding.parts.items()]
    return _scaled(series, encoding.indicator)


def _category(frame: Frame, column: Column, encoding: CategoryEncoding) -> Writer:
    column = column.spelt()
    # With no slot trained for it, an unseen value sets nothing.
    other = len(encoding.values) if encoding.rare_slot else -1
    blank = encoding.values.index("") if "" in encoding.values else other
    found = zip(column.words, match_spellings(column.words, encoding.values), strict=True)
    slots = column.per_cell(
        [slot if slot >= 0 else blank if fold(word) in GAPS else other for word, slot in found], -1
    )
    choices = np.arange(encoding.width, dtype=np.int32)[:, None]

    def write(block: NDArray[np.float32], run: slice) -> None:
        block[:] = slots[run] == choices

    return write
