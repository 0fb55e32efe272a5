"""What every optimizer has."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Formula


class Optimizer(ABC):
    rule: Formula
    """(summed gradient, weight, *state, scale, decay, *settings, *per step) to (weight, *state),
    where `scale` turns the summed gradient into the clipped mean."""

    state_names: tuple[str, ...]
    settings: tuple[float, ...]

    @abstractmethod
    def per_step(
        self, rates: NDArray[np.float64], momenta: NDArray[np.float64], steps: NDArray[np.int64]
    ) -> list[Any]:
        """The rule's last arguments, as arrays over the given steps, which count from 1."""


def flushed(x: Any) -> Any:
    """State that decays for long enough becomes denormal, and that is slow on many CPUs."""
    return np.where(np.abs(x) < 1e-35, 0, x)


def clipped_share(squared_norm: Any, share: Any, limit: Any) -> Any:
    """`share` of a summed gradient is its mean; less, if the mean's norm is above `limit`."""
    factor = limit / (np.sqrt(squared_norm) * share + 1e-6)
    return share * np.where(factor > 1, 1, factor)
