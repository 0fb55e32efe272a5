"""Adam (Kingma and Ba 2015) and AdamW (Loshchilov and Hutter 2019)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.optimizer import AdamConfig, MuonConfig
from nirtrain.optim.base import Optimizer, flushed


def adam(
    total: Any,
    weight: Any,
    mean: Any,
    square: Any,
    scale: Any,
    decay: Any,
    square_gain: Any,
    coupled: Any,
    mean_gain: Any,
    step_size: Any,
    eps: Any,
    shrink_rate: Any,
) -> tuple[Any, Any, Any]:
    """Return the new weight and moments. `step_size` and `eps` include the bias corrections."""
    gradient = total * scale + coupled * decay * weight
    mean = flushed(mean + mean_gain * (gradient - mean))
    square = flushed(square + square_gain * (gradient * gradient - square))
    move = step_size * mean / (np.sqrt(square) + eps)
    return weight * (1 - shrink_rate * decay) - move, mean, square


class Adam(Optimizer):
    def __init__(self, config: AdamConfig | MuonConfig) -> None:
        self._config = config
        self.rule = adam
        self.state_names = ("mean", "square")
        self.settings = (1 - config.betas[1], float(config.type == "adam"))

    def per_step(
        self, rates: NDArray[np.float64], momenta: NDArray[np.float64], steps: NDArray[np.int64]
    ) -> list[Any]:
        first, second = self._config.betas
        if self._config.type == "muon":  # its momentum is that of the matrices
            momenta = np.full(len(rates), first)
        root = np.sqrt(1 - second**steps)
        step_sizes = rates * root / (1 - momenta**steps)
        shrink_rates = np.zeros_like(rates) if self._config.type == "adam" else rates
        return [1 - momenta, step_sizes, self._config.eps * root, shrink_rates]
