"""The features that a forecast takes from earlier years or, for hours, from earlier weeks."""

from typing import Any

import numpy as np

from nirtrain.data.series.cells import TINY, Cells, bounded, share_of_first, stacked
from nirtrain.data.series.draft import Draft
from nirtrain.data.series.long_season import LongSeason, Spike

NEAR_STEPS = 2
PRIOR_CYCLES = 0.5
"""At so many steps ahead, or with so many cycles, the earlier cycles count half."""
RECENT_SHARE = 0.3
"""How far the change since an earlier cycle is judged by the latest steps alone."""
LONE_SPIKE = 0.7
"""A spike that was seen once must be this many spreads larger to be believed."""
SPIKE_BEYOND_AROUND = 0.8
LARGEST_GROWTH = 1.5
FAR_BETTER = 6


def add_long_season(draft: Draft, long: LongSeason, leads: Any, season: int) -> None:
    """Add the long season's features, and move the guess towards what the earlier cycles say."""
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

    holiday, spikes = _holiday(long.spikes, guess, draft.spread, cycles)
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


def _holiday(ways: list[Spike], guess: Any, spread: Any, cycles: Any) -> tuple[Any, list[Any]]:
    """Return the largest spike that the cycles agree on, if it is clear, and some features."""
    largest = guess * 0
    found = []
    for at, spike in enumerate(ways):
        sizes = _at_size(spike, guess)
        agreed = _agreed(sizes)
        if at:  # a holiday on a date may fall on a Sunday, but one on a weekday shows every year
            agreed = agreed * _unanimity(sizes, agreed)
        found += [agreed, sizes.values.take(0, 0)]
        largest = np.where(np.abs(agreed) > np.abs(largest), agreed, largest)
    by_chance = spread * (1 + LONE_SPIKE / np.maximum(cycles, 1.0))
    return largest * share_of_first(np.abs(largest), by_chance), found


def _at_size(spike: Spike, guess: Any) -> Cells:
    """Return each cycle's spike, in proportion to the guess if the values are positive."""
    sizes = spike.value.minus(spike.usual)
    usual = spike.usual.values
    factors = np.where(np.minimum(usual, guess) > 0, guess / (np.abs(usual) + TINY), 1.0)
    return Cells(sizes.values * np.minimum(factors, LARGEST_GROWTH), sizes.known)


def _agreed(cells: Cells) -> Any:
    """Return the mean, shrunk as far as the values differ."""
    mean = cells.mean().values
    squares = Cells(cells.values * cells.values, cells.known).mean().values
    share = mean * mean / (squares + TINY)
    return mean * share


def _unanimity(cells: Cells, mean: Any) -> Any:
    """Return 1 if every value is at least half of the mean, and 0 if one has the other sign."""
    shares = cells.values * mean / (mean * mean + TINY) + (1 - cells.known)
    least = (shares * -1).max(axis=0, keepdims=False) * -1
    return bounded(2 * least, 0, 1)
