"""The geometry of sliding windows, and the factors that make a convolution a matrix product."""

from typing import Any

from nirtrain.backends.cuda.product import Factor
from nirtrain.backends.cuda.tensors import Element, Node
from nirtrain.backends.llvm.values import Mask, Unsigned
from nirtrain.backends.window import Window


def matrix(node: Node, columns: int) -> Factor:
    """Return a tensor as a matrix of `columns` columns, in the order of its memory."""

    def locate(row: Unsigned, column: Unsigned) -> tuple[Any, None]:
        return row * columns + column, None

    return Factor(node.kept(), node.size // columns, columns, locate, columns)


def patches(x: Node, window: Window) -> Factor:
    """Return the im2col factor: a row for each place, and a column for each (tap, channel)."""
    samples, height, width, channels = x.shape
    is_pointwise = (window.size, window.stride, window.top, window.left) == (1, 1, 0, 0)
    if is_pointwise and window.reach == (height, width):
        return matrix(x, channels)

    def locate(row: Unsigned, column: Unsigned) -> tuple[Any, Mask]:
        pixel, exists = pixel_under_tap(window, x, row % window.places, column // channels)
        return x.index(Element(row // window.places, pixel, column % channels)), exists

    return Factor(x.kept(), samples * window.places, window.area * channels, locate, channels)


def returning_patches(dy: Node, window: Window, dx: Node) -> Factor:
    """Return `dy` with a row for each input pixel, and a column for each (tap, filter)."""
    samples = dy.shape[0]
    filters = dy.channels

    def locate(row: Unsigned, column: Unsigned) -> tuple[Any, Mask]:
        place, exists = place_of_window(window, dx, row % dx.pixels, column // filters)
        return dy.index(Element(row // dx.pixels, place, column % filters)), exists

    return Factor(dy.kept(), samples * dx.pixels, window.area * filters, locate, filters)


def by_input_channel(weight: Node, window: Window) -> Factor:
    """Return the weight with a row for each input channel, and a column for each (tap, filter)."""
    channels = weight.shape[0] // window.area
    filters = weight.channels

    def locate(row: Unsigned, column: Unsigned) -> tuple[Any, None]:
        return (column // filters * channels + row) * filters + column % filters, None

    return Factor(weight, channels, window.area * filters, locate, filters)


def pixel_under_tap(window: Window, x: Node, place: Any, tap: Any) -> tuple[Any, Mask]:
    """Return the pixel under a tap when the window is at `place`, and whether it exists."""
    _, height, width, _ = x.shape
    down = place // window.width * window.stride + tap // window.size * window.dilation - window.top
    right = place % window.width * window.stride + tap % window.size * window.dilation - window.left
    return down * width + right, (down < height) & (right < width)


def place_of_window(window: Window, x: Node, pixel: Any, tap: Any) -> tuple[Any, Mask]:
    """Return the place at which a tap covers `pixel`, and whether the window stops there."""
    down = pixel // x.shape[2] + window.top - tap // window.size * window.dilation
    right = pixel % x.shape[2] + window.left - tap % window.size * window.dilation
    row, column = down // window.stride, right // window.stride
    stops = (down % window.stride == 0) & (right % window.stride == 0)
    return row * window.width + column, stops & (row < window.height) & (column < window.width)
