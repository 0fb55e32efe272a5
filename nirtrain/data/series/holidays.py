"""Telling from earlier years whether a forecast's date is a holiday, and what that does.

A holiday has a fixed date, as Christmas does. Or it is a weekday within a fixed week of dates, as
Thanksgiving is the Thursday from 22 to 28 November.
"""

import math
from typing import Any

import numpy as np

from nirtrain.data.read.dates import DAY
from nirtrain.data.series.cells import TINY, Cells, bounded, counted, joined, stacked
from nirtrain.data.series.drivers import Adjusted

DAYS_IN_YEAR = 365.25
LEAP_DAY = 11_016
"""29 February 2000, in days since 1970."""
LARGEST_GROWTH = 1.5
PLACES = counted(-7, 14)
"""How far into a week of dates the forecast's date lies. The middle seven weeks contain it."""


def holiday_of(
    past: Adjusted, season: int, year: float, years: int, guess: Any
) -> tuple[Any, list[Any]]:
    """Return the effect that the earlier years agree on, and some features."""

    def spikes(distances: list[Any]) -> Cells:
        return joined([_spike(past, distance, season, guess) for distance in distances])

    skipped = np.floor((past.past.leads - 1) / math.floor(year))
    backs = [skipped + back for back in range(1, years + 1)]
    if not math.isclose(year, season * DAYS_IN_YEAR / 7):  # the steps are no days
        on_date = spikes([np.floor(back * year + 0.5) for back in backs])
        return _agreed(on_date), [_agreed(on_date), on_date.values.take(0, 0)]

    days = [_days_back(past.past.dates, back) for back in backs]
    on_date = spikes([np.floor(each * season / 7 + 0.5) for each in days])
    weeks = [np.floor(each / 7) for each in days]
    by_shift = {shift: spikes([(x + shift) * season for x in weeks]) for shift in (-1, 0, 1, 2)}
    fixed = _agreed(on_date)
    floating = _on_weekday(by_shift, stacked(days) - 7 * stacked(weeks), years)
    largest = np.where(np.abs(floating) > np.abs(fixed), floating, fixed)
    latest = [each.values.take(0, 0) for each in (on_date, by_shift[0])]
    return largest, [fixed, floating, *latest]


def _days_back(dates: Any, years: Any) -> Any:
    """Return the days from each date to the same one, so many years earlier."""
    since = np.floor((np.floor(dates / DAY) - LEAP_DAY - 0.25) / DAYS_IN_YEAR)
    return 365 * years + np.floor(since / 4) - np.floor((since - years) / 4)


def _spike(past: Adjusted, distance: Any, season: int, guess: Any) -> Cells:
    """Return how far an earlier value lay from those near it, in proportion to the guess."""
    # For days the nearest weeks are skipped, as one holiday may follow another by a week.
    seasons = (0, -3, -2, 2, 3) if season > 1 else (0, -2, -1, 1, 2)
    cells = past.read(distance - past.past.leads + 1 + season * np.array(seasons, float)[:, None])
    usual = cells.part(1, None).mean()
    size = cells.part(0, 1).mean().minus(usual)
    is_positive = np.minimum(usual.values, guess) > 0
    growth = np.where(is_positive, guess / (np.abs(usual.values) + TINY), 1.0)
    return Cells(size.values * np.minimum(growth, LARGEST_GROWTH), size.known)


def _on_weekday(by_shift: dict[int, Cells], extra_days: Any, years: int) -> Any:
    """Return the effect of a holiday on the forecast's weekday, times the chance that it is then.

    Each week of dates near the forecast's is tried. One counts as far as the weekday had a like
    spike within it in every year. The holiday is a week earlier or later if it lacks the date.
    """
    shifts = np.floor((extra_days.reshape(years, 1, -1) + PLACES) / 7)
    values, known = 0.0, 0.0
    for shift, cells in by_shift.items():
        is_chosen = shifts == shift
        values = values + is_chosen * cells.values.reshape(years, 1, -1)
        known = known + is_chosen * cells.known.reshape(years, 1, -1)
    tried = Cells(values, known)
    effects = _agreed(tried)
    shares = tried.values * effects / (effects * effects + TINY) + (1 - tried.known)
    least_share = (shares * -1).max(axis=0, keepdims=False) * -1
    effects = effects * bounded(2 * least_share, 0, 1)
    weights = effects * effects
    return (weights * effects)[7:14].sum(axis=0) / (weights.sum(axis=0) + TINY)


def _agreed(cells: Cells) -> Any:
    """Return the mean, shrunk as far as the values differ."""
    mean = cells.mean().values
    squares = Cells(cells.values * cells.values, cells.known).mean().values
    return mean * (mean * mean / (squares + TINY))
