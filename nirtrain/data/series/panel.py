"""The values of many series, and windows onto them that end at a forecast's origin."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.limits import check_memory

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Panel:
    """Every step of every series, from its first value to its last, one series after another."""

    values: NDArray[np.float32]
    """(channels, places): the target, and then each driver. A gap is NaN."""
    lengths: Indices
    firsts: Indices
    """The number of each series' first step."""

    @staticmethod
    def spanning(series: NDArray[Any], steps: Indices, count: int, channels: int) -> "Panel":
        """Return a panel of gaps with room for these cells, which are of `count` series."""
        firsts = np.full(count, np.iinfo(np.int64).max)
        lasts = np.full(count, np.iinfo(np.int64).min)
        np.minimum.at(firsts, series, steps)
        np.maximum.at(lasts, series, steps)
        is_empty = lasts < firsts
        firsts[is_empty] = 0
        lasts[is_empty] = -1
        lengths = lasts - firsts + 1
        size = int(lengths.sum())
        advice = "look for a wrong date, far from the others of its series"
        check_memory("every step of the series", size * (4 * channels + 16), advice)
        return Panel(np.full((channels, size), np.nan, np.float32), lengths, firsts)

    @cached_property
    def starts(self) -> Indices:
        """The place of each series' first value."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def lasts(self) -> Indices:
        """The number of each series' last step."""
        return self.firsts + self.lengths - 1

    def places(self, series: NDArray[Any], steps: Indices) -> Indices:
        places: Indices = (self.starts - self.firsts)[series]
        places += steps
        return places

    def cells(self) -> tuple[Indices, Indices]:
        """Return the series and the step at each place."""
        series = np.repeat(np.arange(len(self.lengths)), self.lengths)
        return series, np.arange(len(series)) + (self.firsts - self.starts)[series]

    def latest(self, depth: int) -> "Panel":
        """Return the last `depth` steps of each series."""
        lengths = np.minimum(self.lengths, depth)
        dropped = self.lengths - lengths
        if not dropped.any():
            return self
        is_kept = np.repeat(
            np.resize([False, True], 2 * len(lengths)), np.c_[dropped, lengths].flat
        )
        return Panel(np.ascontiguousarray(self.values[:, is_kept]), lengths, self.firsts + dropped)

    def mean_changes(self, season: int, before: int | None = None) -> NDArray[np.float64]:
        """Return each series' mean absolute change over a season, which is the unit of its MASE.

        A series that is too short for that has the change over a step. It is 0 if there is none.
        """
        lengths = self.lengths
        if before is not None:
            lengths = np.clip(before - self.firsts, 0, lengths)
        changes = np.zeros(len(lengths))
        for at, (start, length) in enumerate(zip(self.starts.tolist(), lengths, strict=True)):
            values = self.values[0, start : start + length].astype(np.float64)
            for lag in season, 1:
                sizes = np.abs(values[lag:] - values[:-lag])
                sizes = sizes[~np.isnan(sizes)]
                if len(sizes):
                    changes[at] = sizes.sum() / len(sizes)
                    break
        return changes


@dataclass(frozen=True)
class Windows:
    """Forecasts to make. Each can read its own series up to its origin, and nothing later."""

    panel: Panel
    series: Indices
    """Each forecast's series. A new one has -1."""
    known: Indices
    """How many of the series' steps lie before the origin. The last of them has a value."""
    leads: NDArray[np.float64]
    """How many steps after that value the forecast is for."""
    dates: NDArray[np.float64]
    drivers: NDArray[np.float32]
    """(drivers, forecasts): their values on the forecast's date."""
    depth: int
    """How many steps back a forecast may read. A run keeps that many."""

    ndim: ClassVar[int] = 2

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, rows: Any) -> "Windows":
        return replace(
            self,
            series=self.series[rows],
            known=self.known[rows],
            leads=self.leads[rows],
            dates=self.dates[rows],
            drivers=self.drivers[:, rows],
        )

    def driver(self, at: int) -> NDArray[np.float64]:
        return np.asarray(self.drivers[at], np.float64)

    def read(self, lags: NDArray[Any]) -> list[NDArray[np.float64]]:
        """Return each channel's values so many steps before the origin, as (lags, forecasts).

        A lag of 1 is the last known value. A value that may not be read is NaN.
        """
        lags = lags.astype(np.int64)
        is_hidden = (lags < 1) | (lags > np.minimum(self.known, self.depth))
        places = self.panel.starts[self.series] + self.known - lags
        channels = [each.take(places, mode="clip").astype(np.float64) for each in self.panel.values]
        for values in channels:
            np.copyto(values, np.nan, where=is_hidden)
        return channels
