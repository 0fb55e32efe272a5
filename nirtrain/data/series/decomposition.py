"""Splitting a series' latest values into a seasonal pattern, a slope and a level."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nirtrain.data.series.cells import (
    TINY,
    Cells,
    bounded,
    counted,
    fading,
    share_of_first,
)

SEASON_FADE = 0.8
"""The weight of each season, over that of the one after it."""
SLOPE_FADE = 0.9
LARGEST_GROWTH = 3
OUTLYING = 3
"""In mean absolute deviations."""
STEADY_RATIO = 9
"""A slope whose square is this many times its variance counts half."""


@dataclass(frozen=True)
class Pattern:
    """How far each step of a season lies from the season's level."""

    raw: Any
    """(steps of a season, forecasts), at the latest season's size. Row 0 is the last step's."""
    trust: Any
    """The share of `raw` that is not noise."""
    noise: Any
    fitted: Any
    """(seasons, steps of a season, forecasts): the pattern at each season's own size."""
    proportion: Any = 0.0
    """1 if the pattern grows with the level, and 0 if it keeps its size."""


@dataclass(frozen=True)
class Slope:
    per_step: Any
    latest: Any
    """The slope over the last season alone."""
    steadiness: Any
    """Near 1 if the seasons agree on the slope, and near 0 if it may be chance."""


def slope_of(rises: Cells, season: int, seasons: int) -> Slope:
    """Return the slope, from the mean rise of each season over the one before it."""
    weights = fading(SLOPE_FADE, seasons - 1)
    rise = rises.mean(weights).values
    off = rises.shifted(rise * -1)
    count = rises.number()
    variance = Cells(off.values * off.values, off.known).mean(weights).values
    variance = variance / np.maximum(np.minimum(count, 10.0) - 1, TINY)
    steadiness = share_of_first(rise * rise, STEADY_RATIO * variance) * (count > 2)
    return Slope(rise / season, rises.values.take(0, 0) / season, steadiness)


def pattern_of(window: Cells, rises: Cells, season: int, seasons: int) -> Pattern:
    """Return the seasonal pattern of a window that is laid out by season."""
    means = window.season_means()
    none = rises.values[:1] * 0
    later = Cells(*(np.concatenate([none, each]) for each in rises))
    earlier = Cells(*(np.concatenate([each, none]) for each in rises))
    slopes = (later.values + earlier.values) / (later.known + earlier.known + TINY) / season
    from_middle = (season - 1) / 2 - counted(0, season)
    levels = means.values.reshape(seasons, 1, -1) + slopes.reshape(seasons, 1, -1) * from_middle
    deviations = _without_outliers(window.shifted(levels * -1))

    latest = means.values[:1]
    is_positive = (means.values > 0) * means.known * (latest > 0)
    sizes = np.where(is_positive > 0, means.values / (np.abs(latest) + TINY), 1.0)
    sizes = bounded(sizes, 1 / LARGEST_GROWTH, LARGEST_GROWTH).reshape(seasons, 1, -1)
    fixed = _fitted(deviations, sizes * 0 + 1, seasons)
    growing = _fitted(deviations, sizes, seasons)
    proportion = share_of_first(fixed.noise, growing.noise)

    def blend(name: str) -> Any:
        first = getattr(fixed, name)
        return first + proportion * (getattr(growing, name) - first)

    return Pattern(blend("raw"), blend("trust"), blend("noise"), blend("fitted"), proportion)


def _without_outliers(deviations: Cells) -> Cells:
    """Hold each value near the mean of its place in the season, so that a holiday counts little."""
    usual = deviations.mean().values
    off = deviations.shifted(usual * -1)
    limit = OUTLYING * off.sizes().mean().mean().values
    held = np.minimum(np.maximum(off.values, limit * -1), limit)
    return Cells(held, off.known).shifted(usual)


def _fitted(deviations: Cells, sizes: Any, seasons: int) -> Pattern:
    """Fit one pattern by least squares, given its size in each season.

    It is shrunk by the share of its variance that noise would explain (James and Stein 1961).
    """
    weights = deviations.known * fading(max(SEASON_FADE, 1 - 1.5 / seasons), seasons)[:, None]
    sized = weights * sizes
    raw = (sized * deviations.values).sum(axis=0) / ((sized * sizes).sum(axis=0) + TINY)
    fitted = raw * sizes
    errors = deviations.values - fitted
    totals = weights.sum(axis=0)
    total = totals.sum(axis=0) + TINY
    noise = (weights * errors * errors).sum(axis=0).sum(axis=0) / total
    signal = (raw * raw * totals).sum(axis=0) / total
    repeats = (totals * totals).sum(axis=0) / ((weights * weights).sum(axis=0).sum(axis=0) + TINY)
    by_chance = noise / np.maximum(repeats - 1, 0.01)
    trust = np.maximum(1 - by_chance / (signal + TINY), 0.0) * bounded(2 * (repeats - 1), 0, 1)
    return Pattern(raw, trust, noise, fitted)
