"""Convolution and dense layers."""

import math
from dataclasses import replace

from nirtrain.backends.base import Tensor
from nirtrain.backends.window import POINT, Shape, Window
from nirtrain.config.model import ConvConfig
from nirtrain.nn.layer import Backward, Layer, Pass, Place, Slot


class Linear(Layer):
    """A weight and perhaps a bias, applied at each place of a window over `view` of the input."""

    def __init__(
        self, place: Place, description: str, weight: Slot, bias: bool, window: Window, view: Shape
    ) -> None:
        super().__init__(place, description)
        self.weight = weight
        self.bias = Slot(f"{place.name}.bias", (weight.columns,), "offset") if bias else None
        self.slots = [self.weight, self.bias] if self.bias else [self.weight]
        self.window = window
        self.view = view
        self.stride = window.stride
        self.output = (window.height, window.width, weight.columns)

    def skip_unread(self, reader: Window) -> None:
        """Leave out the last rows and columns, which the pool that follows never looks at."""
        height, width = reader.reach
        self.window = replace(self.window, height=height, width=width)

    def forward(self, step: Pass, x: Tensor) -> tuple[Tensor, Backward]:
        ops, weight = step.ops, step.values[self.weight.name]
        shape = x.shape[1:]
        x = ops.reshape(x, self.view)

        def backward(dy: Tensor) -> Tensor:
            if self.bias:
                ops.column_sums(dy, step.gradients[self.bias.name])
            gradient, of_input = step.gradients[self.weight.name], self.place.follows_learning
            dx = ops.conv_gradients(x, dy, weight, self.window, gradient, of_input)
            return ops.reshape(dx, shape) if of_input else None

        bias = step.values[self.bias.name] if self.bias else None
        return ops.conv(x, weight, bias, self.window), backward


def dense(place: Place, units: int, bias: bool) -> Linear:
    features = math.prod(place.input)
    weight = Slot(f"{place.name}.weight", (units, features), "weight", patch=place.input)
    return Linear(place, f"dense {units}", weight, bias, POINT, (1, 1, features))


def conv(place: Place, config: ConvConfig) -> Linear:
    size, stride = config.kernel, config.stride
    (height, top), (width, left) = (_axis(length, config) for length in place.input[:2])
    if height < 1 or width < 1:
        raise place.error(
            f"a {size}x{size} kernel does not fit the {place.input[0]}x{place.input[1]} input; "
            "add padding or remove a pool"
        )
    description = f"conv {config.filters} {size}x{size}" + f" stride {stride}" * (stride > 1)
    window = Window(size, stride, height, width, top, left)
    return convolution(place, description, config.filters, config.bias, window)


def convolution(place: Place, description: str, filters: int, bias: bool, window: Window) -> Linear:
    size, channels = window.size, place.input[2]
    shape = (filters, channels, size, size)
    weight = Slot(f"{place.name}.weight", shape, "weight", patch=(size, size, channels))
    return Linear(place, description, weight, bias, window, place.input)


def _axis(length: int, config: ConvConfig) -> tuple[int, int]:
    """The number of outputs along one axis, and the padding before the first."""
    if config.padding == "same":
        outputs = -(-length // config.stride)
        return outputs, max((outputs - 1) * config.stride + config.kernel - length, 0) // 2
    return (length + 2 * config.padding - config.kernel) // config.stride + 1, config.padding
