"""Sliding windows: where they meet an image, and the factors that make a convolution a product."""

from typing import Any

from nirtrain.backends.cuda.product import Factor
from nirtrain.backends.cuda.tensors import Element, Node
from nirtrain.backends.llvm.values import Mask, Unsigned
from nirtrain.backends.window import Window


def matrix(node: Node, columns: int) -> Factor:
    """A tensor as it lies in memory."""

    def locate(row: Unsigned, column: Unsigned) -> tuple[Any, None]:
        return row * columns + column, None

    return Factor(node.kept(), node.size // columns, columns, locate, columns)


def patches(x: Node, window: Window) -> Factor:
    """A row for each place of the window, and a column for each (tap, channel)."""
    samples, height, width, channels = x.shape
    if (window.size, window.stride, window.top, window.left) == (1, 1, 0, 0) and (
        window.reach == (height, width)
    ):
        return matrix(x, channels)

    def locate(row: Unsigned, column: Unsigned) -> tuple[Any, Mask]:
        pixel, exists = met(window, x, row % window.places, column // channels)
        return x.index(Element(row // window.places, pixel, column % channels)), exists

    return Factor(x.kept(), samples * window.places, window.area * channels, locate, channels)


def returning_patches(dy: Node, window: Window, dx: Node) -> Factor:
    """A row for each input pixel, and a column for each (tap, filter) that may have read it."""
    samples, filters = dy.shape[0], dy.channels

    def locate(row: Unsigned, column: Unsigned) -> tuple[Any, Mask]:
        place, exists = meeting(window, dx, row % dx.pixels, column // filters)
        return dy.index(Element(row // dx.pixels, place, column % filters)), exists

    return Factor(dy.kept(), samples * dx.pixels, window.area * filters, locate, filters)


def by_input_channel(weight: Node, window: Window) -> Factor:
    """A weight with a row for each input channel, and a column for each (tap, filter)."""
    channels, filters = weight.shape[0] // window.area, weight.channels

    def locate(row: Unsigned, column: Unsigned) -> tuple[Any, None]:
        return (column // filters * channels + row) * filters + column % filters, None

    return Factor(weight, channels, window.area * filters, locate, filters)


def met(window: Window, x: Node, place: Any, tap: Any) -> tuple[Any, Mask]:
    """The pixel that a tap meets when the window is at `place`, and whether it is in the image."""
    _, height, width, _ = x.shape
    down = place // window.width * window.stride + tap // window.size * window.dilation - window.top
    right = place % window.width * window.stride + tap % window.size * window.dilation - window.left
    return down * width + right, (down < height) & (right < width)


def meeting(window: Window, x: Node, pixel: Any, tap: Any) -> tuple[Any, Mask]:
    """The place at which a tap meets `pixel`, and whether the window stops there."""
    down = pixel // x.shape[2] + window.top - tap // window.size * window.dilation
    right = pixel % x.shape[2] + window.left - tap % window.size * window.dilation
    row, column = down // window.stride, right // window.stride
    stops = (down % window.stride == 0) & (right % window.stride == 0)
    return row * window.width + column, stops & (row < window.height) & (column < window.width)
