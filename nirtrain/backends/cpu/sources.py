"""The part of the recorder for a pass's inputs, outputs and reshapes."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nirtrain.backends.base import Images, Matrix, Recorder
from nirtrain.backends.cpu.driver import POSITION, REPEAT, SHIFT
from nirtrain.backends.cpu.kernels.augment import augment
from nirtrain.backends.cpu.kernels.elementwise import (
    uniform_kernel,
)
from nirtrain.backends.cpu.kernels.moving import copy, gather_kernel
from nirtrain.backends.cpu.memory import aligned_zeros
from nirtrain.backends.cpu.tape import (
    ITEMS,
    Ref,
    Tape,
    Times,
    existing,
)
from nirtrain.backends.cpu.target import LANES, whole_vectors
from nirtrain.backends.cpu.view import View, new_view, whole
from nirtrain.backends.window import Shape

Array = NDArray[Any]
ONE_NUMBER = (1, 1, 1, 1)
PERIOD = 1024
"""The offsets and scales are tiled to about this many floats, and then reused along an image."""


class SourceRecorder(Recorder):
    def __init__(self, samples: int, accumulate: bool) -> None:
        super().__init__(samples, accumulate)
        self._tape = Tape(samples)

    def gather(self, images: Images) -> View:
        _, height, width, channels = images.inputs.shape
        shape = (height, width, channels)
        size = height * width * channels
        pitch = channels if height * width > 1 else None
        job = self._tape.by_sample()
        x = new_view(self.samples, shape, pitch)
        centre = images.centre()
        pixels = min(height * width, whole_vectors(PERIOD // channels + 1))
        offset, scale = (
            _in_vectors(np.tile(values, (1, pixels)), dtype)
            for values, dtype in ((centre, centre.dtype), (images.scale, np.float32))
        )
        job.call(
            gather_kernel,
            *(ITEMS, existing(images.inputs), Times(int(images.is_borrowed), SHIFT)),
            existing(images.order).by(1, POSITION),
            *(len(images.order) - 1, Times(1, POSITION), size, whole_vectors(pixels * channels)),
            *(offset, scale, x.ref, x.stride),
            dtype=images.inputs.dtype.name,
            offset_dtype=centre.dtype.name,
        )
        job.cost += 50 + 8 * size / LANES
        # A look at a few rows estimates the share of inputs that are not zero.
        step = 1 if images.is_borrowed else len(images.inputs) // images.GLANCE + 1
        some = images.inputs[::step][: images.GLANCE]
        x = replace(x, density=float(np.mean(some != centre)))
        if images.moves is None:
            return x
        moved = new_view(self.samples, shape, pitch, keeps_zeros=True)
        moves = existing(images.moves).by(5, POSITION)
        augment(job, x, moves, images.cutout, moved)
        return replace(moved, density=x.density)

    def take(self, values: Array) -> View:
        width = values[0].size
        y = new_view(self.samples, (1, 1, width), keeps_zeros=True)
        copy(self._tape.by_sample(), existing(values).by(width, POSITION), 0, y.ref, 0, 1, width)
        return y

    def put(self, x: View, values: Array) -> None:
        target = existing(values).by(x.channels, POSITION)
        copy(self._tape.by_sample(), x.ref, 0, target, 0, 1, x.channels)

    def per_repeat(self, values: Array) -> View:
        return View(existing(values).by(1, REPEAT), ONE_NUMBER, 1)

    def constant(self, values: Array) -> View:
        rows, channels = values.shape
        pitch = whole_vectors(channels)
        step = pitch if rows > 1 else 0
        return View(_in_vectors(values).by(step), (rows, 1, 1, channels), pitch)

    def vector(self, row: Matrix) -> View:
        return View(existing(whole(row)), (1, 1, 1, row.columns), whole_vectors(row.columns))

    def uniform(self, keys: Array, salt: int, shape: Shape) -> View:
        job = self._tape.by_sample()
        y = new_view(self.samples, shape)
        sizes = (ITEMS, y.pixels, y.channels)
        by_position = existing(keys).by(1, POSITION)
        job.call(uniform_kernel, *sizes, by_position, salt, y.ref, y.stride, y.pitch)
        job.cost += 10 * y.stride / LANES
        return y

    def reshape(self, x: View, shape: Shape) -> View:
        if shape[2] == x.channels:
            return x if shape == x.shape[1:] else View(x.ref, (x.shape[0], *shape), x.pitch)
        flattens = x.pixels > 1
        size = x.pixels * x.channels
        if flattens and shape[2] < size:
            return self.reshape(self.reshape(x, (1, 1, size)), shape)
        if flattens:
            has_same_layout = x.pitch == x.channels
        else:
            has_same_layout = shape[2] % LANES == 0 and x.stride == size
        if has_same_layout:
            return View(x.ref, (self.samples, *shape), whole_vectors(shape[2]), x.density)
        y = new_view(self.samples, shape, keeps_zeros=True)
        image = x if flattens else y
        x_line, y_line = (x.pitch, x.channels) if flattens else (y.channels, y.pitch)
        copy(self._tape.by_sample(), x.ref, x_line, y.ref, y_line, image.pixels, image.channels)
        return y

    def _widened(self, x: View) -> View:
        """Return `x`, copied if need be so that each pixel takes a whole number of vectors."""
        if x.pixels == 1 or x.pitch % LANES == 0:
            return x
        y = new_view(self.samples, x.shape[1:], keeps_zeros=True)
        copy(self._tape.by_sample(), x.ref, x.pitch, y.ref, y.pitch, x.pixels, x.channels)
        return y


def _in_vectors(rows: Array, dtype: DTypeLike = np.float32) -> Ref:
    """Return a copy with zeros after each row, up to a whole number of vectors."""
    memory = aligned_zeros(len(rows) * whole_vectors(rows.shape[1]), dtype)
    memory.reshape(len(rows), -1)[:, : rows.shape[1]] = rows
    return existing(memory)
