"""Reading a pass's samples, from a data set that is on the GPU or is streamed to it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Images
from nirtrain.backends.cuda.driver import Driver
from nirtrain.backends.cuda.memory import DeviceArray
from nirtrain.backends.cuda.tape import Body, Emit
from nirtrain.backends.cuda.tensors import Kernel, Node
from nirtrain.backends.llvm.functions import normalized

STAGE_BYTES = 1 << 25


class Cursor:
    """The position and the repeat, kept on the GPU so that every launch of a graph is the same."""

    def __init__(self, driver: Driver, samples: int) -> None:
        self._memory = DeviceArray.empty(driver, (2,), np.int64)
        self._samples = samples

    def set(self, position: int) -> None:
        self._memory.write(np.array([position, 0]))

    def position(self, code: Kernel) -> Any:
        return code.pointer(self._memory)[0]

    def repeat(self, code: Kernel) -> Any:
        return code.pointer(self._memory)[1]

    def advance(self, code: Kernel, emit: Emit) -> None:
        code.start(1, 1)
        cursor = code.pointer(self._memory)
        cursor[0] += code.integer(self._samples)
        cursor[1] += 1


class Stage:
    """A staging buffer on the GPU for a few passes' samples, from a data set on the host."""

    def __init__(self, driver: Driver, images: Images, samples: int) -> None:
        self._inputs: NDArray[Any] = images.inputs
        self._order: DeviceArray = images.order
        self._samples = samples
        self.passes = max(STAGE_BYTES // (samples * self._inputs[0].nbytes), 1)
        shape = self.passes * samples, *self._inputs.shape[1:]
        self.memory = DeviceArray.empty(driver, shape, self._inputs.dtype)

    def fills(self, position: int, repeats: int) -> Iterator[int]:
        """Refill the buffer repeatedly, and each time yield the number of passes that it holds.

        The host selects the next rows while the GPU works. The copy then waits for the GPU to
        finish.
        """
        order = self._order[position : position + repeats * self._samples].read()
        for first in range(0, len(order), len(self.memory)):
            rows = order[first : first + len(self.memory)]
            self.memory[: len(rows)].write(self._inputs[rows])
            yield len(rows) // self._samples


def gather(driver: Driver, images: Images, x: Node, cursor: Cursor, stage: Stage | None) -> Body:
    offset, scale = (
        DeviceArray.copy_of(driver, row)
        for row in (images.centre(), images.scale.astype("float32"))
    )
    samples, height, width, channels = x.shape

    def body(code: Kernel, emit: Emit) -> None:
        for index in code.each(x.size):
            at = x.element(index)
            position = cursor.position(code) + at.sample
            if stage is None:
                inputs = images.inputs
                row = code.pointer(images.order)[position]
            else:
                turn = cursor.repeat(code) % code.integer(stage.passes)
                inputs = stage.memory
                row = turn * code.integer(samples) + at.sample
            image = code.pointer(inputs) + row * (x.pixels * channels)

            def read(pixel: Any, at: Any = at, image: Any = image) -> Any:
                stored = (image + (pixel * channels + at.channel)).load()
                return normalized(stored, *(code.pointer(x)[at.channel] for x in (offset, scale)))

            if images.moves is None:
                emit(index, [read(at.pixel)])
                continue
            moves = code.pointer(images.moves) + position * 5
            flip, down, right, top, left = (moves[i] for i in range(5))
            y = at.pixel // width
            z = at.pixel % width
            value = code.variables([0.0])
            is_cut = (y - top < images.cutout) & (z - left < images.cutout)
            y = y - down
            z = z - right
            with code.when((y < height) & (z < width) & ~is_cut):
                value.set([read(y * width + (flip > 0).choose(width - 1 - z, z))])
            emit(index, value.get())

    return body
