"""From a series' values before an origin to the features of one forecast.

The features include a first guess, and the spread of the series. The network predicts how many
spreads the true value lies from that guess. So all series share one network, whatever their size,
and a series that is flat or repeats exactly is forecast well before anything is learnt.
"""

from typing import Any

import numpy as np

from nirtrain.data.series.cells import (
    TINY,
    Cells,
    Past,
    bounded,
    counted,
    fading,
    squashed,
    stacked,
)
from nirtrain.data.series.decomposition import pattern_of, slope_of
from nirtrain.data.series.draft import Draft
from nirtrain.data.series.drivers import Adjusted
from nirtrain.data.series.long_features import add_long_season
from nirtrain.data.series.shape import Shape

LEVEL_FADE = 0.6
OTHER_FADES = 0.85, 0.95
LATEST_VALUES = 6
LATEST_SEASONS = 4
WANDERING_LAG = 4
FEWEST_CHANGES = 4
"""With fewer known changes than this, the spread leans on a rougher estimate."""
LONE_SPREAD = 0.2
LEAST_SPREAD = 1e-5
"""These two are shares of the level."""


def features(past: Past, shape: Shape) -> list[Any]:
    """Return blocks of (features, forecasts). The last has the first guess and the spread."""
    adjusted = Adjusted.of(past, shape.window, shape.season)
    draft = _from_window(adjusted.window, past.leads, shape)
    if adjusted.moves:
        draft.amounts.append(stacked(adjusted.moves))
        draft.shares.append(stacked(adjusted.features))
    if shape.long_season:
        add_long_season(draft, adjusted, shape.season, shape.long_season, shape.cycles)

    size = np.abs(draft.guess)
    spread = np.maximum(draft.spread, LEAST_SPREAD * (size + LEAST_SPREAD * shape.typical_spread))
    ahead = np.minimum(past.leads, shape.reach)
    shares = [
        3 * np.sqrt(spread / (size + spread)),
        2 * size / (size + abs(shape.typical_level) + shape.typical_spread) - 1,
        3 * np.sqrt(ahead / shape.reach) - 1,
        2 / ahead,
    ]
    amounts = [np.concatenate(draft.levels) - draft.guess, *draft.amounts, stacked([draft.guess])]
    scaled = squashed(np.concatenate(amounts) / spread)
    # The guess itself, in spreads, is what an effect in proportion to the level grows with.
    scaled = np.concatenate([scaled[:-1], scaled[-1:] * 0.25])
    return [scaled, *draft.shares, stacked(shares), stacked([draft.guess, spread])]


def _from_window(window: Cells, leads: Any, shape: Shape) -> Draft:
    season, seasons, length = shape.season, shape.seasons, shape.window
    changes = window.changes(season)
    rises = changes.by_season(season, seasons - 1).season_means()
    slope = slope_of(rises, season, seasons)
    draft = Draft(guess=0.0, spread=0.0)
    plain, effect = window, 0.0
    if season > 1:
        plain, effect = _without_season(draft, window, rises, leads, shape)

    # With a steady slope, each past value is first carried forward to the forecast's date.
    ahead = leads / (1 + leads * (1 - slope.steadiness) / length)
    trend = slope.per_step * slope.steadiness
    carried = plain.shifted(trend * counted(0, length)).shifted(trend * ahead + effect)
    level = carried.mean(fading(LEVEL_FADE, length))
    guess = level.filled(shape.typical_level)

    steps = plain.changes(1).sizes()
    lone = np.where(level.known > 0, LONE_SPREAD * np.abs(guess), shape.typical_spread)
    within = np.minimum(leads, shape.reach)
    spread = _leaning(changes.sizes(), _leaning(steps, lone))
    spread = spread * _widening(plain, steps, within, max(season, WANDERING_LAG))

    season_means = carried.by_season(season, seasons).season_means().part(0, LATEST_SEASONS)
    smooth = [carried.mean(fading(fade, length)).filled(guess) for fade in OTHER_FADES]
    draft.levels += [
        carried.part(0, LATEST_VALUES).filled(guess),
        season_means.filled(guess),
        stacked([*smooth, carried.mean().filled(guess)]),
    ]
    draft.amounts.append(
        stacked(
            [
                slope.per_step * season,
                slope.per_step * within,
                slope.latest * season,
                slope.latest * within,
                trend * ahead,
                steps.mean().values,
                steps.mean(fading(OTHER_FADES[0], length - 1)).values,
                changes.sizes().mean(fading(OTHER_FADES[0], length - season)).values,
            ]
        )
    )
    zeros = Cells((window.values == 0) * window.known, window.known)
    draft.shares.append(
        stacked(
            [
                slope.steadiness,
                1 - window.number() / length,
                2 / (1 + window.number()),
                2 * zeros.mean().values,
                2 * zeros.mean(fading(LEVEL_FADE, length)).values,
            ]
        )
    )
    draft.guess, draft.spread, draft.effect = guess, spread, effect
    return draft


def _widening(plain: Cells, steps: Cells, leads: Any, lag: int) -> Any:
    """Return a factor on the spread that grows with the lead, as far as the series wanders.

    Take the series for a random walk with noise. The variance of its change over so many steps is
    then a line through those over one step and over `lag`. The factor is the fourth root of that,
    so it goes halfway, and the network learns the rest.
    """
    step = steps.mean().values + TINY
    ratio = step / np.maximum(plain.changes(lag).sizes().mean().values, step)
    near = np.maximum(ratio * ratio, 1 / lag)
    return np.sqrt(np.sqrt(near + (1 - near) * (leads - 1) / (lag - 1)))


def _without_season(
    draft: Draft, window: Cells, rises: Cells, leads: Any, shape: Shape
) -> tuple[Cells, Any]:
    """Add the seasonal features. Return the window without its pattern, and the date's effect."""
    season, seasons = shape.season, shape.seasons
    by_season = window.by_season(season, seasons)
    pattern = pattern_of(by_season, rises, season, seasons)
    plain = window.shifted((pattern.fitted * pattern.trust).reshape(shape.window, -1) * -1)

    # The rows of the pattern for the forecast's date, and for the steps to each side of it.
    places = np.array([[0.0], [1.0], [-1.0]]) - leads
    places = (places - np.floor(places / season) * season).astype(np.int64)
    near = np.take_along_axis(pattern.raw, places, 0)
    effect = near.take(0, 0) * pattern.trust

    # The values at the date's place in each of the latest seasons, and how far off they were.
    rows = places[:1] + season * np.arange(min(seasons, LATEST_SEASONS))[:, None]
    alike = Cells(*(np.take_along_axis(each, rows, 0) for each in window))
    means = by_season.season_means().values
    deviations = alike.shifted(means[:LATEST_SEASONS] * -1 - effect)
    latest = means.take(0, 0)
    last_plain = plain.mean(fading(LEVEL_FADE, shape.window)).values
    growth = bounded(last_plain / (np.abs(latest) + TINY), 0.5, 2) - 1
    draft.levels.append(alike.part(0, 1).filled(last_plain))
    draft.amounts += [
        near,
        deviations.values,
        stacked([effect, effect * growth * pattern.proportion, np.sqrt(pattern.noise)]),
    ]
    draft.shares.append(stacked([pattern.trust, pattern.proportion]))
    return plain, effect


def _leaning(sizes: Cells, otherwise: Any) -> Any:
    """Return the mean size, with `otherwise` standing in for any that are lacking."""
    count = sizes.number()
    lacking = np.maximum(FEWEST_CHANGES - count, 0.0)
    return (sizes.values.sum(axis=0) + lacking * otherwise) / (count + lacking)
