"""Element-wise layers. Each formula lets a NaN through, so that a divergence reaches the loss."""

from typing import Any

import numpy as np

from nirtrain.backends.base import Formula, Tensor
from nirtrain.backends.special import exp, normal_cdf, normal_density, polynomial
from nirtrain.config.model import ActivationConfig, LeakyReluConfig
from nirtrain.nn.layer import Backward, Layer, Pass, Place


def relu(x: Any) -> Any:
    return np.where(x < 0, 0, x)


def relu_gradient(dy: Any, y: Any) -> Any:
    return np.where(y > 0, dy, 0)


def leaky_relu(x: Any, slope: Any) -> Any:
    return np.where(x < 0, slope * x, x)


def leaky_relu_gradient(dy: Any, y: Any, slope: Any) -> Any:
    return np.where(y > 0, dy, slope * dy)


def sigmoid(x: Any) -> Any:
    return 1 / (1 + exp(-x))


def sigmoid_gradient(dy: Any, y: Any) -> Any:
    return dy * y * (1 - y)


def tanh(x: Any) -> Any:
    # Near zero the usual form cancels its own digits, and the Taylor series takes over.
    series = x * polynomial(x * x, 62 / 2835, -17 / 315, 2 / 15, -1 / 3, 1)
    return np.where(np.abs(x) < 0.1, series, 1 - 2 / (1 + exp(2 * x)))


def tanh_gradient(dy: Any, y: Any) -> Any:
    return dy * (1 - y * y)


def gelu(x: Any) -> Any:
    return x * normal_cdf(x)


def gelu_gradient(dy: Any, x: Any) -> Any:
    return dy * (normal_cdf(x) + x * normal_density(x))


FORMULAS: dict[str, tuple[Formula, Formula]] = {
    "relu": (relu, relu_gradient),
    "leaky_relu": (leaky_relu, leaky_relu_gradient),
    "sigmoid": (sigmoid, sigmoid_gradient),
    "tanh": (tanh, tanh_gradient),
    "gelu": (gelu, gelu_gradient),
}


class Activation(Layer):
    def __init__(self, place: Place, config: ActivationConfig | LeakyReluConfig) -> None:
        super().__init__(place, config.type)
        self.type = config.type
        self.settings = (config.slope,) if isinstance(config, LeakyReluConfig) else ()

    @property
    def never_falls(self) -> bool:
        """If so, its output tells its slope, and it gives the same before or after a max-pool."""
        return self.type != "gelu"

    def forward(self, step: Pass, x: Tensor) -> tuple[Tensor, Backward]:
        formula, gradient = FORMULAS[self.type]
        y = step.ops.map(formula, x, *self.settings)
        kept = y if self.never_falls else x
        return y, lambda dy: step.ops.map(gradient, dy, kept, *self.settings)
