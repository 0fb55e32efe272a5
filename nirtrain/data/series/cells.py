"""Arithmetic on past values that have gaps. It runs on arrays and on ONNX symbols alike.

It has no logarithm or power, whose last bits would vary with the CPU.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

TINY = 1e-36
"""Added to a divisor that may be 0. ONNX Runtime drops a term that would be 0 as a float32."""
LARGEST_FEATURE = 100


class Past(Protocol):
    """Some forecasts' view of their series. See `Windows`."""

    @property
    def leads(self) -> Any: ...

    @property
    def dates(self) -> Any: ...

    def driver(self, at: int, /) -> Any: ...

    def read(self, lags: Any, /) -> list[Any]: ...


class Cells(NamedTuple):
    """Past values. The last axis is of the forecasts, and the first is the one that is averaged."""

    values: Any
    """A gap is 0."""
    known: Any
    """1 for a value, and 0 for a gap."""

    @staticmethod
    def of(values: Any) -> "Cells":
        is_known = values == values  # NaN differs from itself
        return Cells(np.where(is_known, values, 0.0), is_known.astype(np.float64))

    def part(self, start: int, stop: int | None) -> "Cells":
        return Cells(self.values[start:stop], self.known[start:stop])

    def minus(self, other: "Cells") -> "Cells":
        known = self.known * other.known
        return Cells((self.values - other.values) * known, known)

    def shifted(self, amounts: Any) -> "Cells":
        return Cells(self.values + amounts * self.known, self.known)

    def changes(self, lag: int) -> "Cells":
        """Return each value minus the one that is `lag` steps older."""
        return self.part(0, -lag).minus(self.part(lag, None))

    def sizes(self) -> "Cells":
        return Cells(np.abs(self.values), self.known)

    def number(self) -> Any:
        return self.known.sum(axis=0)

    def mean(self, weights: NDArray[np.float64] | None = None) -> "Cells":
        """Return the mean along the first axis, which is a gap if no value is known."""
        if weights is None:
            total, count = self.values.sum(axis=0), self.number()
        else:
            total, count = (self.values * weights).sum(axis=0), (self.known * weights).sum(axis=0)
        return Cells(total / (count + TINY), (count > 0).astype(np.float64))

    def filled(self, otherwise: Any) -> Any:
        return self.values + (1 - self.known) * otherwise

    def by_season(self, season: int, seasons: int) -> "Cells":
        """Return (seasons, steps of a season, forecasts), from (steps, forecasts)."""
        return Cells(*(each.reshape(seasons, season, -1) for each in self))

    def season_means(self) -> "Cells":
        """Return (seasons, forecasts), from (seasons, steps of a season, forecasts)."""
        count = self.known.sum(axis=1)
        return Cells(self.values.sum(axis=1) / (count + TINY), (count > 0).astype(np.float64))


def stacked(rows: list[Any]) -> Any:
    """Return (rows, forecasts), from a value of each forecast for each row."""
    return np.concatenate([row.reshape(1, -1) for row in rows])


def joined(rows: Sequence[Cells]) -> Cells:
    """Return what `stacked` does, for cells."""
    return Cells(stacked([row.values for row in rows]), stacked([row.known for row in rows]))


def counted(start: int, stop: int) -> NDArray[np.float64]:
    """Return some lags, shaped to broadcast over the forecasts."""
    return np.arange(start, stop, dtype=np.float64)[:, None]


def fading(factor: float, count: int) -> NDArray[np.float64]:
    """Return weights that fall by a factor at each step back, and never quite reach 0."""
    return np.asarray(np.maximum(np.cumprod(np.full(count, factor)), 1e-20))[:, None]


def bounded(values: Any, least: float, most: float) -> Any:
    return np.minimum(np.maximum(values, least), most)


def squashed(values: Any) -> Any:
    """Leave small values nearly as they are, and let large ones grow as their square root."""
    values = bounded(values, -LARGEST_FEATURE, LARGEST_FEATURE)
    return values / np.sqrt(np.sqrt(1 + values * values * 0.125))


def share_of_first(first: Any, second: Any) -> Any:
    """Return a weight that is near 1 if `first` is clearly the greater, and near 0 if not."""
    share = first / (first + second + TINY)
    rest = 1 - share
    return share * share / (share * share + rest * rest)
