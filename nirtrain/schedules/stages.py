"""Minibatch schedules that are known before training: `step` and `explicit`, after LBANN.

A moment of the run is counted in samples, each epoch having all of the training set's.
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from math import floor

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.minibatch import ChangeConfig, ExplicitConfig, StepConfig
from nirtrain.schedules.annealing import Floats

Integers = NDArray[np.int64]

SCALING_POWERS = {"linear": 1.0, "sqrt": 0.5, "none": 0.0}


def scaling_power(lr_scaling: str | None, optimizer_type: str) -> float:
    """Return the power of the batch size to which the rate is proportional.

    The defaults are from Goyal et al. 2017 for SGD, and from Malladi et al. 2022 for Adam.
    """
    return SCALING_POWERS[lr_scaling or ("linear" if optimizer_type == "sgd" else "sqrt")]


def whole_size(size: float, largest: int) -> int:
    """Return the nearest batch size from 1 to `largest`. Halves are rounded up."""
    return max(1, floor(min(size, largest) + 0.5))


@dataclass(frozen=True)
class Ramp:
    """A rate that goes from `old` to `new` in `epochs` equal stairs, the first at `start`.

    If `epochs` is not a whole number, it goes in a straight line.
    """

    start: int
    old: float
    new: float
    epochs: float = 0

    def rates(self, moments: Integers, samples: int) -> Floats:
        since = moments - self.start
        done = since / samples if self.epochs % 1 else since // samples + 1
        rising = self.old + done * (self.new - self.old) / (self.epochs or 1)
        return np.where(done >= self.epochs, self.new, rising)


class Stages:
    """The size and rate at every moment, given the changes in order."""

    def __init__(
        self, size: int, rate: float, largest: int, samples: int, changes: list[ChangeConfig]
    ) -> None:
        self._samples = samples
        self.moments = [round(change.after_epoch * samples) for change in changes]
        self.sizes = [size]
        self._ramps = [Ramp(0, rate, rate)]
        for moment, change in zip(self.moments, changes, strict=True):
            self.sizes.append(min(change.size or self.sizes[-1], largest))
            ramp = self._ramps[-1]
            if change.lr is not None:
                reached = float(ramp.rates(np.array(moment - 1), samples))
                ramp = Ramp(moment, reached, change.lr, change.ramp)
            self._ramps.append(ramp)

    def size(self, moment: int) -> int:
        return self.sizes[bisect_right(self.moments, moment)]

    def full_sizes(self, moments: Integers) -> Integers:
        return np.take(self.sizes, np.searchsorted(self.moments, moments, "right"))

    def within(self, epoch: int) -> list[tuple[int, int]]:
        """Return the position in the epoch at which each stage begins, and its batch size."""
        start = (epoch - 1) * self._samples
        first = bisect_right(self.moments, start)
        last = bisect_right(self.moments, start + self._samples - 1)
        moments = [start, *self.moments[first:last]]
        return [(moment - start, self.size(moment)) for moment in moments]

    def rates(self, moments: Integers) -> Floats:
        """Return the rate at each of the moments, which must be in rising order."""
        first = bisect_right(self.moments, int(moments[0]))
        last = bisect_right(self.moments, int(moments[-1]))
        parts = np.split(moments, moments.searchsorted(self.moments[first:last]))
        pairs = zip(self._ramps[first : last + 1], parts, strict=True)
        return np.concatenate([ramp.rates(part, self._samples) for ramp, part in pairs])


def explicit_changes(schedule: ExplicitConfig) -> list[ChangeConfig]:
    return sorted(schedule.steps, key=lambda change: change.after_epoch)


def step_changes(
    schedule: StepConfig, start: int, rate: float, largest: int, power: float
) -> Iterator[ChangeConfig]:
    """Yield the changes that a `step` schedule makes, until the size stops moving."""
    size = start
    for number in count(1):
        previous = size
        size = whole_size(size * schedule.factor, largest)
        if size == previous:
            return
        scaled = rate * (size / start) ** power
        yield ChangeConfig.model_construct(
            after_epoch=number * schedule.every, size=size, lr=scaled, ramp=schedule.ramp
        )
