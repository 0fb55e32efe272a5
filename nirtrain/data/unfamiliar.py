"""Counting, by column, what later data holds that the training data did not."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Kind = Literal["out_of_range", "unseen", "missing", "no_history", "far_ahead"]
NOTABLE_SHARE = 0.05
"""The share of rows from which unfamiliar cells are reported. Any new data has a few."""
WILD = 10
"""A single value is reported if it lies outside its column's range by this many times that range.
"""
FAR = 0.5
"""A row is unfamiliar if a value lies outside its column's range by this share of that range."""
MOST_NAMED = 3
FORECAST_NOTICES = {
    "no_history": "{} rows are of a new series, so their forecasts are only typical of the others; "
    "check the series' names, or give their first values as the history.",
    "far_ahead": "{} rows are further ahead than the model has learnt to forecast, so their "
    "intervals may be too narrow; give newer values as the history, or raise data.horizon.",
}

Strays = list[tuple[str, NDArray[np.intp]]]
"""Pairs of a column's name and rows whose cell in it is like none in training."""


@dataclass
class Unfamiliar:
    rows: int = 0
    cells: Counter[tuple[str, Kind]] = field(default_factory=Counter)
    wild: set[str] = field(default_factory=set)
    """The columns that have a value `WILD` times their range out."""
    strays: Strays | None = None
    """The unfamiliar cells, or None if they are not collected. Rows count from the very first."""

    def for_block(self, rows: int) -> "Unfamiliar":
        """Return a count for the next rows, which `add` takes."""
        return Unfamiliar(rows=rows, strays=None if self.strays is None else [])

    def add(self, other: "Unfamiliar") -> None:
        if self.strays is not None and other.strays:
            self.strays += [(column, self.rows + rows) for column, rows in other.strays]
        self.rows += other.rows
        self.cells.update(other.cells)
        self.wild |= other.wild

    def add_outside(
        self, column: str, count: int, values: NDArray[Any], low: float, high: float
    ) -> None:
        self.cells[column, "out_of_range"] += count
        reach = WILD * (high - low) or np.inf
        if ((values > high + reach) | (values < low - reach)).any():
            self.wild.add(column)
        if self.strays is not None:
            reach = FAR * (high - low)
            self.add_strays(column, (values > high + reach) | (values < low - reach))

    def add_strays(self, column: str, is_stray: NDArray[np.bool_]) -> None:
        """Note some cells of the rows that were counted last."""
        if self.strays is not None:
            self.strays.append((column, self.rows - len(is_stray) + np.flatnonzero(is_stray)))

    def take_strays(self, count: int) -> Strays:
        """Return the strays of the last `count` rows, numbered from 0, and forget them."""
        if not self.strays:
            return []
        taken = [(column, rows - (self.rows - count)) for column, rows in self.strays]
        self.strays.clear()
        return taken

    def by_column(self) -> dict[str, dict[Kind, int]]:
        """Return the counts by column. Missing values count only if the whole column is missing."""
        found: dict[str, dict[Kind, int]] = {}
        for (column, kind), count in self.cells.items():
            if count and (kind != "missing" or count == self.rows > 1):
                found.setdefault(column, {})[kind] = count
        return found

    def lines(self) -> list[str]:
        """Return notices of what may affect the predictions."""
        of_forecasts = [
            FORECAST_NOTICES[kind].format(f"{count:,} of {self.rows:,}")
            for (_, kind), count in self.cells.items()
            if count and kind in FORECAST_NOTICES
        ]
        notable = [
            (count, f'"{column}": {_described(kind, count, self.rows)}')
            for column, counts in self.by_column().items()
            for kind, count in counts.items()
            if count >= NOTABLE_SHARE * self.rows or column in self.wild
            if kind not in FORECAST_NOTICES
        ]
        if not notable:
            return of_forecasts
        named = [text for _, text in sorted(notable, key=lambda pair: -pair[0])[:MOST_NAMED]]
        if len(notable) > MOST_NAMED:
            named.append(f"and {len(notable) - MOST_NAMED:,} more")
        return [f"Unlike the training data, {'; '.join(named)}.", *of_forecasts]


def _described(kind: Kind, count: int, rows: int) -> str:
    if kind == "missing":
        return f"missing in all {rows:,} rows"
    values = f"{count:,} of {rows:,} {'values' if rows > 1 else 'value'}"
    return f"{values} {'unseen' if kind == 'unseen' else 'out of range'}"
