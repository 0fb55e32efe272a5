"""What a series did around the same date in earlier years or, for hours, in earlier weeks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nirtrain.data.kinds.date import date_parts
from nirtrain.data.read.dates import DAY
from nirtrain.data.series.cells import Cells, counted, stacked
from nirtrain.data.series.drivers import Adjusted

DAYS_IN_YEAR = 365.25
LEAP_DAY = 11_016
"""29 February 2000, in days since 1970."""
MOST_COMPARED = 48
FEWEST_COMPARED = 6
SPACED = 35
LONGER_SHARE = 0.6


class Spike(NamedTuple):
    """The value on the matching date of each earlier cycle, and the usual value near that date."""

    value: Cells
    usual: Cells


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
    spikes: list[Spike]
    """For each way in which a holiday may recur."""
    miss: Cells
    """How far the latest steps lay from the ones a cycle before them, on average."""


def reach_back(short: int, long: float, cycles: int) -> int:
    """Return how many steps before the origin `long_season` reads."""
    return int((cycles + 1) * long) + 4 * short + _compared(short) + 2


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
    spikes = []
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
        distances = _matching_dates(past.past.dates, back, short, long) if is_year else []
        spikes.append([_spike(past, distance - leads + 1, short) for distance in distances])
        if cycle == 1:
            misses = Cells(
                *map(np.concatenate, zip(recent.minus(earlier), longer_falls, strict=True))
            )
            misses = misses.sizes()
            is_enough = misses.number() >= FEWEST_COMPARED
            miss = Cells(*(each * is_enough for each in misses.mean()))
    joined = {name: _joined(rows) for name, rows in found.items()}
    by_way = [Spike(*map(_joined, zip(*way, strict=True))) for way in zip(*spikes, strict=True)]
    return LongSeason(is_year, **joined, spikes=by_way, miss=miss)


def _compared(short: int) -> int:
    return min(max(2 * short, FEWEST_COMPARED), MOST_COMPARED)


def _spaced(short: int, long: float) -> Any:
    """Return some lags over most of a cycle, which fall on every part of the short season."""
    stride = max(int(LONGER_SHARE * long / SPACED), 1)
    while math.gcd(stride, short) > 1:
        stride -= 1
    return 1 + stride * counted(0, min(SPACED, int(long)))


def _spike(past: Adjusted, lag: Any, short: int) -> Spike:
    # The nearest seasons are skipped, as one holiday may follow another by a week.
    seasons = (0, -3, -2, 2, 3) if short > 1 else (0, -2, -1, 1, 2)
    cells = past.read(lag + short * np.array(seasons, np.float64)[:, None])
    return Spike(cells.part(0, 1).mean(), cells.part(1, None).mean())


def _matching_dates(dates: Any, back: Any, short: int, long: float) -> list[Any]:
    """Return the steps from each date to those that match it, so many cycles back.

    A day matches the same date, as Christmas does; the same weekday of the month, as the fourth
    Thursday of November does; and the same one from the month's end, as the last Monday of May.
    """
    if not math.isclose(long, short * DAYS_IN_YEAR / 7):
        return [np.floor(back * long + 0.5)]
    years = np.floor((np.floor(dates / DAY) - LEAP_DAY - 0.25) / DAYS_IN_YEAR)
    days = 365 * back + np.floor(years / 4) - np.floor((years - back) / 4)
    weeks = np.floor(days / 7)
    extra = days - 7 * weeks
    day = date_parts(dates, ["day"])["day"]
    found = [weeks * short + np.floor(extra * short / 7 + 0.5)]
    for first_day in 1, 25:
        place = day - first_day - 7 * np.floor((day - first_day) / 7)
        found.append((weeks + (place + extra > 6)) * short)
    return found


def _joined(rows: Sequence[Cells]) -> Cells:
    return Cells(stacked([row.values for row in rows]), stacked([row.known for row in rows]))
