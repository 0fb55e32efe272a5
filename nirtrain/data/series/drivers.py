"""Drivers: columns that are known ahead and that move a series, such as a price or a promotion.

A forecast sees its series as it would have been if each driver had always had the value that it has
on the forecast's date. So a past promotion does not pass for a rise in the level.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nirtrain.data.series.cells import TINY, Cells, Past, counted, share_of_first

CHANCE_RATIO = 2
"""An effect whose square is this many times its variance counts half."""
FEATURES_OF_DRIVER = 3


@dataclass(frozen=True)
class Adjusted:
    """A view of the past without the drivers' ups and downs."""

    past: Past
    effects: list[Any]
    """The change in the target for a rise of 1 in each driver."""
    window: Cells
    moves: list[Any]
    """For each driver, its effect on the forecast's date, against its mean in the window."""
    features: list[Any]

    @staticmethod
    def of(past: Past, length: int, season: int) -> "Adjusted":
        """Estimate each driver's effect in turn, from the last `length` steps."""
        target, *drivers = past.read(counted(1, length + 1))
        window = Cells.of(target)
        effects, moves, features = [], [], []
        for at, values in enumerate(drivers):
            distances = Cells.of(past.driver(at) - values)
            effect, trust = _effect(window.changes(season), distances.changes(season))
            window = window.shifted(effect * distances.values)
            distance = distances.mean().values
            size = distances.sizes().mean().values + np.abs(Cells.of(past.driver(at)).values)
            effects.append(effect)
            moves.append(effect * distance)
            features += [2 * distance / (size + TINY), trust]
        return Adjusted(past, effects, window, moves, features)

    def read(self, lags: Any) -> Cells:
        target, *drivers = self.past.read(lags)
        cells = Cells.of(target)
        for at, (effect, values) in enumerate(zip(self.effects, drivers, strict=True)):
            cells = cells.shifted(effect * Cells.of(self.past.driver(at) - values).values)
        return cells


def _effect(changes: Cells, falls: Cells) -> tuple[Any, Any]:
    """Regress the target's changes on a driver's. Return the shrunk slope, and the share kept."""
    known = changes.known * falls.known
    count = known.sum(axis=0)
    y = (changes.values - (changes.values * known).sum(axis=0) / (count + TINY)) * known
    x = ((falls.values * known).sum(axis=0) / (count + TINY) - falls.values) * known
    squares = (x * x).sum(axis=0)
    # A driver that rises evenly leaves only rounding errors here.
    varies = squares > 1e-6 * (falls.values * falls.values).sum(axis=0)
    products = (x * y).sum(axis=0)
    slope = products / (squares + TINY) * varies
    explained = slope * products
    unexplained = np.maximum((y * y).sum(axis=0) - explained, 0.0)
    variance = unexplained / np.maximum(count - 2, 1.0)
    trust = share_of_first(explained, CHANCE_RATIO * variance) * (count > 4)
    return slope * trust, trust
