"""The gradient noise scale (McCandlish et al. 2018): the batch size at which noise equals signal.

It is measured on a few large chunks at fixed weights, apart from the steps. Two parts of one small
batch say almost nothing about the true gradient's norm, even when every step is measured. That
norm swings from step to step, so an epoch is measured at several points.
"""

import math
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean, variance
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.training.trainer import Trainer

CHUNKS = 4
POINTS = 8
MOST_SHARE_PER_POINT = 1 / 32
FEWEST_SAMPLES = 256
CLEAR_SIGNAL = 2
"""A signal counts if it is this many standard errors above 0."""


@dataclass(frozen=True)
class GradientMoments:
    """Unbiased estimates of signal and noise, so several can be summed before dividing."""

    signal: float = 0.0
    """The squared norm of the training set's mean gradient."""

    noise: float = 0.0
    """The variance of one sample's gradient, summed over the weights."""

    doubt: float = 0.0
    """The variance that `signal` would have if it were all noise."""

    def __add__(self, other: "GradientMoments") -> "GradientMoments":
        return GradientMoments(
            self.signal + other.signal, self.noise + other.noise, self.doubt + other.doubt
        )

    @property
    def scale(self) -> float | None:
        """The noise scale, or None if the signal is too faint or the gradients do not vary."""
        if not (0 < self.noise < math.inf and self.signal > CLEAR_SIGNAL * math.sqrt(self.doubt)):
            return None
        return float(f"{self.noise / self.signal:.4g}")


def measure(trainer: Trainer, samples: int, count: int, position: int = 0) -> GradientMoments:
    """Measure about `count` of the epoch's `samples`, starting at `position` in its order."""
    size = count // CHUNKS
    if not size:
        return GradientMoments()
    totals = [trainer.flat_gradient(position + chunk * size, size) for chunk in range(CHUNKS)]
    # The noise of two chunks is unrelated, so their product holds the signal alone.
    shared = [_dot(a, b) / size**2 for a, b in combinations(totals, 2)]
    squares = [_dot(total, total) / size**2 for total in totals]
    if not all(map(math.isfinite, shared + squares)):
        return GradientMoments()
    noise = size * (fmean(squares) - fmean(shared))
    # Chunks are drawn without replacement, so their noise has a small negative correlation.
    signal = fmean(shared) + noise / samples
    doubt = variance(shared) / len(shared) * (1 - size * CHUNKS / samples)
    return GradientMoments(signal, noise, doubt)


def points(steps: int) -> list[int]:
    """Return the numbers of an epoch's steps after which to measure."""
    return sorted({-(-steps * point // POINTS) for point in range(1, POINTS + 1)})


def measure_ahead(
    trainer: Trainer, samples: int, position: int, expected: float | None
) -> GradientMoments:
    """Measure on the samples that come next, which the weights remember least.

    A faint signal takes more samples: twice the `expected` scale. That is rounded to a power of
    two, so that few sizes of pass need recording.
    """
    most = round(samples * MOST_SHARE_PER_POINT)
    wanted = 2 ** round(math.log2(2 * expected)) if expected else most
    count = min(max(min(wanted, most), FEWEST_SAMPLES), samples)
    return measure(trainer, samples, count, position if position + count <= samples else 0)


def _dot(a: NDArray[Any], b: NDArray[Any]) -> float:
    """Return the dot product without BLAS, whose order of sums depends on the CPU."""
    with np.errstate(over="ignore", invalid="ignore"):
        return float((a * b).sum())
