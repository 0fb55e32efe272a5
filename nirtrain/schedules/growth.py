"""Minibatch schedules that choose the batch size: `replace_decay` and `adaptive`."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from statistics import fmean

from nirtrain.schedules.stages import whole_size

# The batch size that `adaptive` aims at, as a share of the noise scale.
NOISE_SCALE_SHARE = 0.5
SMOOTHED_EPOCHS = 3


@dataclass
class Epoch:
    """What the schedules remember of an epoch that has begun."""

    end: int
    """How many steps the run has taken when the epoch ends."""

    batch_size: int | None
    noise_scale: float | None = None


def default_largest(start: int, samples: int) -> int:
    """Return a tenth of the set. A much larger batch no longer behaves like a random draw."""
    return max(start, samples // 10)


def replace_decay(shape: float, start: int, largest: int) -> tuple[int, float]:
    """Trade a fall of the rate to `shape` for a larger batch (Smith et al. 2018).

    Returns the size, and the share of the rate that is left once the size is at its limit.
    """
    if shape * largest < start:
        return largest, shape * largest / start
    return whole_size(start / shape, largest), 1.0


def adaptive_size(epochs: Sequence[Epoch], epoch: int, start: int, largest: int) -> int:
    """Follow the gradient noise scale (McCandlish et al. 2018): never down, at most doubling."""
    recent = epochs[max(0, epoch - 1 - SMOOTHED_EPOCHS) : epoch - 1]
    if not recent:
        return start
    last = recent[-1].batch_size or start
    # The uncertain part of a scale is its denominator, so that is what is averaged. An epoch
    # without a scale had too little signal to measure.
    signal = fmean(1 / (each.noise_scale or inf) for each in recent)
    smoothed = 1 / signal if signal else inf
    return max(last, whole_size(NOISE_SCALE_SHARE * smoothed, min(2 * last, largest)))
