"""What a series did around the same date in earlier years or, for hours, in earlier weeks."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nirtrain.data.series.cells import Cells, counted, joined
from nirtrain.data.series.drivers import Adjusted

MOST_COMPARED = 48
FEWEST_COMPARED = 6
SPACED = 35
LONGER_SHARE = 0.6


@dataclass(frozen=True)
class LongSeason:
    """Each field has a row for each earlier cycle, the latest first."""

    is_year: bool
    """Whether the cycle is a year, and not a week."""
    same: Cells
    """The value a whole number of short seasons before the forecast's date."""
    around: Cells
    """The mean near that value or, for a week, the value itself."""
    recent_falls: Cells
    """How far the steps before the same origin in that cycle lay above the present ones."""
    longer_falls: Cells
    """The same over most of a cycle, which a holiday or a spell of weather hardly moves."""
    miss: Cells
    """How far the latest steps lay from the ones a cycle before them, on average."""


def reach_back(short: int, long: float, cycles: int) -> int:
    """Return how many steps before the origin `long_season` reads."""
    return int((cycles + 1) * long) + 6 * short + _compared(short) + 2


def long_season(past: Adjusted, short: int, long: float, cycles: int) -> LongSeason:
    def in_seasons(steps: Any) -> Any:
        return np.floor(steps / short + 0.5) * short

    leads = past.past.leads
    skipped = np.floor((leads - 1) / in_seasons(long))
    is_year = long > 7 * short
    # For days, the neighbours hold each weekday twice.
    neighbours = counted(-short, short) if short > 1 else counted(-2, 3)
    if not is_year:
        neighbours = counted(0, 1)
    compared = counted(1, _compared(short) + 1)
    spaced = _spaced(short, long)
    recent, longer = past.read(compared), past.read(spaced)

    found: dict[str, list[Cells]] = {}
    for cycle in range(1, cycles + 1):
        back = skipped + cycle
        lag = in_seasons(back * long) - leads + 1
        earlier = past.read(compared + in_seasons(cycle * long))
        longer_falls = past.read(spaced + in_seasons(cycle * long)).minus(longer)
        parts = {
            "same": past.read(lag.reshape(1, -1)).mean(),
            "around": past.read(lag + neighbours).mean(),
            "recent_falls": earlier.minus(recent).mean(),
            "longer_falls": longer_falls.mean(),
        }
        for name, cells in parts.items():
            found.setdefault(name, []).append(cells)
        if cycle == 1:
            misses = Cells(
                *map(np.concatenate, zip(recent.minus(earlier), longer_falls, strict=True))
            )
            misses = misses.sizes()
            is_enough = misses.number() >= FEWEST_COMPARED
            miss = Cells(*(each * is_enough for each in misses.mean()))
    parts = {name: joined(rows) for name, rows in found.items()}
    return LongSeason(is_year, **parts, miss=miss)


def _compared(short: int) -> int:
    return min(max(2 * short, FEWEST_COMPARED), MOST_COMPARED)


def _spaced(short: int, long: float) -> Any:
    """Return some lags over most of a cycle, which fall on every part of the short season."""
    stride = max(int(LONGER_SHARE * long / SPACED), 1)
    while math.gcd(stride, short) > 1:
        stride -= 1
    return 1 + stride * counted(0, min(SPACED, int(long)))
