"""Annealing shapes: the share of the rate that is left at each point of the run.

`progress` runs from 0 to 1. `linear`, `exp`, `tanh`, `dexp` and `jdexp` are cuda-convnet's.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from math import inf
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from nirtrain.config import lr
from nirtrain.config.formulas import RateFormula
from nirtrain.schedules import formulas

Floats = NDArray[np.float64]
History = Sequence[Mapping[str, Any]]

SPENT = 0.0099
"""A share of the rate that is too small to learn from: under a hundredth, however it rounds."""

ONE_CYCLE_START = 1 / 25
ONE_CYCLE_END = 1 / 250_000


def linear(progress: Floats, target_factor: float) -> Floats:
    """Fall in a straight line from 1 to 1 / target_factor."""
    return (1 - progress) + progress / target_factor


def exponential(progress: Floats, target_factor: float) -> Floats:
    """Fall geometrically from 1 to 1 / target_factor."""
    return target_factor**-progress


def s_curve(progress: Floats, target_factor: float) -> Floats:
    """Fall from 1 to 1 / target_factor, fastest half-way."""
    return (1 + 1 / target_factor) / (1 + target_factor ** (2 * progress - 1))


def stairs(progress: Floats, target_factor: float, steps: int, jumps: bool) -> Floats:
    """Fall geometrically in equal stairs, each of which includes its end.

    With `jumps`, a stair's second half goes half-way back up, except near the run's ends.
    """
    stair = np.ceil(progress * steps) - 1
    stair -= progress <= stair / steps  # the product may have been rounded up past an edge
    stair = np.maximum(stair, 0)
    if jumps:
        second_half = progress > (stair + 0.5) / steps
        stair -= 0.5 * (second_half & (stair > 0) & (progress > 0.2) & (progress < 0.9))
    return exponential(stair / (steps - 1), target_factor)


def cosine(progress: Floats, start: float, end: float) -> Floats:
    """Go from `start` to `end` along half a cosine."""
    left: Floats = np.cos(np.pi / 2 * progress) ** 2
    return end + (start - end) * left


def cycle(progress: Floats, peak: float, start: float, middle: float, end: float) -> Floats:
    """Reach `middle` at `peak`, and then `end`, along half cosines (Smith and Topin 2017)."""
    there = cosine(np.minimum(progress, peak) / peak, start, middle)
    back = cosine((progress - peak) / (1 - peak), middle, end)
    return np.where(progress < peak, there, back)


def hold_then_decay(progress: Floats, decay: float, target_factor: float) -> Floats:
    """Hold 1, and fall in a straight line over the last `decay` of the run (Hu et al. 2024)."""
    return linear(1 - np.minimum(1 - progress, decay) / decay, target_factor)


def dropped(epochs: Floats, schedule: lr.DropConfig) -> Floats:
    """Divide by the factor once for each drop that is due after so many epochs."""
    if schedule.every:
        # Rounding makes the third drop of `every: 0.1` due at 0.3, though 0.3 / 0.1 < 3.
        drops = np.floor(np.round(epochs / schedule.every, 9))
    else:
        drops = np.searchsorted(sorted(schedule.listed_epochs), epochs, "right")
    counts, places = np.unique(drops, return_inverse=True)
    shares = np.array([schedule.factor**-count for count in counts.tolist()])
    return shares[places]


SMOOTH_DECAYS = {"linear": linear, "exp": exponential, "tanh": s_curve}


class Plateaus:
    """Counts the times that `patience` validations passed without a better validation loss.

    It remembers how far it has read, so that a long run does not read its history every epoch.
    """

    def __init__(self, patience: int) -> None:
        self._patience = patience
        self._forget()

    def _forget(self) -> None:
        self._last_line: Mapping[str, Any] | None = None
        self._read = self._stale = self._count = 0
        self._best = inf

    def count(self, history: History, epochs: int) -> int:
        """Return the number of plateaus in the first `epochs` epochs."""
        lines = bisect_right(history, epochs, key=lambda line: line["epoch"])
        if self._read > lines or (self._read and history[self._read - 1] is not self._last_line):
            # This is another history than the one that was read.
            self._forget()
        for line in history[self._read : lines]:
            self._stale = 0 if line["val_loss"] < self._best else self._stale + 1
            self._best = min(self._best, line["val_loss"])
            if self._stale == self._patience:
                self._count += 1
                self._stale = 0
            self._last_line = line
        self._read = lines
        return self._count


class Annealing:
    """The shape that `lr.schedule` describes."""

    def __init__(self, schedule: lr.AnnealingConfig) -> None:
        self.schedule = schedule
        if isinstance(schedule, lr.PlateauConfig):
            self._plateaus = Plateaus(schedule.patience)

    @property
    def stretches(self) -> bool:
        """Whether a run that is made longer goes on as if it had always been that long."""
        if isinstance(self.schedule, lr.DropConfig):
            return self.schedule.every is not None
        if isinstance(self.schedule, RateFormula):
            return bool(formulas.survey(self.schedule)[-1] < SPENT)
        end = np.ones(1)
        return self.schedule.type == "wsd" or bool(self.shape(end, end)[0] < SPENT)

    def is_rising(self, progress: float) -> bool:
        return isinstance(self.schedule, lr.OneCycleConfig) and progress < self.schedule.peak

    def shape(
        self, progress: Floats, epochs: Floats, history: History = (), known_epochs: int = 0
    ) -> Floats:
        """Return the shape at some points of one epoch.

        Each point is given twice: as a share of the run, and as the epochs done before it.
        `plateau` follows the validation scores of the first `known_epochs` epochs.
        """
        schedule = self.schedule
        match schedule:
            case lr.ConstantConfig():
                return np.ones_like(progress)
            case lr.SmoothDecayConfig():
                return SMOOTH_DECAYS[schedule.type](progress, schedule.target_factor)
            case lr.StairsConfig():
                jumps = schedule.type == "jdexp"
                return stairs(progress, schedule.target_factor, schedule.steps, jumps)
            case lr.CosineConfig():
                return cosine(progress, 1, 1 / (schedule.target_factor or inf))
            case lr.OneCycleConfig():
                return cycle(progress, schedule.peak, ONE_CYCLE_START, 1, ONE_CYCLE_END)
            case lr.WsdConfig():
                return hold_then_decay(progress, schedule.decay, schedule.target_factor or inf)
            case lr.DropConfig():
                return dropped(epochs, schedule)
            case lr.PlateauConfig():
                drops = self._plateaus.count(history, known_epochs)
                return np.full_like(progress, schedule.factor**-drops)
            case RateFormula():
                return formulas.factors(schedule, progress)
            case _:
                assert_never(schedule)
