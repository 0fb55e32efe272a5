"""Element-wise layers."""

from collections.abc import Callable

from nirtrain.config.model import ActivationConfig
from nirtrain.graph.value import Value
from nirtrain.nn.layer import Layer

ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "relu": lambda x: x.relu(),
    "sigmoid": lambda x: x.sigmoid(),
    "tanh": lambda x: x.tanh(),
    "gelu": lambda x: x * x.normal_cdf(),  # Hendrycks and Gimpel 2016
    "silu": lambda x: x * x.sigmoid(),  # Elfwing et al. 2017
    "hardswish": lambda x: x * (x + 3).clip(0, 6) * (1 / 6),  # Howard et al. 2019
}


def activation(layer: Layer, config: ActivationConfig, x: Value) -> Value:
    return ACTIVATIONS[config.type](x)
