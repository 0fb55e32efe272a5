"""Initial weights."""

import math

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.model import InitConfig, NormalInitConfig
from nirtrain.nn.layer import Slot
from nirtrain.random import Stream


def initial_value(slot: Slot, config: InitConfig, seed: int) -> NDArray[np.float32]:
    """In PyTorch's layout. A slot's draws depend on no other layer."""
    if slot.role != "weight":
        return np.full(slot.saved_shape, slot.start, np.float32)
    stream = Stream(seed).child("init", slot.name)
    count = math.prod(slot.saved_shape)
    fan_in, fan_out = slot.rows, count // slot.saved_shape[1]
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
    return draws.astype(np.float32).reshape(slot.saved_shape)
