"""Pools, grouped convolutions and batched products, with a thread for each output and no tiles.

For a gradient, each input gathers from the windows over it, so that no two threads write one place.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from nirtrain.backends.cuda.reduction import reduce
from nirtrain.backends.cuda.tape import Emit, Tape
from nirtrain.backends.cuda.tensors import Element, Kernel, Node
from nirtrain.backends.cuda.windows import pixel_under_tap, place_of_window
from nirtrain.backends.llvm.functions import SUM, Fold
from nirtrain.backends.llvm.values import Unsigned
from nirtrain.backends.special import as_float
from nirtrain.backends.window import Window

Terms = Callable[[Kernel, Element], Iterator[list[Any]]]
"""A function that emits the loops for one output, and yields each term inside them."""


def _fold(tape: Tape, outputs: Sequence[Node], terms: Terms, fold: Fold = SUM) -> None:
    def body(code: Kernel, emit: Emit) -> None:
        for index in code.each(outputs[0].size):
            totals = code.variables(fold.start)
            for term in terms(code, outputs[0].element(index)):
                totals.set(fold.combine(totals.get(), term))
            emit(index, totals.get())

    tape.step("window", body, *outputs)


def _under(code: Kernel, window: Window, x: Node, at: Element) -> Iterator[tuple[Any, Element]]:
    """Yield each tap that is inside `x` when the window is `at` a place, and its element of `x`."""
    for tap in code.range(0, window.area, unroll=min(window.area, 9)):
        pixel, exists = pixel_under_tap(window, x, at.pixel, tap)
        with code.when(exists):
            yield tap, at._replace(pixel=pixel)


def _over(code: Kernel, window: Window, x: Node, at: Element) -> Iterator[tuple[Any, Element]]:
    """Yield each tap that ever covers the pixel `at` of `x`, and the window's place for it."""
    step = window.stride if window.dilation == 1 else 1
    covering = -(-window.size // step)
    for turn in code.range(0, covering**2, unroll=min(covering**2, 4)):
        row = (at.pixel // x.shape[2] + window.top) % step + turn // covering * step
        column = (at.pixel % x.shape[2] + window.left) % step + turn % covering * step
        tap = row * window.size + column
        place, exists = place_of_window(window, x, at.pixel, tap)
        with code.when(exists & (row < window.size) & (column < window.size)):
            yield tap, at._replace(pixel=place)


def pool(tape: Tape, x: Node, window: Window, fold: Fold) -> list[Node]:
    def terms(code: Kernel, at: Element) -> Iterator[list[Any]]:
        for tap, source in _under(code, window, x, at):
            yield fold.term(as_float(tap), code.value(x, source))

    outputs = [Node((x.shape[0], window.height, window.width, x.channels)) for _ in fold.start]
    _fold(tape, outputs, terms, fold)
    return outputs


def unpool(tape: Tape, dy: Node, choice: Node | None, window: Window, dx: Node) -> None:
    def terms(code: Kernel, at: Element) -> Iterator[list[Any]]:
        for tap, source in _over(code, window, dx, at):
            share = code.value(dy, source)
            if choice is None:
                yield [share / window.area]
            else:
                yield [np.where(code.value(choice, source) == as_float(tap), share, 0)]

    dy.kept()  # several threads read each element
    _fold(tape, [dx], terms)


def convolve(
    tape: Tape, source: Node, weight: Node, window: Window, out: Node, backwards: bool = False
) -> None:
    """Convolve the input or, if `backwards`, turn the output's gradient into the input's."""
    members = source.channels // window.groups
    channels = weight.shape[0] // window.area

    def terms(code: Kernel, at: Element) -> Iterator[list[Any]]:
        first = at.channel // (out.channels // window.groups) * members
        taps = _over(code, window, out, at) if backwards else _under(code, window, source, at)
        for tap, place in taps:
            for member in code.range(first, first + members):
                channel, column = (at.channel, member) if backwards else (member, at.channel)
                factor = code.value(weight, Element(tap * channels + channel % channels, 0, column))
                yield [factor * code.value(source, place._replace(channel=member))]

    source.kept()
    _fold(tape, [out], terms)


def weight_gradient(tape: Tape, x: Node, dy: Node, window: Window, gradient: Node) -> None:
    channels = x.channels // window.groups
    filters = dy.channels // window.groups

    def term(code: Kernel, output: Unsigned, turn: Unsigned) -> list[Any]:
        row, column = output // dy.channels, output % dy.channels
        at = Element(turn // dy.pixels, turn % dy.pixels, column)
        product = code.variables([0.0])
        pixel, exists = pixel_under_tap(window, x, at.pixel, row // channels)
        with code.when(exists):
            read = Element(at.sample, pixel, column // filters * channels + row % channels)
            product.set([code.value(x, read) * code.value(dy, at)])
        return product.get()

    x.kept()
    dy.kept()
    reduce(tape, [gradient], dy.size // dy.channels, term)


def swap(tape: Tape, x: Node, axis: int) -> Node:
    samples, height, width, channels = x.shape
    y = Node((samples, height, channels, width) if axis else (samples, width, height, channels))

    def terms(code: Kernel, at: Element) -> Iterator[list[Any]]:
        row, column = at.pixel // y.shape[2], at.pixel % y.shape[2]
        read = (row * width + at.channel, column) if axis else (column * width + row, at.channel)
        yield [code.value(x, Element(at.sample, *read))]

    _fold(tape, [y], terms)
    return y


def matmul(tape: Tape, a: Node, b: Node) -> Node:
    y = Node((*a.shape[:3], b.channels))

    def terms(code: Kernel, at: Element) -> Iterator[list[Any]]:
        first = at.pixel // a.shape[2] * a.channels
        for k in code.range(0, a.channels):
            left = at._replace(channel=k)
            right = at._replace(pixel=first + k)
            yield [code.value(a, left) * code.value(b, right)]

    a.kept()
    b.kept()
    _fold(tape, [y], terms)
    return y
