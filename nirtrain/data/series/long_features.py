"""The features that a forecast takes from earlier years or, for hours, from earlier weeks."""

from typing import Any

import numpy as np

from nirtrain.data.series.cells import share_of_first, stacked
from nirtrain.data.series.draft import Draft
from nirtrain.data.series.drivers import Adjusted
from nirtrain.data.series.holidays import holiday_of
from nirtrain.data.series.long_season import long_season

NEAR_STEPS = 2
PRIOR_CYCLES = 0.5
"""At so many steps ahead, or with so many cycles, the earlier cycles count half."""
RECENT_SHARE = 0.3
"""How far the change since an earlier cycle is judged by the latest steps alone."""
LONE_SPIKE = 0.7
"""A spike that was seen once must be this many spreads larger to be believed."""
SPIKE_BEYOND_AROUND = 0.8
FAR_BETTER = 6


def add_long_season(draft: Draft, past: Adjusted, season: int, length: float, count: int) -> None:
    """Add the features of `count` cycles of a long season, and move the guess towards them."""
    long = long_season(past, season, length, count)
    leads = past.past.leads
    guess = draft.guess
    around = long.around.shifted(draft.effect) if long.is_year else long.around
    by_recent = around.minus(long.recent_falls)
    by_longer = around.minus(long.longer_falls)
    cycles = by_longer.number()
    guesses = [around.mean(), by_recent.mean(), by_longer.mean(), by_longer.part(0, 1).mean()]
    draft.levels.append(stacked([guess, *(each.filled(guess) for each in guesses)]))

    # The further ahead, and the more cycles there are, the more they count.
    share = leads / (leads + NEAR_STEPS) * cycles / (cycles + PRIOR_CYCLES)
    if not long.is_year:  # hours follow the week if last week has been nearer than yesterday
        share = share * share_of_first(draft.spread, long.miss.values)
    seasonal = by_longer.mean().filled(guess)
    seasonal = seasonal + RECENT_SHARE * (by_recent.mean().filled(guess) - seasonal)
    guess = guess + share * (seasonal - guess)

    holiday = guess * 0
    spikes: list[Any] = []
    if long.is_year:
        holiday, spikes = holiday_of(past, season, length, count, guess)
        by_chance = draft.spread * (1 + LONE_SPIKE / np.maximum(cycles, 1.0))
        holiday = holiday * share_of_first(np.abs(holiday), by_chance)
    if season == 1:  # the spike is then measured from `around`, so it must count as that does
        holiday = holiday * share * SPIKE_BEYOND_AROUND
    guess = guess + holiday
    draft.levels = [block + holiday for block in draft.levels]

    last = long.same.part(0, 1).mean()
    same = long.same.minus(long.longer_falls).mean()
    draft.levels.append(stacked([last.filled(guess), same.filled(guess)]))
    disagreement = by_longer.shifted(by_longer.mean().values * -1).sizes().mean().values
    fall = long.longer_falls.values.take(0, 0)
    draft.amounts.append(stacked([disagreement, fall, long.miss.values, holiday, *spikes]))

    # A series that repeats its long season almost exactly is simply repeated.
    repeats = share_of_first(draft.spread, FAR_BETTER * long.miss.values)
    repeats = repeats * repeats * long.miss.known * last.known
    draft.shares.append(stacked([repeats, np.minimum(cycles, 1.0)]))
    draft.guess = guess + repeats * (last.values - guess)
    draft.spread = draft.spread + repeats * (long.miss.values - draft.spread)
