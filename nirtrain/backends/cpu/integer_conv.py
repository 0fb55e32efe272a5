"""Convolution in 8-bit integers, by the direct method. `backends.integers` defines the rounding."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Matrix
from nirtrain.backends.cpu.kernels.finish import Finish
from nirtrain.backends.cpu.kernels.product import Rows, Scaling, product
from nirtrain.backends.cpu.kernels.quantize import (
    RANGE_FLOATS,
    quantize_images_kernel,
    quantize_pixels_kernel,
)
from nirtrain.backends.cpu.kernels.words import INSTRUCTIONS
from nirtrain.backends.cpu.memory import aligned_zeros
from nirtrain.backends.cpu.tape import ITEMS, Job, Offsets, Ref, existing, grid, per_sample, table
from nirtrain.backends.cpu.target import CACHED_FLOATS, LANES, whole_vectors
from nirtrain.backends.cpu.view import View, column_spans, unpack, whole
from nirtrain.backends.integers import WORD, in_words, rounded_weight
from nirtrain.backends.window import Window

ROWS_FOR_COLD_WEIGHTS = 150
"""Weights that outgrow the cache are read from memory once for at least this many pixels."""


class PackedWeight:
    """An `IntegerWeight` as the kernels read it, with zeros up to whole vectors."""

    def __init__(self, weight: Matrix, bias: Matrix | None, window: Window) -> None:
        assert weight.usual_input
        floats = unpack(whole(weight), weight.rows, weight.columns)
        biases = whole(bias)[: weight.columns] if bias else None
        rounded = rounded_weight(floats, biases, weight.usual_input, window)
        self.balance = rounded.balance
        self.scales = _in_vectors(rounded.scales)
        self.bias = _in_vectors(rounded.bias)
        self.totals = _in_vectors(rounded.values.sum(axis=0, dtype=np.int32))

        words = in_words(rounded.values, window)
        self.depth = len(words)
        self.words = aligned_zeros(self.depth * len(self.scales), np.int32)
        for column, width in column_spans(weight.columns):
            panel = self.words[column * self.depth : (column + width) * self.depth]
            terms = panel.view(np.int8).reshape(self.depth, width, WORD)
            some = words[:, :, column : column + width]
            for term in range(WORD):
                terms[:, : some.shape[2], term] = some[:, term]

    def least_grain(self, window: Window) -> int:
        """Return how many samples should share each reading of the weight."""
        if len(self.words) <= CACHED_FLOATS // 2:
            return 1
        return 1 << (ROWS_FOR_COLD_WEIGHTS // window.places).bit_length()


def _in_vectors(values: NDArray[Any]) -> NDArray[np.float32]:
    memory = aligned_zeros(whole_vectors(len(values)))
    memory[: len(values)] = values
    return memory


@dataclass(frozen=True)
class Bytes:
    """A rounded input. Its offsets count bytes."""

    places: Rows
    """The window's corner for each output."""

    words: NDArray[np.int64]
    """The offset from that corner to each word under the window."""

    ranges: Rows
    """The range of each output's input. These offsets count floats."""


def _room_for_bytes(count: int) -> Ref:
    """Return room for each sample's bytes. A kernel may write one vector past their end."""
    return per_sample(whole_vectors((count + LANES) // WORD + 1))


def _rounded_pixels(job: Job, x: View, balance: NDArray[np.float32], window: Window) -> Bytes:
    """Round only the pixels that a window of one pixel reads."""
    count = window.places
    out = _room_for_bytes(count * x.pitch)
    ranges = per_sample(RANGE_FLOATS * whole_vectors(count) // LANES)
    places = x.places(window)
    job.call(
        quantize_pixels_kernel,
        *(ITEMS, count, x.channels),
        *(x.ref.spanning(places.last + x.pitch), x.stride, table(places.each)),
        existing(_in_vectors(balance)).spanning(x.pitch),
        *(out, out.step, x.pitch),
        *(ranges, ranges.step),
    )
    job.cost += count * (8 * x.pitch / LANES + 16)
    vector, lane = np.divmod(np.arange(count), LANES)
    return Bytes(
        Rows(out, grid((count, x.pitch), step=WORD * out.step)),
        np.arange(0, x.channels, WORD),
        Rows(ranges, Offsets(vector * RANGE_FLOATS + lane, ranges.step)),
    )


def _rounded_images(job: Job, x: View, balance: NDArray[np.float32], window: Window) -> Bytes:
    """Round each image onto a padded canvas, which has no gaps between its pixels."""
    _, height, width, channels = x.shape
    line = max(window.reach[1], window.left + width) * channels
    out = _room_for_bytes(max(window.reach[0], window.top + height) * line)
    ranges = per_sample(RANGE_FLOATS)
    # With no gaps between the floats either, a line of pixels is a single run.
    pixels = width if x.pitch == channels else 1
    runs = grid((height, x.line), (width // pixels, x.pitch))
    out_runs = grid((height, line), (width // pixels, channels))
    corner = window.top * line + window.left * channels
    job.call(
        quantize_images_kernel,
        *(ITEMS, len(runs.each), pixels * channels),
        *(x.ref.spanning(runs.last + pixels * channels), x.stride, table(runs.each)),
        existing(_in_vectors(np.tile(balance, pixels))).spanning(whole_vectors(pixels * channels)),
        *(out, out.step, table(corner + out_runs.each)),
        *(ranges, ranges.step),
    )
    job.cost += 8 * x.pixels * x.pitch / LANES
    down = window.height, window.stride * line
    across = window.width, window.stride * channels
    words_in_row = -(-window.size * channels // WORD)
    return Bytes(
        Rows(out, grid(down, across, step=WORD * out.step)),
        grid((window.size, line), (words_in_row, WORD)).each,
        Rows(ranges, grid((window.places, 0), step=ranges.step)),
    )


def forward(
    job: Job, x: View, weight: PackedWeight, window: Window, y: View, finish: Finish | None
) -> None:
    rounding = _rounded_pixels if window.size == 1 else _rounded_images
    rounded = rounding(job, x, weight.balance, window)
    # The words that fill the last block have weights of zero, so they may read anywhere.
    filling = -len(rounded.words) % INSTRUCTIONS.words
    words = Offsets(np.pad(rounded.words, (0, filling)))
    scales, totals, bias = map(existing, (weight.scales, weight.totals, weight.bias))
    for column, width in column_spans(y.channels):
        product(
            job,
            rounded.places,
            words,
            existing(weight.words) + column * weight.depth,
            width,
            Rows(y.ref + column, y.every_pixel()),
            width,
            start=bias + column,
            finish=finish,
            cold="b",  # a whole backbone outgrows the cache, however small this layer is
            scaling=Scaling(rounded.ranges, scales + column, totals + column),
        )
