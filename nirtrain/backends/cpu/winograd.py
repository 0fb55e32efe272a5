"""Convolution with fewer multiplications, by Winograd's minimal filtering (Lavin and Gray 2016).

A tile of the image and the filter are both treated as polynomials, and evaluated at a grid of
points. At each point, the convolution is one matrix product over the channels. The gradients run
the same steps backwards, with each transform transposed.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np

from nirtrain.backends.base import Matrix
from nirtrain.backends.cpu.conv import by_filter
from nirtrain.backends.cpu.driver import AT_END, ON_ENTRY
from nirtrain.backends.cpu.kernels.product import Rows, product
from nirtrain.backends.cpu.kernels.transform import Rectangle, Tiles, transform
from nirtrain.backends.cpu.tape import (
    AFTER_FIRST_GRAIN,
    Job,
    Offsets,
    Ref,
    Times,
    grid,
    per_sample,
    per_thread,
)
from nirtrain.backends.cpu.target import CACHED_FLOATS, LANES
from nirtrain.backends.cpu.view import PANEL, Panel, View, bias_row, column_spans, panels, whole
from nirtrain.backends.window import Window

POINTS = {
    6: (Fraction(5, 8), Fraction(3, 2)),
    7: (Fraction(1, 2), Fraction(1), Fraction(2)),
    8: (Fraction(1, 2), Fraction(1), Fraction(2)),
}
"""The positive interpolation points for each side of a tile.

The other points are their negatives, infinity and, if the side is even, zero.
"""

ZERO = Fraction(0)
TILES_AT_ONCE = 16
ROWS_FOR_COLD_FILTERS = 30


@dataclass(frozen=True)
class Transforms:
    image: Rectangle
    filter: Rectangle
    output_gradient: Rectangle


@cache
def transforms(side: int, size: int) -> Transforms:
    """Return the transforms for a tile's side and a filter's size, by Toom and Cook's method.

    They are computed in exact arithmetic, and rounded once.
    """
    points = [sign * point for point in POINTS[side] for sign in (1, -1)]
    if side % 2 == 0:
        points.append(ZERO)

    def with_roots(roots: list[Fraction]) -> list[Fraction]:
        terms = [Fraction(1)]
        for root in roots:
            pairs = zip([ZERO, *terms], [*terms, ZERO], strict=True)
            terms = [low - root * high for low, high in pairs]
        return terms + [ZERO] * (side - len(terms))

    def powers(count: int, scales: list[Fraction]) -> list[list[Fraction]]:
        rows = [[p**i / s for i in range(count)] for p, s in zip(points, scales, strict=True)]
        return [*rows, [Fraction(i == count - 1) for i in range(count)]]

    others = [[q for q in points if q != p] for p in points]
    scales = [
        Fraction(math.prod(p - q for q in rest)) for p, rest in zip(points, others, strict=True)
    ]
    signs = [scale / abs(scale) for scale in scales] + [Fraction(1)]  # so that rows mirror
    matrices = (
        [
            [sign * term for term in with_roots(roots)]
            for sign, roots in zip(signs, (*others, points), strict=True)
        ],
        powers(size, [abs(scale) for scale in scales]),
        powers(side - size + 1, [Fraction(1)] * len(points)),
    )
    return Transforms(*(tuple(tuple(map(float, row)) for row in rows) for rows in matrices))


def transposed(matrix: Rectangle) -> Rectangle:
    return tuple(zip(*matrix, strict=True))


class Tiling:
    """A split of a stride-1 convolution's output into tiles, each from `side` x `side` inputs."""

    def __init__(self, window: Window, side: int) -> None:
        self.window = window
        self.side = side
        step = side - window.size + 1
        counts = -(-window.height // step), -(-window.width // step)
        self.inputs = Window(side, step, *counts, window.top, window.left)
        self.outputs = Window(step, step, *counts)
        self.points = side * side
        self.matrices = transforms(side, window.size)

    def filter_floats(self, weight: Matrix) -> int:
        return self.points * len(whole(weight)) // self.window.area

    def least_grain(self, weight: Matrix) -> int:
        """Return the samples that should share one read of fixed filters that outgrow the cache."""
        is_cold = weight.forms is not None and self.filter_floats(weight) > CACHED_FLOATS
        if not is_cold:
            return 1
        return 1 << (ROWS_FOR_COLD_FILTERS // self.inputs.places).bit_length()

    def transform_filters(self, weight: Matrix, job: Job, filters: Ref) -> None:
        channels = weight.rows // self.window.area
        for panel in panels(weight):
            start = filters + self.points * panel.column * channels
            self.transform_panel(job, panel, channels, start)

    def transform_panel(self, job: Job, panel: Panel, channels: int, filters: Ref) -> None:
        tap = channels * panel.width
        source = Tiles(panel.ref, grid(), self.window.size * tap, tap)
        target = self.matrix_tiles(filters, tap)
        transform(job, self.matrices.filter, source, target, tap, moment=ON_ENTRY)

    def transform_backwards(self, job: Job, weight: Matrix, column: int, filters: Ref) -> None:
        """Transform the filters for one panel of the input's channels, with a row per filter."""
        channels = slice(column, column + PANEL)
        transposed_weight, length = by_filter(job, weight, self.window, channels)
        width = length // self.window.area
        count = weight.columns
        source = Tiles(transposed_weight, grid((count, length)), self.window.size * width, width)
        target = self.matrix_tiles(filters, count * width, grid((count, width)))
        transform(job, self.matrices.filter, source, target, width, moment=ON_ENTRY)

    def forward(self, job: Job, x: View, filters: Ref, bias: Matrix | None, y: View) -> None:
        """Record the convolution. `x` and `y` are padded for the windows `inputs` and `outputs`."""
        start = bias_row(bias, y)
        for block in self._blocks():
            values = self._at_points(job, self.matrices.image, x, self.inputs, block)
            sums = self.new_tiles(len(block), y.pitch)
            self.multiply(job, values, x.channels, filters, sums)
            out = self.tiles(y, self.outputs, block)
            transform(job, transposed(self.matrices.output_gradient), sums, out, y.pitch, start)

    def gradients(
        self, job: Job, x: View, dy: View, partial: Ref | None, weight: Matrix, dx: View | None
    ) -> None:
        """Add the weight's gradient to `partial` and the input's to the canvas `dx`.

        Either may be None. They are recorded together because they share the transform of `dy`.
        """
        size = self.window.size
        matrices = self.matrices
        sums = per_thread(self.points * x.channels * dy.pitch)
        if dx:
            filters = per_thread(self.points * dy.channels * x.pitch)
            for column, _ in column_spans(x.channels):
                start = filters + self.points * column * dy.channels
                self.transform_backwards(job, weight, column, start)
        for number, block in enumerate(self._blocks()):
            dy_values = self._at_points(job, matrices.output_gradient, dy, self.outputs, block)
            if partial:
                resume = 1 if number else AFTER_FIRST_GRAIN
                self._add_products(job, x, dy_values, block, sums, resume)
            if dx:
                dx_values = self.new_tiles(len(block), x.pitch)
                self.multiply(job, dy_values, dy.channels, filters, dx_values)
                out_tiles = self.tiles(dx, self.inputs, block)
                transform(job, transposed(matrices.image), dx_values, out_tiles, x.pitch, adds=True)
        if partial:
            for column, width in column_spans(dy.channels):
                tap = x.channels * width
                source = self.matrix_tiles(sums + self.points * column * x.channels, tap)
                target = Tiles(partial + column * weight.rows, grid(), size * tap, tap)
                transform(job, transposed(matrices.filter), source, target, tap, moment=AT_END)

    def _add_products(
        self, job: Job, x: View, dy_values: Tiles, block: range, sums: Ref, resume: Times | int
    ) -> None:
        values = self._at_points(job, self.matrices.image, x, self.inputs, block)
        for column, width in column_spans(dy_values.pitch):
            product(
                job,
                Rows(values.ref, grid((x.channels, 1))),
                values.corners,
                dy_values.ref + column,
                dy_values.ref.step // len(block),
                Rows(sums + self.points * column * x.channels, grid((x.channels, width))),
                width,
                resume=resume,
                batches=self.each_point(values.pitch, dy_values.pitch, x.channels * width),
            )

    def _blocks(self) -> Iterator[range]:
        """Split the tiles into blocks, so that a large image's transformed values stay in cache."""
        tiles = self.inputs.places
        count = min(-(-tiles // TILES_AT_ONCE), 64)
        return (range(tiles * i // count, tiles * (i + 1) // count) for i in range(count))

    def tiles(self, canvas: View, window: Window, block: range) -> Tiles:
        corners = Offsets(canvas.places(window).each[block], canvas.stride)
        return Tiles(canvas.ref, corners, canvas.line, canvas.pitch)

    def new_tiles(self, tiles: int, pitch: int) -> Tiles:
        tile = self.points * pitch + LANES  # staggered over the sets of the cache
        ref = per_sample(tiles * tile)
        return Tiles(ref, grid((tiles, tile), step=ref.step), self.side * pitch, pitch)

    def matrix_tiles(self, ref: Ref, floats: int, corners: Offsets | None = None) -> Tiles:
        """Return tiles over a buffer that holds a matrix of `floats` for each point."""
        return Tiles(ref, corners or grid(), self.side * floats, floats)

    def _at_points(
        self, job: Job, matrix: Rectangle, x: View, window: Window, block: range
    ) -> Tiles:
        values = self.new_tiles(len(block), x.pitch)
        transform(job, matrix, self.tiles(x, window, block), values, x.pitch)
        return values

    def each_point(self, *steps: int) -> np.typing.NDArray[np.int64]:
        return np.outer(np.arange(self.points), steps)

    def multiply(self, job: Job, left: Tiles, depth: int, filters: Ref, out: Tiles) -> None:
        cold = "a" if left.ref.crosses else ""
        if filters.store.size > CACHED_FLOATS:
            cold += "b"
        for column, width in column_spans(out.pitch):
            product(
                job,
                Rows(left.ref, left.corners),
                grid((depth, 1)),
                filters + self.points * column * depth,
                width,
                Rows(out.ref + column, out.corners),
                width,
                batches=self.each_point(left.pitch, depth * width, out.pitch),
                cold=cold,
            )
