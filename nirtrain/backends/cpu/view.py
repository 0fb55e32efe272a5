"""The memory layouts of tensors and matrices."""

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
"""The number of columns in a `Panel`."""


@dataclass(frozen=True)
class View:
    """A channels-last tensor.

    Its `pitch` is the number of floats from one pixel to the next, and zeros fill the gap after the
    channels. The pitch is a whole number of vectors, except in the gathered images.
    """

    ref: Ref
    shape: tuple[int, int, int, int]
    pitch: int
    density: float = 1
    """An estimate of the share of values that are not zero."""

    @property
    def stride(self) -> int:
        """The floats from one sample to the next, or 0 if all samples share the values."""
        return self.ref.step if self.ref.variable == FIRST else 0

    @property
    def channels(self) -> int:
        return self.shape[3]

    @property
    def pixels(self) -> int:
        return self.shape[1] * self.shape[2]

    @property
    def line(self) -> int:
        """The floats from one row of the image to the next."""
        return self.shape[2] * self.pitch

    @property
    def pixel_step(self) -> int:
        """The floats from one pixel to the next, continuing through the following samples."""
        return self.pitch if self.pixels > 1 else self.stride

    def places(self, window: Window) -> Offsets:
        """Return the offset of the window's corner at each place where it stands in a sample."""
        rows = window.height, window.stride * self.line
        return grid(rows, (window.width, window.stride * self.pitch), step=self.stride)

    def every_pixel(self) -> Offsets:
        return grid((self.pixels, self.pitch), step=self.stride)

    def taps(self, window: Window) -> Offsets:
        """Return the offset from the window's corner of each pixel under it. Those are its taps."""
        size = window.size
        dilation = window.dilation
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
        floats += LANES  # otherwise a column of samples falls into a few sets of the cache
    return View(per_sample(floats, keeps_zeros), (samples, *shape), pitch)


@dataclass(frozen=True)
class Panel:
    """Up to `PANEL` columns of a matrix, stored together so that a product reads one stream."""

    ref: Ref
    column: int
    width: int
    offset: int


def column_spans(columns: int) -> Iterator[tuple[int, int]]:
    """Yield each panel's first column, and its width rounded up to whole vectors."""
    for column in range(0, columns, PANEL):
        yield column, whole_vectors(min(PANEL, columns - column))


def panels(matrix: Matrix) -> Iterator[Panel]:
    for column, width in column_spans(matrix.columns):
        start = matrix.offset + column * matrix.rows
        memory = matrix.memory[start : start + matrix.rows * width]
        yield Panel(existing(memory), column, width, column * matrix.rows)


def whole(matrix: Matrix) -> NDArray[Any]:
    """Return the flat array that holds all the matrix's panels."""
    end = matrix.offset + matrix.rows * whole_vectors(matrix.columns)
    flat: NDArray[Any] = matrix.memory[matrix.offset : end]
    return flat


def is_large(matrix: Matrix) -> bool:
    """Return whether the matrix outgrows the second-level cache."""
    return len(whole(matrix)) > CACHED_FLOATS


def bias_row(bias: Matrix | None, y: View) -> Ref:
    """Return the bias, or a row of zeros for a layer that has none."""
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
