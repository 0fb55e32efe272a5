"""Pooling layers."""

from nirtrain.backends.window import Window
from nirtrain.config.model import PoolConfig
from nirtrain.graph.value import Value
from nirtrain.nn.layer import Layer


def pool(layer: Layer, config: PoolConfig, x: Value) -> Value:
    layer.require_images(config.type)
    size = config.size
    stride = config.stride or size
    padding = config.padding
    layer.description = f"{config.type} {size}"
    if stride != size:
        layer.description += f" stride {stride}"
    height, width = ((length + 2 * padding - size) // stride + 1 for length in x.shape[:2])
    if height < 1 or width < 1:
        raise layer.error(
            f"a {size}x{size} pool does not fit the {x.shape[0]}x{x.shape[1]} input; "
            "remove it, or pad the convolutions before it"
        )
    window = Window(size, stride, height, width, padding, padding)
    return x.pool(window, takes_max=config.type == "max_pool")
