"""The gradient noise scale (McCandlish et al. 2018): the batch size at which noise equals signal.

It is measured on a few large chunks at fixed weights, apart from the steps. Two parts of one small
batch say almost nothing about the true gradient's norm, even when every step is measured.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.training.trainer import Trainer

CHUNKS = 4
EPOCH_SHARE = 1 / 40
FEWEST_SAMPLES = 256


@dataclass(frozen=True)
class GradientMoments:
    """Unbiased estimates, so several can be summed before one is divided by the other."""

    signal: float = 0.0
    """The squared norm of the training set's mean gradient."""

    noise: float = 0.0
    """The variance of one sample's gradient, summed over the weights."""

    def __add__(self, other: "GradientMoments") -> "GradientMoments":
        return GradientMoments(self.signal + other.signal, self.noise + other.noise)

    def scale(self, samples: int) -> float | None:
        """At most `samples`, the size of the set. None if the gradients do not vary."""
        if not 0 < self.noise < np.inf:
            return None
        return float(f"{self.noise / max(self.signal, self.noise / samples):.4g}")


def measure(trainer: Trainer, samples: int, count: int, position: int = 0) -> GradientMoments:
    """From about `count` of the epoch's `samples`, starting at `position` in its order."""
    chunks = min(CHUNKS, count)
    if chunks < 2:
        return GradientMoments()
    small = count // chunks
    large = small * chunks
    total, small_squared = np.zeros((), trainer.model.backend.dtype), 0.0
    for start in range(position, position + large, small):
        gradient = trainer.flat_gradient(start, small)
        total = total + gradient
        small_squared += _squared_norm(gradient) / (small**2 * chunks)
    large_squared = _squared_norm(total) / large**2
    noise = (small_squared - large_squared) / (1 / small - 1 / large)
    # The samples are drawn without replacement: all of them together would have no noise left.
    return GradientMoments(large_squared - noise * (1 / large - 1 / samples), noise)


def epoch_noise_scale(trainer: Trainer, samples: int) -> float | None:
    """After an epoch's last step. Its first samples are those that the weights remember least."""
    count = min(max(round(samples * EPOCH_SHARE), FEWEST_SAMPLES), samples)
    return measure(trainer, samples, count).scale(samples)


def _squared_norm(vector: NDArray[Any]) -> float:
    return float(np.square(vector, dtype=np.float64).sum())
