"""Placing a table's rows in their series and at their steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.cells import Column, value_name
from nirtrain.data.parser import Parser
from nirtrain.data.series.panel import Indices, Panel
from nirtrain.data.series.steps import Seconds, Steps, find_steps

MOST_TABULATED = 2**24
ROWS_FOR_GAPS = 200_000
MOST_REPEATED_SHARE = 0.02
"""More rows than this that share a series and a date point to a missing column of the series."""


@dataclass(frozen=True)
class Placed:
    """Each row's series, date and step, and the values of its drivers."""

    series: NDArray[np.int32]
    """A series that the model does not know has -1."""
    dates: Seconds
    steps: Indices
    drivers: list[NDArray[Any]]


def combinations(
    columns: Sequence[NDArray[Any]], rows: int
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Number the different combinations of some columns of indices, which may be -1 or more.

    Return each row's number, and the indices of each combination as (combinations, columns).
    """
    numbers = np.zeros(rows, np.int32)
    found = np.zeros((1, 0), np.int32)
    for indices in columns:
        radix = int(indices.max()) + 2
        codes = numbers.astype(np.int64)
        codes *= radix
        codes += indices
        codes += 1
        if len(found) * radix <= MOST_TABULATED:
            is_used = np.zeros(len(found) * radix, bool)
            is_used[codes] = True
            used = np.flatnonzero(is_used)
            numbers = (np.cumsum(is_used, dtype=np.int32) - 1)[codes]
        else:
            used = np.unique(codes)
            numbers = used.searchsorted(codes).astype(np.int32)
        found = np.column_stack([found[used // radix], used % radix - 1]).astype(np.int32)
    return numbers, found


def steps_of(series: NDArray[np.int32], dates: Seconds) -> Steps | None:
    """Return the steps of a table's series, or None if its dates are irregular."""
    kept = np.flatnonzero(series % (len(series) // ROWS_FOR_GAPS + 1) == 0)
    order = kept[np.lexsort((dates[kept], series[kept]))]
    gaps = np.diff(dates[order])[np.diff(series[order]) == 0]
    return find_steps(np.unique(dates), gaps)


def refuse_missing_dates(dates: Seconds, column: Column, parser: Parser) -> None:
    problem = "is not a date, as data.time needs; fill it in, or remove the row"
    parser.refuse(column, np.isnan(dates), problem)


def step_numbers(steps: Steps, dates: Seconds, column: Column, parser: Parser) -> Indices:
    """Return the step of each row's date, or refuse a date that lies on none."""
    refuse_missing_dates(dates, column, parser)
    distinct = np.unique(dates)
    numbers, fits = steps.numbers(distinct)
    if not fits.all():
        nearest = value_name(steps.dates(numbers[~fits][:1])[0], "dates")
        parser.refuse(
            column,
            dates == distinct[~fits][0],
            f"lies between the steps of the training data, which has a row for each {steps.name}, "
            f"such as {nearest}; correct the date, or remove the row",
        )
    return numbers[distinct.searchsorted(dates)]


def fill(panel: Panel, places: Indices, channels: Sequence[NDArray[Any]]) -> Indices:
    """Write rows into a panel, and return the rows that share their place with another.

    Such a place gets their mean.
    """
    counts = np.zeros(panel.values.shape[1], np.int32)
    np.add.at(counts, places, np.int32(1))
    repeated = np.flatnonzero(counts[places] > 1)
    shared, inverse = np.unique(places[repeated], return_inverse=True)
    for channel, values in zip(panel.values, channels, strict=False):
        channel[places] = values
        channel[shared] = np.bincount(inverse, values[repeated]) / counts[shared]
    return repeated


def repeats_note(repeated: Indices, places: Indices, column: Column, parser: Parser) -> list[str]:
    """Return a note on the rows that share a series and a date, or refuse them if many do."""
    if not len(repeated):
        return []
    first, second = repeated[places[repeated] == places[repeated[0]]][:2].tolist()
    frame = parser.frame
    if too_many_repeats(len(repeated) - len(np.unique(places[repeated])), len(places)):
        raise parser.error(
            column,
            second,
            f"has the same series and date as {frame.locate(first)}, and {len(repeated):,} rows "
            "are like that; list every column that tells the series apart under data.series, or "
            "sum such rows into one",
        )
    return [
        f"{len(repeated):,} rows share a series and a date with another, such as "
        f"{frame.locate(second)}; the history has their mean"
    ]


def too_many_repeats(repeats: int, rows: int) -> bool:
    return repeats > max(MOST_REPEATED_SHARE * rows, 1)
