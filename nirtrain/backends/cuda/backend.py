"""The `cuda` back end."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nirtrain.backends.base import Backend, Memory, Recorder
from nirtrain.backends.cpu.backend import CompiledBackend
from nirtrain.backends.cuda.driver import Driver
from nirtrain.backends.cuda.memory import DeviceArray
from nirtrain.backends.cuda.program import Loader
from nirtrain.backends.cuda.recorder import CudaRecorder

DATA_SHARE = 0.5
"""A data set stays on the GPU if it takes no more than this share of the free memory."""


class CudaBackend(Backend):
    name = "cuda"

    def __init__(self, notify: Callable[[str], None]) -> None:
        self._driver = Driver()
        self._loader = Loader(self._driver, notify)
        self._host = CompiledBackend(1, lambda message: None)
        self._held: WeakKeyDictionary[DeviceArray, NDArray[Any]] = WeakKeyDictionary()

    def recorder(self, samples: int, accumulate: bool = False) -> Recorder:
        return CudaRecorder(samples, accumulate, self._driver, self._loader)

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike | None = None) -> DeviceArray:
        shape = shape if isinstance(shape, tuple) else (shape,)
        array = DeviceArray.empty(self._driver, shape, dtype or self.dtype)
        array.write(0)
        return array

    def hold(self, inputs: NDArray[Any]) -> Memory:
        """Copy a data set to the GPU. One that does not fit stays on the host, and is streamed."""
        for copy, original in self._held.items():
            if original is inputs:  # training and validation rows often share an array
                return copy
        if inputs.nbytes > DATA_SHARE * self._driver.free_bytes():
            return inputs
        copy = DeviceArray.copy_of(self._driver, inputs)
        self._held[copy] = inputs
        return copy

    def read(self, memory: DeviceArray) -> NDArray[Any]:
        return memory.read()

    def write(self, memory: DeviceArray, values: NDArray[Any] | float) -> None:
        memory.write(values)

    def pack(self, matrix: NDArray[Any]) -> NDArray[Any]:
        return np.pad(matrix.reshape(-1), (0, self.packed_size(*matrix.shape) - matrix.size))

    def unpack(self, packed: NDArray[Any], rows: int, columns: int) -> NDArray[Any]:
        return packed[: rows * columns].reshape(rows, columns)

    def packed_size(self, rows: int, columns: int) -> int:
        """Round up to a multiple of four floats, so that any matrix can be read four at a time."""
        return -(-rows * columns // 4) * 4

    def shuffled(self, rows: NDArray[np.int64], partners: NDArray[np.int64]) -> NDArray[np.int64]:
        """Shuffle on the CPU, because the swaps are sequential."""
        return self._host.shuffled(rows, partners)
