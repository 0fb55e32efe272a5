"""The three short experiments behind `tune`. None of them writes anything."""

import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nirtrain.training import noise
from nirtrain.training.trainer import Trainer

LOWEST_RATE = 1e-6
HIGHEST_RATE = 10.0
RUNGS = 21
STEPS_PER_RUNG = 10
BLOWN_UP = 3
"""The range test ends when the loss is this many times its starting value."""

NOISE_POINTS = 8
STEPS_PER_POINT = 30
SAMPLES_PER_POINT = 1024

TIMED_SAMPLES = 512
TIMED_ROUNDS = 3

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Rung:
    """One point of a range test: the mean loss of a few steps whose rates centre on `rate`."""

    rate: float
    loss: float


class Walk:
    """A training that is driven step by step, and starts new epochs as it needs them."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer
        self.samples = len(trainer.samples)
        self._epoch = self._steps = 0
        self._position = self.samples

    def take(self, count: int) -> int:
        """Reserve the next `count` samples of the epoch, and return the position of the first."""
        if self._position + count > self.samples:
            self._epoch += 1
            self._position = 0
            self.trainer.begin_epoch(self._epoch)
        self._position += count
        return self._position - count

    def train(self, size: int, rates: Floats) -> float:
        """Take a step at each rate, and return the mean loss."""
        total = 0.0
        at_once = self.samples // size
        for start in range(0, len(rates), at_once):
            some = rates[start : start + at_once]
            outcome = self.trainer.train(self.take(size * len(some)), size, some, self._steps)
            self._steps += len(some)
            with np.errstate(invalid="ignore"):
                total += float(outcome.losses.sum(dtype=np.float64))
        return total / (size * len(rates))


def range_test(walk: Walk, size: int) -> list[Rung]:
    """Raise the rate geometrically, step by step, until the loss blows up (Smith 2017)."""
    ladder = np.geomspace(LOWEST_RATE, HIGHEST_RATE, RUNGS * STEPS_PER_RUNG, endpoint=False)
    rungs: list[Rung] = []
    for rates in ladder.reshape(RUNGS, STEPS_PER_RUNG):
        loss = walk.train(size, rates)
        # The first rungs have learnt nothing, so together they give the starting loss.
        if not loss < BLOWN_UP * max((rung.loss for rung in rungs[:3]), default=np.inf):
            break
        rungs.append(Rung(float(rates[STEPS_PER_RUNG // 2]), loss))
    return rungs


def early_noise_scale(walk: Walk, size: int, rate: float) -> float | None:
    """Return the gradient noise scale over a short run, after the first steep fall of its loss."""
    rates = np.full(STEPS_PER_POINT, rate)
    warmup = np.linspace(rate / len(rates), rate, len(rates))
    walk.train(size, np.concatenate([warmup, rates]))
    count = min(SAMPLES_PER_POINT, walk.samples)
    moments = noise.GradientMoments()
    for _ in range(NOISE_POINTS):
        if not np.isfinite(walk.train(size, rates)):
            return None
        moments += noise.measure(walk.trainer, walk.samples, count, walk.take(count))
    return min(moments.scale or walk.samples, walk.samples) if moments.noise > 0 else None


def speed(walk: Walk, size: int) -> float:
    """Return the samples per second in the best of a few rounds. The first includes compiling."""
    rates = np.zeros(max(TIMED_SAMPLES // size, 2))
    seconds = []
    for _ in range(TIMED_ROUNDS):
        started = time.perf_counter()
        walk.train(size, rates)
        seconds.append(time.perf_counter() - started)
    return size * len(rates) / min(seconds)
