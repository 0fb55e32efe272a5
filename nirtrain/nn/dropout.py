"""Dropout (Srivastava et al. 2014). A mask follows the sample's position in the epoch."""

import zlib

from nirtrain.config.model import DropoutConfig
from nirtrain.graph.ops import Uniform
from nirtrain.graph.value import Value, where
from nirtrain.nn.layer import Layer


def dropout(layer: Layer, config: DropoutConfig, x: Value) -> Value:
    layer.description = f"dropout {config.rate:g}"
    if not layer.trace.training or not config.rate:
        return x
    draw = Value(Uniform("keys", zlib.crc32(layer.name.encode())), shape=x.shape)
    return where(draw < config.rate, 0, x) * (1 / (1 - config.rate))
