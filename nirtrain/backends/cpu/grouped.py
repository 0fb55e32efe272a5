"""Grouped convolutions, computed in blocks of a few vectors of outputs.

A block reads only the channels of the groups that it touches, through a copy of its weights with
zeros between the groups. A depthwise convolution needs no zeros, as each lane reads its own
channel.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Matrix
from nirtrain.backends.cpu.canvas import padded
from nirtrain.backends.cpu.driver import AT_END, ON_ENTRY
from nirtrain.backends.cpu.kernels.elementwise import IDENTITY, Operand, apply
from nirtrain.backends.cpu.kernels.moving import clear, pick
from nirtrain.backends.cpu.kernels.product import Rows, product
from nirtrain.backends.cpu.tape import (
    AFTER_FIRST_GRAIN,
    ITEMS,
    Job,
    Offsets,
    Ref,
    existing,
    grid,
    per_thread,
)
from nirtrain.backends.cpu.target import LANES, whole_vectors
from nirtrain.backends.cpu.view import PANEL, View, bias_row, unpack, whole
from nirtrain.backends.window import Window

Indices = NDArray[Any]


@dataclass(frozen=True)
class Block:
    column: int
    """The index of the block's first output."""

    sources: Indices
    """The channels that the block reads. If `lanewise`, only the first is listed."""

    weights: Indices
    """Each weight's index in the packed matrix, or -1 for a zero, by (tap, source, output)."""

    lanewise: bool

    @property
    def width(self) -> int:
        return int(self.weights.shape[2])

    def reads(self, taps: Indices) -> Offsets:
        return Offsets(np.add.outer(taps, self.sources).ravel())


def _blocks(weight: Matrix, window: Window, backwards: bool = False) -> Iterator[Block]:
    """Yield the blocks. Their outputs are the filters or, if `backwards`, the input's channels."""
    places = unpack(np.arange(len(whole(weight))), weight.rows, weight.columns)
    places = places.reshape(window.area, -1, window.groups, weight.columns // window.groups)
    places = places.transpose((0, 2, 3, 1) if backwards else (0, 2, 1, 3))
    _, groups, inputs, outputs = places.shape
    lanewise = inputs == outputs == 1
    for column, first, end, width in _spans(groups, outputs, lanewise):
        group, output = np.divmod(np.arange(column, column + width), outputs)
        is_real = (first <= group * outputs + output) & (group * outputs + output < end)
        group = group.clip(first // outputs, (end - 1) // outputs)
        sources = np.arange(group[0] * inputs, (group[0 if lanewise else -1] + 1) * inputs)
        meets = is_real & (lanewise | (sources[:, None] // inputs == group))
        weights = np.where(meets, places[:, group, sources[:, None] % inputs, output], -1)
        yield Block(column, sources, weights, lanewise)


def _spans(groups: int, outputs: int, lanewise: bool) -> Iterator[tuple[int, int, int, int]]:
    """Yield each block's column, the first and the end of the outputs it computes, and its width.

    A group narrower than a vector is never split between blocks.
    """
    total = groups * outputs
    together = total if lanewise else max(LANES // outputs, 1) * outputs
    for start in range(0, total, together):
        stop = min(start + together, total)
        for first in range(start, stop, PANEL):
            end = min(first + PANEL, stop)
            width = whole_vectors(end - first)
            yield min(first, whole_vectors(total) - width), first, end, width


def _overlap(blocks: list[Block]) -> bool:
    """Return whether blocks overlap. Each must then add to the output, with zeros elsewhere."""
    return any(a.column + a.width > b.column for a, b in pairwise(blocks))


def _multiply(
    job: Job,
    weight: Matrix,
    block: Block,
    a: Rows,
    taps: dict[int, int],
    out: Rows,
    start: Ref | None,
    adds: bool,
) -> None:
    """Record one block's product. `taps` has the offset in `a` of each tap that takes part."""
    weights = block.weights[list(taps)]
    b = per_thread(weights.size)
    reads = block.reads(np.array(list(taps.values())))
    pick(job, existing(whole(weight)), weights, b, ON_ENTRY)
    out = Rows(out.ref + block.column, out.offsets)
    start = start and start + block.column
    product(
        job, a, reads, b, block.width, out, block.width, start, int(adds), lanewise=block.lanewise
    )


def forward(
    job: Job, canvas: View, weight: Matrix, bias: Matrix | None, window: Window, y: View
) -> None:
    a = Rows(canvas.ref, canvas.places(window))
    out = Rows(y.ref, y.every_pixel())
    taps = dict(enumerate(canvas.taps(window).each))
    start = bias_row(bias, y)
    blocks = list(_blocks(weight, window))
    adds = _overlap(blocks)
    if adds:
        target = Operand(y.ref, y.stride, y.pitch)
        apply(job, IDENTITY, [Operand(start)], [target], (ITEMS, y.pixels, y.channels))
    for block in blocks:
        _multiply(job, weight, block, a, taps, out, start, adds)


def weight_gradient(
    job: Job, canvas: View, dy: View, weight: Matrix, window: Window, partial: Ref
) -> None:
    blocks = list(_blocks(weight, window))
    sums = per_thread(sum(block.weights.size for block in blocks))
    done = 0
    for block in blocks:
        reads = block.reads(canvas.taps(window).each)
        product(
            job,
            Rows(canvas.ref, reads),
            canvas.places(window),
            dy.ref + block.column,
            dy.pixel_step,
            Rows(sums + done, grid((len(reads.each), block.width))),
            block.width,
            resume=AFTER_FIRST_GRAIN,
            lanewise=block.lanewise,
        )
        done += block.weights.size
    places = np.concatenate([block.weights.ravel() for block in blocks])
    origins = np.full(partial.step, -1)
    origins[places[places >= 0]] = np.flatnonzero(places >= 0)
    pick(job, sums, origins, partial, AT_END)


def input_gradient(job: Job, dy: View, weight: Matrix, window: Window, dx: View) -> None:
    """Record dx by gathering from `dy`, with one convolution for each phase.

    A pixel's phase is its position modulo the stride. All pixels of one phase meet the same taps.
    """
    stride = window.stride
    _, height, width, _ = dx.shape
    margin = (window.span - 1) // stride
    rows, columns = np.arange(height) + window.top, np.arange(width) + window.left
    tall, wide = (int(axis[-1]) // stride + 1 for axis in (rows, columns))
    canvas = padded(job, dy, Window(margin + 1, 1, tall, wide, margin, margin))
    back, phases = np.divmod(np.arange(window.size) * window.dilation, stride)
    blocks = list(_blocks(weight, window, backwards=True))
    adds = _overlap(blocks)
    if adds or len(set(phases)) < stride:
        clear(job, dx.ref)
    for phase in np.ndindex(stride, stride):
        down, right = (np.flatnonzero(phases == part) for part in phase)
        ys = rows[rows % stride == phase[0]]
        xs = columns[columns % stride == phase[1]]
        if all(map(len, (down, right, ys, xs))):
            numbers = np.add.outer(down * window.size, right).ravel()
            offsets = _pixels(canvas, margin - back[down], margin - back[right]).each
            taps = dict(zip(numbers, offsets, strict=True))
            a = Rows(canvas.ref, _pixels(canvas, ys // stride, xs // stride))
            out = Rows(dx.ref, _pixels(dx, ys - window.top, xs - window.left))
            for block in blocks:
                _multiply(job, weight, block, a, taps, out, None, adds)


def _pixels(x: View, rows: Indices, columns: Indices) -> Offsets:
    return Offsets(np.add.outer(rows * x.line, columns * x.pitch).ravel(), x.stride)
