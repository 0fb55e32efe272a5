"""A run's schedules, joined: the batch size and the rate of every step of any epoch."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.lr import LrConfig, PlateauConfig
from nirtrain.config.minibatch import (
    AdaptiveConfig,
    ExplicitConfig,
    MinibatchConfig,
    ReplaceDecayConfig,
    StepConfig,
)
from nirtrain.random import Stream
from nirtrain.schedules import growth
from nirtrain.schedules.annealing import Annealing, Floats, History
from nirtrain.schedules.stages import Stages, explicit_changes, scaling_power, step_changes

Integers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class EpochPlan:
    """One epoch. `sizes` and `rates` have an item for each step."""

    epoch: int
    batch_size: int
    sizes: Integers
    rates: Floats
    measures_noise: bool = False

    @property
    def lr(self) -> float:
        return float(self.rates[0])

    @property
    def lr_end(self) -> float:
        return float(self.rates[-1])

    @property
    def steps(self) -> int:
        return len(self.sizes)

    @property
    def samples(self) -> int:
        return int(self.sizes.sum())

    def line(self) -> dict[str, int | float]:
        """The figures with which an epoch's line of metrics starts."""
        names = "epoch", "batch_size", "lr", "lr_end", "steps", "samples"
        return {name: getattr(self, name) for name in names}


class Plan:
    """A step's rate is the minibatch schedule's rate x the annealing shape x warm-up x noise."""

    def __init__(
        self,
        epochs: int,
        lr: LrConfig,
        minibatch: MinibatchConfig,
        optimizer_type: str,
        samples: int,
        seed: int,
    ) -> None:
        self.epochs = epochs
        self._lr = lr
        self._minibatch = minibatch
        self.samples = samples
        self._seed = seed
        self._annealing = Annealing(lr.schedule)

        schedule = minibatch.schedule
        self._start = start = min(minibatch.size, samples)
        grows = isinstance(schedule, ReplaceDecayConfig | AdaptiveConfig)
        default_largest = growth.default_largest(start, samples) if grows else samples
        self._largest = largest = min(minibatch.max or default_largest, samples)
        self._power = scaling_power(getattr(schedule, "lr_scaling", None), optimizer_type)

        changes = []
        if isinstance(schedule, StepConfig):
            changes = list(step_changes(schedule, start, lr.base, largest, self._power))
        elif isinstance(schedule, ExplicitConfig):
            changes = explicit_changes(schedule)
        self._stages = Stages(start, lr.base, largest, changes)

    def epoch(self, number: int, history: History = ()) -> EpochPlan:
        """Epoch `number`, from 1, given the metrics of those before it. It may pass `epochs`."""
        size, rate = self._size_and_rate(number, history)
        sizes = self._cut(size)
        rates = rate * self._shape(number, sizes, history)
        if warmup := self._lr.warmup:
            done = number - 1 + np.cumsum(sizes) / sizes.sum()
            rates *= np.minimum(done, warmup) / warmup
        if noise := self._lr.noise:
            draws = Stream(self._seed).child("rate noise", number).normal(len(sizes))
            rates *= 1 + np.abs(draws) * noise
        adaptive = isinstance(self._minibatch.schedule, AdaptiveConfig)
        return EpochPlan(number, size, sizes, rates, measures_noise=adaptive)

    def preview(self) -> Iterator[EpochPlan]:
        """Every epoch, as far as it is known before training; see `unknown`."""
        return (self.epoch(number) for number in range(1, self.epochs + 1))

    @property
    def unknown(self) -> list[str]:
        """A sentence for each thing in `preview` that only training can settle."""
        notes = []
        if isinstance(self._minibatch.schedule, AdaptiveConfig):
            notes.append(
                "Batch size, rate and steps after epoch 1 are only known at run time: adaptive "
                f"may double the size after each epoch, up to {self._largest:,}. "
                "They are shown as if it never grows."
            )
        if isinstance(schedule := self._lr.schedule, PlateauConfig):
            replaced = isinstance(self._minibatch.schedule, ReplaceDecayConfig)
            notes.append(
                f"{'Batch size, rate and steps' if replaced else 'Rates'} after epoch "
                f"{schedule.patience + 1} are only known at run time: plateau follows the "
                "validation loss. They are shown as if it keeps improving."
            )
        return notes

    def _size_and_rate(self, number: int, history: History) -> tuple[int, float]:
        match self._minibatch.schedule:
            case AdaptiveConfig():
                size = growth.adaptive_size(history, number, self._start, self._largest)
                return size, self._lr.base * (size / self._start) ** self._power
            case ReplaceDecayConfig():
                number = min(number, self.epochs)
                midpoint = (number - 0.5) / self.epochs
                shape = float(self._annealing.shape(np.array([midpoint]), number, history)[0])
                if self._annealing.is_rising(midpoint):
                    return self._start, self._lr.base * shape
                size, share = growth.replace_decay(shape, self._start, self._largest)
                return size, self._lr.base * share
            case _:
                return self._stages.at(number)

    def _cut(self, size: int) -> Integers:
        """The sizes of an epoch's batches."""
        whole, rest = divmod(self.samples, size)
        if self._minibatch.drop_last or not rest:
            return np.full(whole, size, np.int64)
        last = [rest]
        if 4 * rest < size:
            # A step counts the same however few samples it has, so a few could undo an epoch.
            whole, last = whole - 1, [(size + rest + 1) // 2, (size + rest) // 2]
        return np.append(np.full(whole, size, np.int64), last)

    def _shape(self, number: int, sizes: Integers, history: History) -> Floats:
        if isinstance(self._minibatch.schedule, ReplaceDecayConfig):
            return np.ones(len(sizes))
        if number > self.epochs:
            last_sizes = self._cut(self._size_and_rate(self.epochs, history)[0])
            return np.full(len(sizes), self._shape(self.epochs, last_sizes, history)[-1])
        # One division of whole numbers, so a step that starts on a stair's edge compares equal.
        samples = int(sizes.sum())
        done = (number - 1) * samples + np.cumsum(sizes) - sizes
        return self._annealing.shape(done / (self.epochs * samples), number, history)
