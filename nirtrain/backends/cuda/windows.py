"""Sliding windows: the factors that make a convolution a product, and pooling."""

from typing import Any

import numpy as np

from nirtrain.backends.cuda.product import Factor
from nirtrain.backends.cuda.reduction import FIRST_LARGEST, sums
from nirtrain.backends.cuda.tape import Body, Emit
from nirtrain.backends.cuda.tensors import Element, Kernel, Node
from nirtrain.backends.cuda.values import Int, Truth
from nirtrain.backends.special import as_float
from nirtrain.backends.window import Shape, Window


def matrix(node: Node, columns: int) -> Factor:
    """A tensor as it lies in memory."""

    def locate(row: Int, column: Int) -> tuple[Any, None]:
        return row * columns + column, None

    return Factor(node.kept(), node.size // columns, columns, locate, columns)


def patches(x: Node, window: Window) -> Factor:
    """A row for each place of the window, and a column for each (tap, channel)."""
    samples, height, width, channels = x.shape
    if (window.size, window.stride, window.top, window.left) == (1, 1, 0, 0) and (
        window.reach == (height, width)
    ):
        return matrix(x, channels)

    def locate(row: Int, column: Int) -> tuple[Any, Truth]:
        down, right = _met(window, row % window.places, column // channels)
        at = Element(row // window.places, down * width + right, column % channels)
        return x.index(at), (down < height) & (right < width)

    return Factor(x.kept(), samples * window.places, window.area * channels, locate, channels)


def returning_patches(dy: Node, window: Window, shape: Shape) -> Factor:
    """A row for each input pixel, and a column for each (tap, filter) that may have read it."""
    samples, filters = dy.shape[0], dy.channels
    pixels, width = shape[0] * shape[1], shape[1]

    def locate(row: Int, column: Int) -> tuple[Any, Truth]:
        pixel, tap = row % pixels, column // filters
        down = pixel // width + window.top - tap // window.size
        right = pixel % width + window.left - tap % window.size
        place, exists = _place(window, down, right)
        return dy.index(Element(row // pixels, place, column % filters)), exists

    return Factor(dy.kept(), samples * pixels, window.area * filters, locate, filters)


def by_input_channel(weight: Node, window: Window) -> Factor:
    """A weight with a row for each input channel, and a column for each (tap, filter)."""
    channels, filters = weight.shape[0] // window.area, weight.channels

    def locate(row: Int, column: Int) -> tuple[Any, None]:
        return (column // filters * channels + row) * filters + column % filters, None

    return Factor(weight, channels, window.area * filters, locate, filters)


def _met(window: Window, place: Any, tap: Any) -> tuple[Any, Any]:
    """The input's row and column that a tap meets when the window is at `place`."""
    down = place // window.width * window.stride + tap // window.size - window.top
    right = place % window.width * window.stride + tap % window.size - window.left
    return down, right


def _place(window: Window, down: Any, right: Any) -> tuple[Any, Truth]:
    """The place at which the window's corner is `down` and `right`, and whether it stops there."""
    row, column = down // window.stride, right // window.stride
    stops = (down % window.stride == 0) & (right % window.stride == 0)
    return row * window.width + column, stops & (row < window.height) & (column < window.width)


def pool(x: Node, y: Node, window: Window, takes_max: bool) -> Body:
    """Emits the choice and the maximum, or the mean."""
    fold = FIRST_LARGEST if takes_max else sums(1)

    def body(code: Kernel, emit: Emit) -> None:
        for index in code.each(y.size):
            at, totals = y.element(index), code.variables(fold.start)
            for tap in code.loop(0, window.area, unroll=min(window.area, 9)):
                down, right = _met(window, at.pixel, tap)
                value = code.value(x, at._replace(pixel=down * x.shape[2] + right))
                term = [as_float(tap), value] if takes_max else [value]
                totals.set(fold.combine(totals.get(), term))
            emit(index, totals.get() if takes_max else [totals.get()[0] / window.area])

    return body


def unpool(dy: Node, choice: Node | None, dx: Node, window: Window) -> Body:
    """Each input gathers from the windows that cover it, so that no two threads write one place."""
    covering = -(-window.size // window.stride)

    def body(code: Kernel, emit: Emit) -> None:
        for index in code.each(dx.size):
            at, total = dx.element(index), code.variables([0.0])
            down, right = at.pixel // dx.shape[2], at.pixel % dx.shape[2]
            for turn in code.loop(0, covering**2, unroll=min(covering**2, 4)):
                row = down % window.stride + turn // covering * window.stride
                column = right % window.stride + turn % covering * window.stride
                place, exists = _place(window, down - row, right - column)
                with code.when(exists & (row < window.size) & (column < window.size)):
                    source = at._replace(pixel=place)
                    share = code.value(dy, source)
                    if choice is None:
                        share = share / window.area
                    else:
                        tap = as_float(row * window.size + column)
                        share = np.where(code.value(choice, source) == tap, share, 0)
                    total.set([total.get()[0] + share])
            emit(index, total.get())

    return body
