"""Initial weights."""

import math

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.model import InitConfig, NormalInitConfig
from nirtrain.graph.parameter import Parameter
from nirtrain.random import Stream


def initial_value(parameter: Parameter, config: InitConfig, seed: int) -> NDArray[np.float32]:
    """Return a parameter's first values, in PyTorch's layout. They depend on no other layer."""
    if parameter.role != "weight" and not parameter.spread:
        return np.full(parameter.saved_shape, parameter.start, np.float32)
    stream = Stream(seed).child("init", parameter.name)
    count = math.prod(parameter.saved_shape)
    if parameter.spread:
        draws = parameter.start + stream.normal(count) * parameter.spread
        return draws.astype(np.float32).reshape(parameter.saved_shape)
    fan_in = parameter.rows
    fan_out = count // parameter.saved_shape[1]
    if isinstance(config, NormalInitConfig):
        draws = stream.normal(count) * config.std
    else:
        variance = {
            "he": 2 / fan_in,  # He et al. 2015
            "xavier": 2 / (fan_in + fan_out),  # Glorot and Bengio 2010
            "lecun": 1 / fan_in,  # LeCun et al. 1998
            "pytorch": 1 / (3 * fan_in),
        }[config.type]
        draws = (2 * stream.uniform(count) - 1) * math.sqrt(3 * variance)
    return draws.astype(np.float32).reshape(parameter.saved_shape)
