"""How tensors and matrices lie in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Matrix
from nirtrain.backends.cpu.driver import FIRST
from nirtrain.backends.cpu.tape import Offsets, Ref, existing, grid, per_sample
from nirtrain.backends.cpu.target import CACHED_FLOATS, LANES, whole_vectors
from nirtrain.backends.window import Shape, Window

PANEL = 64


@dataclass(frozen=True)
class View:
    """A channels-last tensor. Zeros fill each pixel up to its `pitch`, which is a whole number of
    vectors everywhere but in the gathered images."""

    ref: Ref
    shape: tuple[int, int, int, int]
    pitch: int
    density: float = 1
    """A guess at the share of values that are not zero."""

    @property
    def stride(self) -> int:
        """From one sample to the next; 0 if all samples share the values."""
        return self.ref.step if self.ref.variable == FIRST else 0

    @property
    def channels(self) -> int:
        return self.shape[3]

    @property
    def pixels(self) -> int:
        return self.shape[1] * self.shape[2]

    @property
    def line(self) -> int:
        return self.shape[2] * self.pitch

    @property
    def pixel_step(self) -> int:
        """From one pixel to the next, on through the following samples."""
        return self.pitch if self.pixels > 1 else self.stride

    def places(self, window: Window) -> Offsets:
        """Where the window stands in each sample."""
        rows = window.height, window.stride * self.line
        return grid(rows, (window.width, window.stride * self.pitch), step=self.stride)

    def every_pixel(self) -> Offsets:
        return grid((self.pixels, self.pitch), step=self.stride)

    def taps(self, window: Window) -> Offsets:
        """From the window's corner to each pixel under it."""
        size, dilation = window.size, window.dilation
        return grid((size, dilation * self.line), (size, dilation * self.pitch))


def new_view(
    samples: int,
    shape: Shape,
    pitch: int | None = None,
    staggered: bool = True,
    keeps_zeros: bool = False,
) -> View:
    height, width, channels = shape
    pitch = pitch or whole_vectors(channels)
    floats = whole_vectors(height * width * pitch)
    if staggered and height * width == 1 and floats % 128 == 0:
        floats += LANES  # or a column of samples would fall into a few sets of the cache
    return View(per_sample(floats, keeps_zeros), (samples, *shape), pitch)


@dataclass(frozen=True)
class Panel:
    """Up to `PANEL` columns of a matrix. They lie together, so that a product reads one stream."""

    ref: Ref
    column: int
    width: int
    offset: int


def column_spans(columns: int) -> Iterator[tuple[int, int]]:
    """The first column of each panel, and its width in whole vectors."""
    for column in range(0, columns, PANEL):
        yield column, whole_vectors(min(PANEL, columns - column))


def panels(matrix: Matrix) -> Iterator[Panel]:
    for column, width in column_spans(matrix.columns):
        start = matrix.offset + column * matrix.rows
        memory = matrix.memory[start : start + matrix.rows * width]
        yield Panel(existing(memory), column, width, column * matrix.rows)


def whole(matrix: Matrix) -> NDArray[Any]:
    end = matrix.offset + matrix.rows * whole_vectors(matrix.columns)
    flat: NDArray[Any] = matrix.memory[matrix.offset : end]
    return flat


def is_large(matrix: Matrix) -> bool:
    return len(whole(matrix)) > CACHED_FLOATS


def bias_row(bias: Matrix | None, y: View) -> Ref:
    """Zeros stand in for a layer that has no bias."""
    return existing(whole(bias) if bias else np.zeros(y.pitch, np.float32))


def pack(matrix: NDArray[Any]) -> NDArray[np.float32]:
    rows, columns = matrix.shape
    packed = np.zeros(rows * whole_vectors(columns), np.float32)
    for column, block in _blocks(packed, rows, columns):
        block[...] = matrix[:, column : column + PANEL]
    return packed


def unpack(packed: NDArray[Any], rows: int, columns: int) -> NDArray[Any]:
    return np.hstack([block for _, block in _blocks(packed, rows, columns)])


def _blocks(packed: NDArray[Any], rows: int, columns: int) -> Iterator[tuple[int, NDArray[Any]]]:
    for column, width in column_spans(columns):
        panel = packed[column * rows : (column + width) * rows].reshape(rows, width)
        yield column, panel[:, : columns - column]
