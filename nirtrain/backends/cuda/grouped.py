"""Convolutions in groups. Their sums are short, so each thread makes one, with no tiles."""

from collections.abc import Callable
from typing import Any

from nirtrain.backends.cuda.reduction import reduce
from nirtrain.backends.cuda.tape import Emit, Tape
from nirtrain.backends.cuda.tensors import Element, Kernel, Node
from nirtrain.backends.cuda.windows import meeting, met
from nirtrain.backends.llvm.values import Mask, Unsigned
from nirtrain.backends.window import Window

Pair = Callable[[Element, Unsigned, Unsigned], tuple[Any, Mask, Any]]
"""From an output, a tap and a member of the group: the source's pixel, whether there is one, and
the weight's flat index."""


def forward(tape: Tape, x: Node, weight: Node, window: Window, y: Node) -> None:
    def pair(at: Element, tap: Unsigned, member: Unsigned) -> tuple[Any, Mask, Any]:
        row = tap * (x.channels // window.groups) + member
        return *met(window, x, at.pixel, tap), row * y.channels + at.channel

    _gather(tape, x, weight, window, y, pair)


def input_gradient(tape: Tape, dy: Node, weight: Node, window: Window, dx: Node) -> None:
    channels, filters = dx.channels // window.groups, dy.channels // window.groups

    def pair(at: Element, tap: Unsigned, member: Unsigned) -> tuple[Any, Mask, Any]:
        row = tap * channels + at.channel % channels
        column = at.channel // channels * filters + member
        return *meeting(window, dx, at.pixel, tap), row * dy.channels + column

    _gather(tape, dy, weight, window, dx, pair)


def _gather(tape: Tape, source: Node, weight: Node, window: Window, out: Node, pair: Pair) -> None:
    members, stored = source.channels // window.groups, source.kept()

    def body(code: Kernel, emit: Emit) -> None:
        for index in code.each(out.size):
            at, total = out.element(index), code.variables([0.0])
            first = at.channel // (out.channels // window.groups) * members
            for term in code.range(0, window.area * members, unroll=min(window.area, 9)):
                pixel, exists, place = pair(at, term // members, term % members)
                with code.when(exists):
                    read = Element(at.sample, pixel, first + term % members)
                    value = code.buffer(stored)[source.index(read)]
                    total.set([value.fma(code.buffer(weight)[place], *total.get())])
            emit(index, total.get())

    tape.step("grouped", body, out)


def weight_gradient(tape: Tape, x: Node, dy: Node, window: Window, gradient: Node) -> None:
    channels, filters = x.channels // window.groups, dy.channels // window.groups
    x.kept()  # several threads read each element
    dy.kept()

    def term(code: Kernel, output: Unsigned, turn: Unsigned) -> list[Any]:
        row, column = output // dy.channels, output % dy.channels
        at, product = Element(turn // dy.pixels, turn % dy.pixels, column), code.variables([0.0])
        pixel, exists = met(window, x, at.pixel, row // channels)
        with code.when(exists):
            read = Element(at.sample, pixel, column // filters * channels + row % channels)
            product.set([code.value(x, read) * code.value(dy, at)])
        return product.get()

    reduce(tape, [gradient], dy.size // dy.channels, term)
