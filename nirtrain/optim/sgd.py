"""Stochastic gradient descent, with momentum in the classic form or in PyTorch's."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.optimizer import SgdConfig
from nirtrain.optim.base import Optimizer, flushed


def plain(total: Any, weight: Any, scale: Any, decay: Any, rate: Any) -> tuple[Any]:
    return (weight - rate * (total * scale + decay * weight),)


def with_momentum(
    total: Any,
    weight: Any,
    velocity: Any,
    scale: Any,
    decay: Any,
    nesterov: Any,
    momentum: Any,
    inner_rate: Any,
    outer_rate: Any,
) -> tuple[Any, Any]:
    """Return the new weight and velocity.

    The classic form has the rate inside the velocity, and PyTorch's has it outside.
    """
    push = inner_rate * (total * scale + decay * weight)
    velocity = flushed(momentum * velocity - push)
    move = np.where(nesterov > 0, momentum * velocity - push, velocity)
    return weight + outer_rate * move, velocity


class Sgd(Optimizer):
    def __init__(self, config: SgdConfig) -> None:
        self._config = config
        self.rule = with_momentum if config.has_momentum else plain
        self.state_names = ("velocity",) if config.has_momentum else ()
        self.settings = (float(config.nesterov),) if config.has_momentum else ()

    def per_step(
        self, rates: NDArray[np.float64], momenta: NDArray[np.float64], steps: NDArray[np.int64]
    ) -> list[Any]:
        if not self._config.has_momentum:
            return [rates]
        ones = np.ones_like(rates)
        return [momenta, rates, ones] if self._config.form == "classic" else [momenta, ones, rates]
