"""Dropout (Srivastava et al. 2014). A mask follows the sample's position in the epoch."""

import zlib
from typing import Any

import numpy as np

from nirtrain.backends.base import Tensor
from nirtrain.config.model import DropoutConfig
from nirtrain.nn.layer import Backward, Layer, Pass, Place


def drop(x: Any, draw: Any, rate: Any, gain: Any) -> Any:
    return np.where(draw < rate, 0, x * gain)


class Dropout(Layer):
    def __init__(self, place: Place, config: DropoutConfig) -> None:
        super().__init__(place, f"dropout {config.rate:g}")
        self.rate = config.rate
        self.salt = zlib.crc32(place.name.encode())

    def forward(self, step: Pass, x: Tensor) -> tuple[Tensor, Backward]:
        if not step.training or not self.rate:
            return x, lambda dy: dy
        draw = step.ops.uniform(step.keys, self.salt, self.output)

        def masked(values: Tensor) -> Tensor:
            return step.ops.map(drop, values, draw, self.rate, 1 / (1 - self.rate))

        return masked(x), masked
