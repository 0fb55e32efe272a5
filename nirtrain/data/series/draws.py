"""Choosing the forecasts that a model trains on, and those of its backtest."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.series.panel import Indices, Panel
from nirtrain.random import Stream

DRAWS_OF_VALUE = 16
FEWEST_DRAWS = 4000
MOST_DRAWS = 300_000
MOST_READ = 2**28
"""A limit on the draws times the steps in their windows, for seasons of very many steps."""
FAR_SHARE = 0.2
FAR_SHARE_OF_FEW = 0.4
"""The share of the draws that look beyond the horizon. A small table has more to spare."""
NEW_SHARE = 0.05
"""Of the draws whose origin lies before their series began, this share is kept."""
MATURE_CYCLES = 1.5
YOUNG_SHARE = 0.15
"""Of the draws from a mature series' first cycle, this share is kept. Its later forecasts will
all have an earlier cycle to go by."""
RECENT_HORIZONS = 8
"""A value that is this many horizons or seasons old is drawn a quarter as often as the last."""

ENOUGH_BACKTESTS = 200
"""Horizons are held out until there are this many, counting each series."""
MOST_HORIZONS = 8
MOST_HELD_OUT = 0.2
MOST_VALIDATED = 100_000


@dataclass(frozen=True)
class Draws:
    """Forecasts of values that a panel has."""

    series: Indices
    offsets: Indices
    """The steps from the series' first value to the one that is forecast."""
    known: Indices
    """See `Windows.known`."""

    def __len__(self) -> int:
        return len(self.series)

    def take(self, rows: NDArray[np.bool_] | Indices) -> "Draws":
        return Draws(self.series[rows], self.offsets[rows], self.known[rows])

    def followed_by(self, other: "Draws") -> "Draws":
        return Draws(*map(np.append, vars(self).values(), vars(other).values()))


class Drawer:
    """What is drawn depends on which steps have a value, and never on the values."""

    def __init__(self, panel: Panel, horizon: int, stream: Stream) -> None:
        self._panel = panel
        self._horizon = horizon
        self._stream = stream
        has_value = ~np.isnan(panel.values[0])
        self._count = int(np.count_nonzero(has_value))
        self._latest = np.arange(len(has_value), dtype=np.uint32)
        """For each place, the last one up to it that has a value."""
        self._latest *= has_value
        np.maximum.accumulate(self._latest, out=self._latest)

    def backtest_origins(self, share: float | None) -> Indices:
        """Return the first step of each horizon that is held out, in order.

        A `share` sets how many those are. Otherwise it is one, or several if series are few.
        """
        panel, horizon = self._panel, self._horizon
        end = int(panel.lasts.max()) + 1
        current = panel.lengths[panel.lasts >= end - horizon]
        length = int(np.sort(current)[len(current) // 2])
        if length < 2 * horizon:
            return np.array([end - length // 3] if length >= 3 else [], np.int64)
        count = min(-(-ENOUGH_BACKTESTS // len(current)), MOST_HORIZONS)
        count = min(count, int(MOST_HELD_OUT * length / horizon))
        if share is not None:
            count = min(round(share * length / horizon), length // horizon - 1)
        return end - horizon * np.arange(max(count, 1), 0, -1)

    def backtest(self, origins: Indices) -> Draws:
        """Return a forecast of each held-out value, from the origin before it."""
        panel = self._panel
        first = int(origins[0])
        starts = np.clip(first - panel.firsts, 0, panel.lengths)
        counts = panel.lengths - starts
        order = np.argsort(self._stream.child("backtest").bits(len(counts)))
        before = np.cumsum(counts[order]) - counts[order]
        counts[order[before >= MOST_VALIDATED]] = 0

        series = np.repeat(np.arange(len(counts)), counts)
        offsets = np.arange(len(series)) - (np.cumsum(counts) - counts - starts)[series]
        firsts = panel.firsts[series]
        origin = origins[origins.searchsorted(firsts + offsets, "right") - 1] - firsts
        draws = self._from_origins(series, offsets, origin)
        return draws.take((self._with_value(series, offsets) == offsets) & (draws.known > 0))

    def training(self, reach: int, cycle: float, window: int) -> Draws:
        """Draw forecasts at random. Series count alike unless short, and recent values count more.

        `cycle` is the longest season, and `window` the number of steps that a forecast reads.
        """
        panel, horizon = self._panel, self._horizon
        count = min(DRAWS_OF_VALUE * self._count, MOST_DRAWS, MOST_READ // window)
        count = max(count, FEWEST_DRAWS)
        which, age, lead, far, new = self._stream.uniform(5 * count).reshape(5, count)
        recent = RECENT_HORIZONS * max(horizon, cycle)
        lengths = panel.lengths.astype(np.float64)
        ends = np.cumsum(lengths / (lengths + recent))
        series = np.minimum(ends.searchsorted(which * ends[-1]), len(ends) - 1)

        lengths = lengths[series]
        ages = age * lengths * recent / (recent + lengths * (1 - age))
        offsets = np.maximum(lengths - 1 - np.floor(ages), 0).astype(np.int64)
        offsets = self._with_value(series, offsets)
        beyond = horizon + lead * lead * (reach - horizon)
        far_share = FAR_SHARE if count == MOST_DRAWS else FAR_SHARE_OF_FEW
        is_far = (far < far_share) & (reach > horizon)
        within = horizon * lead * (0.7 + 0.3 * lead)  # the first steps a little more often
        skipped = np.where(is_far, beyond, within)
        draws = self._from_origins(series, offsets, offsets - skipped.astype(np.int64))
        may_be_new = (new < NEW_SHARE) & (len(ends) > 1)
        is_young = (draws.known < cycle) & (lengths > MATURE_CYCLES * cycle)
        is_usual = (draws.known > 0) & (~is_young | (new < YOUNG_SHARE))
        return draws.take(is_usual | (may_be_new & (draws.known == 0)))

    def _with_value(self, series: Indices, offsets: Indices) -> Indices:
        """Move each offset back to the last one that has a value."""
        starts = self._panel.starts[series]
        return np.asarray(self._latest[starts + offsets] - starts)

    def _from_origins(self, series: Indices, offsets: Indices, origins: Indices) -> Draws:
        known = self._with_value(series, np.maximum(origins - 1, 0)) + 1
        return Draws(series, offsets, np.where(origins > 0, known, 0))
