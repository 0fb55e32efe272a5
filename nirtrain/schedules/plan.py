"""A run's schedules, joined: the batch size, the rate and the momentum of every step."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nirtrain.config.formulas import SizeFormula
from nirtrain.config.lr import WsdConfig
from nirtrain.config.minibatch import AdaptiveConfig, ExplicitConfig, ReplaceDecayConfig, StepConfig
from nirtrain.config.root import Config
from nirtrain.errors import SettingError
from nirtrain.random import Stream
from nirtrain.schedules import formulas, growth
from nirtrain.schedules.annealing import Annealing, Floats, History
from nirtrain.schedules.batches import cut
from nirtrain.schedules.momentum import momenta
from nirtrain.schedules.stages import (
    Integers,
    Stages,
    explicit_changes,
    scaling_power,
    step_changes,
    whole_size,
)
from nirtrain.schedules.steps import Line, Steps

MOST_BUDGET_EPOCHS = 100_000
WSD_WARMUP = 0.05
"""The share of the run that `wsd` warms up for, unless `lr.warmup` is set."""


class Past(NamedTuple):
    """What training has shown so far."""

    history: History = ()
    epochs: Sequence[growth.Epoch] = ()


BEFORE_TRAINING = Past()


class Plan:
    """A step's rate is the minibatch schedule's rate x the annealing shape x warm-up x noise."""

    def __init__(self, config: Config, samples: int, steps: int | None = None) -> None:
        """Pass `steps` if the run was extended to a larger budget than the config's."""
        self.config = config
        self.budget = steps or config.steps or 0
        self.samples = samples
        minibatch = config.minibatch
        schedule = minibatch.schedule
        self._annealing = Annealing(config.lr.schedule)
        self.stretches = self._annealing.stretches
        self._span = self.budget if self.stretches else config.steps or 0
        """The steps that annealing takes."""
        self._stretched = 0
        """The epochs that annealing takes in an extended run, or 0 if it is not stretched."""
        self._replaces_decay = isinstance(schedule, ReplaceDecayConfig)
        self._start = start = min(minibatch.size, samples)
        grows = isinstance(schedule, ReplaceDecayConfig | AdaptiveConfig)
        default_largest = growth.default_largest(start, samples) if grows else samples
        self.largest = largest = min(minibatch.max or default_largest, samples)
        self.power = scaling_power(getattr(schedule, "lr_scaling", None), config.optimizer.type)

        self.changes = []
        if isinstance(schedule, StepConfig):
            self.changes = list(step_changes(schedule, start, config.lr.base, largest, self.power))
        elif isinstance(schedule, ExplicitConfig):
            self.changes = explicit_changes(schedule)
        elif isinstance(schedule, SizeFormula):
            formulas.survey(schedule)
        self._stages = Stages(start, config.lr.base, largest, samples, self.changes)
        self.changes_within_epochs = any(moment % samples for moment in self._stages.moments)
        self.resizes = self.changes_within_epochs or bool(
            config.validate_every and schedule.type != "constant"
        )
        """Whether the batch size can change between two lines of metrics."""
        self.end = self._spend(self.budget) if self.budget else (config.epochs or 0) * samples
        """The moment, in samples, at which the run ends; see `epochs`."""

    def extend(self, epochs: int) -> None:
        """Extend the run to so many epochs. Annealing holds its last rate, unless it stretches."""
        self._stretched = epochs if self.stretches and epochs > self.epochs else 0

    @property
    def epochs(self) -> int:
        """The number of epochs. Under a budget of steps, `adaptive` or `plateau` may add more."""
        return -(-self.end // self.samples)

    def reaches(self, after_epoch: float) -> bool:
        """Return whether any step comes after that many epochs."""
        return round(after_epoch * self.samples) < self.end

    def _spend(self, budget: int) -> int:
        """Return how many samples a budget of steps trains on."""
        most_per_epoch = self.samples // min(self._stages.sizes) + len(self.changes) + 2
        if budget <= MOST_BUDGET_EPOCHS * most_per_epoch:
            done = 0
            for number in range(1, MOST_BUDGET_EPOCHS + 1):
                sizes = self._batches(number, BEFORE_TRAINING, done)[1]
                if done + len(sizes) >= budget:
                    return (number - 1) * self.samples + int(sizes[: budget - done].sum())
                done += len(sizes)
        raise SettingError(
            ("steps",), f"would take over {MOST_BUDGET_EPOCHS:,} epochs; lower it, or use `epochs`"
        )

    def epoch(self, number: int, past: Past = BEFORE_TRAINING, steps_before: int = 0) -> Steps:
        """Return the steps of an epoch. `number` counts from 1, and may be beyond `epochs`."""
        lr = self.config.lr
        optimizer = self.config.optimizer
        budget = self.budget
        size, sizes, rate = self._batches(number, past, steps_before)
        total = int(sizes.sum())
        if steps_before < budget:
            sizes = sizes[: budget - steps_before]
        ends = np.cumsum(sizes)
        moments = (number - 1) * self.samples + ends - sizes
        rates = self._stages.rates(moments) if rate is None else np.full(len(sizes), rate)
        progress, epochs = self._clock(number, ends - sizes, total, steps_before, past)
        if not self._replaces_decay:
            rates *= self._annealing.shape(progress, epochs, past.history, number)
        if lr.warmup:
            rates *= np.minimum(number - 1 + ends / total, lr.warmup) / lr.warmup
        elif isinstance(lr.schedule, WsdConfig):
            done = steps_before + 1 + np.arange(len(sizes)) if budget else number - 1 + ends / total
            rates *= np.minimum(done / (WSD_WARMUP * (self.config.steps or self.epochs)), 1)
        if lr.noise:
            draws = Stream(self.config.seed).child("rate noise", number).normal(len(sizes))
            rates *= 1 + np.abs(draws) * lr.noise
        moving = optimizer.momentum_schedule
        return Steps(
            number,
            steps_before,
            sizes,
            self._stages.full_sizes(moments) if rate is None else np.full(len(sizes), size),
            rates,
            momenta(progress, optimizer.first_momentum, moving) if moving else None,
            self.resizes,
        )

    def preview(self) -> Iterator[Line]:
        """Yield the planned figures of every line of metrics, as known before training."""
        every = self.config.validate_every
        steps = 0
        line = None
        for number in range(1, self.epochs + 1):
            for part in self.epoch(number, steps_before=steps).parts(steps, every):
                steps = part.end
                line = part.line(line)
                if not every or not steps % every:
                    yield line
                    line = None
        if line:
            yield line

    def _batches(
        self, number: int, past: Past, steps_before: int
    ) -> tuple[int, Integers, float | None]:
        """Return an epoch's first batch size, the sizes of all its batches, and its rate.

        The rate is None if the stages give it.
        """
        base = self.config.lr.base
        stages = self._stages.within(number)
        rate = None
        schedule = self.config.minibatch.schedule
        if isinstance(schedule, AdaptiveConfig | SizeFormula):
            if isinstance(schedule, SizeFormula):
                size = self._size_by_formula(schedule, number, steps_before)
            else:
                size = growth.adaptive_size(past.epochs, number, self._start, self.largest)
            stages = [(0, size)]
            rate = base * (size / self._start) ** self.power
        elif self._replaces_decay:
            size, share = self._in_place_of_decay(number, past.history, steps_before)
            # An epoch keeps the size that it began with, even if the run was extended since.
            begun = past.epochs[number - 1].batch_size if number <= len(past.epochs) else None
            kept_size = begun or size
            stages = [(0, kept_size)]
            rate = base * share * (kept_size / size)
        return stages[0][1], cut(self.samples, stages, self.config.minibatch.drop_last), rate

    def _size_by_formula(self, schedule: SizeFormula, number: int, steps_before: int) -> int:
        """Return the size for the start of an epoch. An extended run keeps the last size."""
        done = steps_before if self.config.steps else number - 1
        length = self.config.steps or self.config.epochs or 1
        progress = min(done, length - 1) / length
        [factor] = formulas.factors(schedule, np.array([progress]))
        return whole_size(self._start * float(factor), self.largest)

    def _in_place_of_decay(
        self, number: int, history: History, steps_before: int
    ) -> tuple[int, float]:
        """Return the batch size and the share of the rate, from the shape at mid-epoch."""

        def at(progress: float) -> tuple[int, float]:
            middle = np.array([number - 0.5])
            shapes = self._annealing.shape(np.array([progress]), middle, history, number - 1)
            shape = float(shapes[0])
            if self._annealing.is_rising(progress):
                return self._start, shape
            return growth.replace_decay(shape, self._start, self.largest)

        budget = self._span
        if steps_before < budget:
            # The epoch's steps depend on its size, so estimate them from the size at its start.
            steps = min(self.samples / at(steps_before / budget)[0], budget - steps_before)
            return at((steps_before + steps / 2) / budget)
        if budget and not self._stretched:
            return at(1 - 1 / budget)
        epochs = self._stretched or self.epochs
        return at((min(number, epochs) - 0.5) / epochs)

    def _clock(
        self, number: int, starts: Integers, total: int, steps_before: int, past: Past
    ) -> tuple[Floats, Floats]:
        """Return the share of the run, and the epochs, that are done before each step.

        Both stop rising at the end of the run.
        """
        done = (number - 1) * total + starts
        budget = self._span
        if budget and (steps_before < budget or not self._stretched):
            steps = np.minimum(steps_before + np.arange(len(starts)), budget - 1)
            return steps / budget, done / total
        epochs = self._stretched or self.epochs
        if number > epochs:
            last = self._batches(epochs, past, steps_before)[1]
            total = int(last.sum())
            done = np.full(len(starts), epochs * total - last[-1])
        # One division of whole numbers, so a step that starts on a stair's edge compares equal.
        return done / (epochs * total), done / total
