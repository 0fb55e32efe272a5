"""Minibatch schedules that are known before training: `step` and `explicit`, after LBANN."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from math import floor

from nirtrain.config.minibatch import ChangeConfig, ExplicitConfig, StepConfig

SCALING_POWERS = {"linear": 1.0, "sqrt": 0.5, "none": 0.0}


def scaling_power(lr_scaling: str | None, optimizer_type: str) -> float:
    """The rate is proportional to this power of the batch size.

    The defaults are from Goyal et al. 2017 for SGD, and from Malladi et al. 2022 for Adam.
    """
    return SCALING_POWERS[lr_scaling or ("linear" if optimizer_type == "sgd" else "sqrt")]


def whole_size(size: float, largest: int) -> int:
    """The nearest batch size from 1 to `largest`; halves go up."""
    return max(1, floor(min(size, largest) + 0.5))


@dataclass(frozen=True)
class Ramp:
    """A rate that moves from `old` to `new` over the `epochs` epochs that follow `after_epoch`."""

    after_epoch: int
    old: float
    new: float
    epochs: int = 0

    def rate(self, epoch: int) -> float:
        done = epoch - self.after_epoch
        if done >= self.epochs:
            return self.new
        return self.old + done * (self.new - self.old) / self.epochs


class Stages:
    """The size and rate of every epoch, given the changes in order."""

    def __init__(self, size: int, rate: float, largest: int, changes: list[ChangeConfig]) -> None:
        ramp = Ramp(0, rate, rate)
        self._ends = [change.after_epoch for change in changes]
        self._stages = [(size, ramp)]
        for change in changes:
            if change.size is not None:
                size = min(change.size, largest)
            if change.lr is not None:
                reached = ramp.rate(change.after_epoch)
                ramp = Ramp(change.after_epoch, reached, change.lr, change.ramp)
            self._stages.append((size, ramp))

    def at(self, epoch: int) -> tuple[int, float]:
        size, ramp = self._stages[bisect_left(self._ends, epoch)]
        return size, ramp.rate(epoch)


def explicit_changes(schedule: ExplicitConfig) -> list[ChangeConfig]:
    return sorted(schedule.steps, key=lambda change: change.after_epoch)


def step_changes(
    schedule: StepConfig, start: int, rate: float, largest: int, power: float
) -> Iterator[ChangeConfig]:
    """The changes that a `step` schedule makes, until the size stops moving."""
    size = start
    for epoch in count(schedule.every, schedule.every):
        previous, size = size, whole_size(size * schedule.factor, largest)
        if size == previous:
            return
        scaled = rate * (size / start) ** power
        yield ChangeConfig.model_construct(
            after_epoch=epoch, size=size, lr=scaled, ramp=schedule.ramp
        )
