"""The base class of the optimizers, and the formulas that they share."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Formula


class Optimizer(ABC):
    rule: Formula
    """The update of one weight, as an element-wise formula.

    It takes (summed gradient, weight, *state, scale, decay, *settings, *per step), and returns
    (weight, *state). `scale` turns the summed gradient into the clipped mean.
    """

    state_names: tuple[str, ...]
    settings: tuple[float, ...]

    @abstractmethod
    def per_step(
        self, rates: NDArray[np.float64], momenta: NDArray[np.float64], steps: NDArray[np.int64]
    ) -> list[Any]:
        """Return the rule's last arguments, as arrays over the steps. Steps count from 1."""


def flushed(x: Any) -> Any:
    """Set tiny numbers to 0. Decaying state would become denormal, which is slow on many CPUs."""
    return np.where(np.abs(x) < 1e-35, 0, x)


def clipped_share(squared_norm: Any, share: Any, limit: Any) -> Any:
    """Return the factor that turns a summed gradient into its mean, clipped to a norm of `limit`.

    `share` is the factor without clipping.
    """
    factor = limit / (np.sqrt(squared_norm) * share + 1e-6)
    return share * np.where(factor > 1, 1, factor)
