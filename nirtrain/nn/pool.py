"""Pooling layers."""

from typing import Any

from nirtrain.backends.base import Tensor
from nirtrain.backends.special import identity
from nirtrain.backends.window import Window
from nirtrain.config.model import PoolConfig
from nirtrain.nn.layer import Backward, Layer, Pass, Place


class Pool(Layer):
    def __init__(self, place: Place, config: PoolConfig) -> None:
        size, stride = config.size, config.stride or config.size
        super().__init__(place, f"{config.type} {size}" + f" stride {stride}" * (stride != size))
        height, width, channels = place.input
        if size > min(height, width):
            raise place.error(
                f"a {size}x{size} pool does not fit the {height}x{width} input; "
                "remove it, or pad the convolutions before it"
            )
        self.takes_max = config.type == "max_pool"
        self.stride = stride
        self.output = ((height - size) // stride + 1, (width - size) // stride + 1, channels)
        self.window = Window(size, stride, *self.output[:2])

    def forward(self, step: Pass, x: Tensor) -> tuple[Tensor, Backward]:
        ops, window = step.ops, self.window
        y, choice = ops.max_pool(x, window) if self.takes_max else (ops.avg_pool(x, window), None)
        return y, lambda dy: ops.pool_gradient(dy, choice, window, x.shape[1:])


def scaled(x: Any, factor: Any) -> Any:
    return x * factor


class GlobalAvgPool(Layer):
    def __init__(self, place: Place) -> None:
        super().__init__(place, "global_avg_pool")
        self.output = (1, 1, place.input[2])

    def forward(self, step: Pass, x: Tensor) -> tuple[Tensor, Backward]:
        shape = self.place.input
        share = 1 / (shape[0] * shape[1])
        y = step.ops.mean_pixels(identity, x)
        return y, lambda dy: step.ops.map(scaled, dy, share, shape=shape)
