"""The base of number and date columns: missing values, scaling, and their encoder."""

import re
from abc import abstractmethod
from collections.abc import Collection, Sequence
from itertools import zip_longest
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from nirtrain.config.section import Count
from nirtrain.data.cells import value_name
from nirtrain.data.kinds.base import FEW_VALUES, Fitting, Stored, missing_summary
from nirtrain.data.kinds.protocol import ColumnKind, KindEncoder, upright
from nirtrain.data.samples import Fields
from nirtrain.data.statistics import MARGIN, moments
from nirtrain.data.unfamiliar import Unfamiliar
from nirtrain.graph.onnx_builder import Graph
from nirtrain.graph.onnx_symbol import Symbol

MANY = 2**31 - 1
FAR = 5
"""A value is far off if this many times the others' whole range lies between it and them."""
Values = NDArray[np.float64]
Q = TypeVar("Q", bound="Quantity")


class Scaling(Stored):
    """The scaling of one feature: clip to `least` and `most`, then `(value - mean) / std`."""

    median: float
    """The value that replaces a missing one."""
    mean: float
    std: Annotated[float, Field(gt=0)]
    least: float
    most: float
    distinct: Count = MANY
    """The number of distinct values in training."""

    @staticmethod
    def of(ordered: Values, usual: Values, fitting: Fitting) -> "Scaling":
        """Fit a scaling to the `usual` values, which are the `ordered` ones without outliers.

        If over 1% of the values lie beyond one end, that bound is moved out by a whole range, so
        that they stay distinct from the usual ones.
        """
        standardize = fitting.config.normalize in (None, "standardize")
        mean, std = moments(usual) if standardize else (0.0, 1.0)
        low, high = float(usual[0]), float(usual[-1])
        below = ordered.searchsorted(low)
        above = len(ordered) - ordered.searchsorted(high, "right")
        under, over = (1 if count > len(ordered) / 100 else MARGIN for count in (below, above))
        return Scaling(
            median=float(usual[(len(usual) - 1) // 2] + usual[len(usual) // 2]) / 2 + 0.0,
            mean=mean,
            std=std,
            least=low - under * (high - low),
            most=high + over * (high - low),
            distinct=1 + int(np.count_nonzero(usual[1:] != usual[:-1])),
        )


class Quantity(ColumnKind):
    """A column with a feature for each of its `scalings`, and perhaps a missing-value indicator."""

    gap_words: list[str] = []
    """Words that mark a missing value in this column, besides the usual ones."""
    gap_codes: list[float] = []
    """Numbers that mark a missing value, such as -9999."""
    low: float = 0.0
    high: float = 0.0
    """The range of the usual training values."""
    indicator: bool = False
    """Whether a last feature is 1 where the value is missing."""

    @property
    @abstractmethod
    def scalings(self) -> list[Scaling]:
        """The scaling of each feature."""

    @property
    @abstractmethod
    def meaning(self) -> str:
        """A description of the input that an exported model takes for this column."""

    @abstractmethod
    def shown(self, value: float) -> str:
        """Return a value as the summary writes it."""

    @property
    def width(self) -> int:
        return len(self.scalings) + self.indicator

    @property
    def feature_roles(self) -> Fields:
        counts = enumerate(scaling.distinct for scaling in self.scalings)
        return Fields(numbers={at: distinct for at, distinct in counts if distinct > 2})

    @property
    def known_words(self) -> Collection[str]:
        return self.gap_words

    @property
    def expects_later_values(self) -> bool:
        """Whether a value above the training range is no surprise."""
        return False

    def declare(self, graph: Graph) -> Symbol:
        return Symbol.input(graph, self.name, np.float64, (), f"{self.meaning}; NaN if missing")

    def without_codes(self, values: Values) -> Values:
        codes = self.gap_codes
        return np.where(np.isin(values, codes), np.nan, values) if codes else values

    def is_inside(self, values: Values) -> NDArray[np.bool_]:
        return np.asarray((values >= self.low) & (values <= self.high))

    def remarks(self, values: Values, far_off: int) -> str:
        """Return the end of the column's line in the summary."""
        missing = int(np.count_nonzero(np.isnan(values)))
        remarks = missing_summary(missing)
        words = [*self.gap_words, *map(self.shown, self.gap_codes)]
        if missing and words:
            remarks += f", counting {', '.join(words)}"
        if far_off:
            remarks += f"; {far_off:,} {'outlier' if far_off == 1 else 'outliers'} clipped"
        return remarks


class QuantityEncoder(KindEncoder[Q]):
    """An encoder that clips each value, fills in the median if it is missing, and standardizes."""

    dtype = np.float64

    def __init__(self, columns: Sequence[Q]) -> None:
        super().__init__(columns)
        codes = zip_longest(*(column.gap_codes for column in columns), fillvalue=np.nan)
        self._missing_codes = list(map(upright, codes))
        self._flagged = np.flatnonzero([column.indicator for column in columns])

        low = upright(column.low for column in columns)
        high = upright(column.high for column in columns)
        self._low = low - MARGIN * (high - low)
        is_open = upright((column.expects_later_values for column in columns), bool)
        self._high = np.where(is_open, np.inf, high + MARGIN * (high - low))

        scalings = [scaling for column in columns for scaling in column.scalings]
        self._median = upright(scaling.median for scaling in scalings)
        self._mean = upright(scaling.mean for scaling in scalings)
        self._std = upright(scaling.std for scaling in scalings)
        self._least = upright(scaling.least for scaling in scalings)
        self._most = upright(scaling.most for scaling in scalings)

    def unscaled(self, values: Any, is_missing: Any) -> tuple[Any, Any]:
        """Return a row of values for each of the columns' scalings, and which are missing."""
        return values, is_missing

    def features(self, stacked: Any, found: Unfamiliar | None) -> list[Any]:
        for codes in self._missing_codes:
            np.copyto(stacked, np.nan, where=stacked == codes)
        is_missing = np.isnan(stacked)
        if found:
            self._count(stacked, is_missing, found)
        flags = [is_missing.take(self._flagged, 0)] if len(self._flagged) else []

        values, is_missing = self.unscaled(stacked, is_missing)
        np.maximum(values, self._least, out=values)
        np.minimum(values, self._most, out=values)
        np.copyto(values, self._median, where=is_missing)
        values -= self._mean
        values /= self._std
        return [values, *flags]

    def layout(self) -> list[tuple[int, int]]:
        columns = list(enumerate(self.columns))
        scaled = [(at, place) for at, column in columns for place in range(len(column.scalings))]
        flags = [(at, column.width - 1) for at, column in columns if column.indicator]
        return scaled + flags

    def _count(self, values: Values, is_missing: NDArray[np.bool_], found: Unfamiliar) -> None:
        outside = (values < self._low) | (values > self._high)
        if not np.count_nonzero(outside | is_missing):
            return
        far = outside.sum(axis=1).tolist()
        missing = is_missing.sum(axis=1).tolist()
        for at, column in enumerate(self.columns):
            found.cells[column.name, "missing"] += missing[at]
            if missing[at] and not column.indicator:
                found.add_strays(column.name, is_missing[at])
            if far[at]:
                found.add_outside(column.name, far[at], values[at], column.low, column.high)


def in_order(values: NDArray[Any]) -> Values:
    """Return the values sorted, without the missing ones."""
    ordered = np.sort(values)
    return ordered[: ordered.searchsorted(np.nan)]


def usual_values(ordered: Values) -> Values:
    """Return sorted values without their outliers, provided that many distinct values remain."""
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    for sign in 1, -1:
        rest = sign * _without_far_top(sign * distinct[::sign])[::sign]
        distinct = rest if len(rest) >= FEW_VALUES else distinct
    return ordered[ordered.searchsorted(distinct[0]) : ordered.searchsorted(distinct[-1], "right")]


def _without_far_top(distinct: Values) -> Values:
    outer = max(3, len(distinct) // 20)
    bottom = distinct[outer if len(distinct) > 4 * outer else 0]
    start = max(len(distinct) - outer - 1, 1)
    top = distinct[start:]
    wide = np.diff(top) > FAR * (top[:-1] - bottom)
    return distinct[: start + 1 + wide.argmax()] if wide.any() else distinct


def possible_codes(values: NDArray[Any]) -> list[float]:
    """Return the outliers that may mark a missing value: a lone repeated one, or -9999 or 998."""
    ordered = in_order(values)
    if not len(ordered):
        return []
    usual = usual_values(ordered)
    codes = []
    for far in ordered[ordered < usual[0]], ordered[ordered > usual[-1]]:
        distinct = np.unique(far).tolist()
        if all(map(is_nines, distinct)) or (len(distinct) == 1 and len(far) > 2 and far[0]):
            codes += distinct
    return codes


def is_nines(value: float) -> bool:
    return bool(re.fullmatch(r"-9|-?9{2,}(\.9+)?|-?9{2,}[78]|-([678])\2{2,}", value_name(value)))
