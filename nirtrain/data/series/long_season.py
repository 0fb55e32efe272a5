"""What a series did around the same date in earlier years or, for hours, in earlier weeks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nirtrain.data.read.dates import DAY
from nirtrain.data.series.cells import Cells, counted, stacked
from nirtrain.data.series.drivers import Adjusted

DAYS_IN_YEAR = 365.25
LEAP_DAY = 11_016
"""29 February 2000, in days since 1970."""
MOST_NEIGHBOURS = 7
MOST_COMPARED = 48
FEWEST_COMPARED = 6


@dataclass(frozen=True)
class LongSeason:
    """Each field has a row for each earlier cycle, the latest first."""

    same: Cells
    """The value a whole number of short seasons before the forecast's date."""
    around: Cells
    """The mean near that value."""
    before: Cells
    """The mean of the steps before the same origin in that cycle."""
    weekday_spike: Cells
    """How far `same` lay from the values a short season to each side, as on Thanksgiving."""
    date_spike: Cells
    """The same for the very date, as on Christmas Day."""
    now: Any
    """The mean of the steps before the origin."""
    miss: Cells
    """How far those steps lay from the ones a cycle before them, on average."""


def reach_back(short: int, long: float, cycles: int) -> int:
    """Return how many steps before the origin `long_season` reads."""
    return int(cycles * long) + 2 * short + _compared(short) + MOST_NEIGHBOURS


def long_season(past: Adjusted, short: int, long: float, cycles: int) -> LongSeason:
    def in_seasons(steps: Any) -> Any:
        return np.floor(steps / short + 0.5) * short

    leads = past.past.leads
    skipped = np.floor((leads - 1) / in_seasons(long))
    width = 2 if short == 1 else min(short, MOST_NEIGHBOURS)
    # Seven neighbours to one side and six to the other hold each weekday twice.
    neighbours = counted(-width, width + (short == 1))
    compared = counted(1, _compared(short) + 1)
    recent = past.read(compared)

    found: dict[str, list[Cells]] = {}
    for cycle in range(1, cycles + 1):
        back = skipped + cycle
        lag = in_seasons(back * long) - leads + 1
        same, weekday_spike = _with_spike(past, lag, short)
        date_lag = _same_date(past.past.dates, back, long) - leads + 1
        earlier = past.read(compared + in_seasons(cycle * long))
        parts = {
            "same": same,
            "around": past.read(lag + neighbours).mean(),
            "before": earlier.mean(),
            "weekday_spike": weekday_spike,
            "date_spike": _with_spike(past, date_lag, short)[1],
        }
        for name, cells in parts.items():
            found.setdefault(name, []).append(cells)
        if cycle == 1:
            misses = recent.minus(earlier).sizes()
            is_enough = misses.number() >= FEWEST_COMPARED
            miss = Cells(*(each * is_enough for each in misses.mean()))
    joined = {name: _joined(rows) for name, rows in found.items()}
    return LongSeason(**joined, now=recent.mean().values, miss=miss)


def _compared(short: int) -> int:
    return min(max(2 * short, FEWEST_COMPARED), MOST_COMPARED)


def _with_spike(past: Adjusted, lag: Any, short: int) -> tuple[Cells, Cells]:
    """Return the value at a lag, and how far it lay from those a short season to each side."""
    cells = past.read(lag + np.array([[0.0], [short], [-short]]))
    value = cells.part(0, 1).mean()
    return value, value.minus(cells.part(1, None).mean())


def _same_date(dates: Any, back: Any, long: float) -> Any:
    """Return the steps from each date to the same one, so many cycles back."""
    if long != DAYS_IN_YEAR:
        return np.floor(back * long + 0.5)
    years = np.floor((np.floor(dates / DAY) - LEAP_DAY - 0.25) / DAYS_IN_YEAR)
    return 365 * back + np.floor(years / 4) - np.floor((years - back) / 4)


def _joined(rows: list[Cells]) -> Cells:
    return Cells(stacked([row.values for row in rows]), stacked([row.known for row in rows]))
