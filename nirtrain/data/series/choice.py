"""Choosing how much of the past a forecast reads, and which other columns it is adjusted for.

Nothing that is held out has a say.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.kinds.base import Parsed
from nirtrain.data.kinds.category import Category
from nirtrain.data.kinds.number import Number
from nirtrain.data.kinds.quantity import in_order, usual_values
from nirtrain.data.series.panel import Indices, Panel
from nirtrain.data.series.shape import Shape
from nirtrain.data.series.steps import Seasons
from nirtrain.exact import ordered_sum

WINDOW = 84
"""About how many steps a window has, within these limits on its seasons."""
FEWEST_SEASONS = 4
MOST_SEASONS = 10
WEEKS = 16
"""The window of a daily series."""
PLAIN_WINDOW = 26
"""The window of a series that has no short season."""
MOST_CYCLES = 5
REACH = 4
"""The network trains on forecasts up to this many horizons ahead."""

MOST_DRIVERS = 6
MOST_COMPARED = 200_000
CLEAR_ERRORS = 3
"""A driver's correlation with the target is at least this many standard errors from 0."""

Driver = tuple[Number | Category, NDArray[Any]]


def choose_shape(panel: Panel, seasons: Seasons, horizon: int, cut: int | None) -> Shape:
    longest = int(panel.lengths.max())
    season, long = seasons
    if longest <= season:
        season = 1
    cycles = min(math.ceil(longest / long), MOST_CYCLES) if long and season < long < longest else 0
    count = min(max(WINDOW // season, FEWEST_SEASONS), MOST_SEASONS)
    if long and season <= 7:
        count = WEEKS

    is_early = panel.firsts < (cut or panel.firsts.max() + 1)
    starts = np.sort(panel.values[0, panel.starts[is_early]].astype(np.float64))
    level = float(starts[len(starts) // 2])
    spread = ordered_sum(np.abs(starts - level)) / len(starts)
    return Shape(
        season=season,
        seasons=count if season > 1 else PLAIN_WINDOW,
        long_season=long if cycles else None,
        cycles=cycles,
        reach=max(min(REACH * horizon, longest // 2), min(horizon, longest)),
        typical_level=level,
        typical_spread=spread or abs(level) or 1.0,
    )


def choose_drivers(
    columns: Sequence[Parsed[Any]], panel: Panel, places: Indices, cut: int | None
) -> list[Driver]:
    """Return the columns whose changes from step to step go most clearly with the target's."""
    candidates = [each for each in columns if isinstance(each.kind, Number | Category)]
    if not candidates:
        return []
    later, earlier = _neighbours(panel, places, cut)
    now, before = (panel.values[0, places[rows]].astype(np.float64) for rows in (later, earlier))
    changes = _relative(now, before)
    found = []
    for parsed in candidates if len(later) else ():
        kind, values = _as_driver(parsed, later)
        moves = _relative(values[later].astype(np.float64), values[earlier].astype(np.float64))
        errors = _standard_errors(moves, changes)
        if errors > CLEAR_ERRORS:
            found.append((errors, (kind, values)))
    found.sort(key=lambda pair: -pair[0])
    return [driver for _, driver in found[:MOST_DRIVERS]]


def _neighbours(panel: Panel, places: Indices, cut: int | None) -> tuple[Indices, Indices]:
    """Return some rows, and the row of the step before each."""
    row_at = np.full(panel.values.shape[1], -1, np.int32)
    row_at[places] = np.arange(len(places), dtype=np.int32)
    chosen = np.arange(1, len(row_at))
    if len(chosen) > MOST_COMPARED:
        chosen = 1 + np.arange(MOST_COMPARED) * len(chosen) // MOST_COMPARED
    series = panel.starts.searchsorted(chosen, "right") - 1
    offsets = chosen - panel.starts[series]
    is_usable = (offsets > 0) & (row_at[chosen] >= 0) & (row_at[chosen - 1] >= 0)
    if cut is not None:
        is_usable &= panel.firsts[series] + offsets < cut
    chosen = chosen[is_usable]
    return row_at[chosen].astype(np.int64), row_at[chosen - 1].astype(np.int64)


def _as_driver(parsed: Parsed[Any], rows: Indices) -> Driver:
    kind, values = parsed.kind, parsed.values
    if isinstance(kind, Category):
        usual = int(np.bincount(values[rows]).argmax())
        only = Category(name=kind.name, values=[kind.values[usual]], any_case=kind.any_case)
        return only, values != usual
    ordered = in_order(values[rows])
    return kind.spanning(usual_values(ordered)) if len(ordered) else kind, values


def _relative(now: NDArray[np.float64], before: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return changes as shares of the values, so that small series count as much as large ones."""
    sizes = np.abs(now) + np.abs(before)
    return np.nan_to_num((now - before) / np.where(sizes > 0, sizes, 1.0))


def _standard_errors(x: NDArray[np.float64], y: NDArray[np.float64]) -> float:
    """Return how far from 0 the correlation of two arrays is."""
    x = x - ordered_sum(x) / len(x)
    y = y - ordered_sum(y) / len(y)
    sizes = ordered_sum(x * x) * ordered_sum(y * y)
    return abs(ordered_sum(x * y)) * (len(x) / sizes) ** 0.5 if sizes else 0.0
