"""Arrays in the GPU's memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nirtrain.backends.cuda.driver import Driver, Handle

COPY_BYTES = 1 << 26
"""The largest piece that is copied on the host, on its way to the GPU."""


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """An array whose rows are contiguous, and start `pitch` bytes apart. Indexing gives views."""

    driver: Driver
    allocation: Handle
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    pitch: int

    @classmethod
    def empty(
        cls, driver: Driver, shape: tuple[int, ...], dtype: DTypeLike = np.float32
    ) -> "DeviceArray":
        dtype = np.dtype(dtype)
        pitch = math.prod(shape[1:]) * dtype.itemsize
        allocation = driver.allocate(max(shape[0] * pitch, 1))
        return cls(driver, allocation, allocation.raw, shape, dtype, pitch)

    @classmethod
    def copy_of(cls, driver: Driver, values: NDArray[Any]) -> "DeviceArray":
        copy = cls.empty(driver, values.shape, values.dtype)
        copy.write(values)
        return copy

    @property
    def end(self) -> int:
        return self.address + len(self) * self.pitch

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["DeviceArray"]:
        pitch = math.prod(self.shape[2:]) * self.dtype.itemsize
        for address in range(self.address, self.end, self.pitch):
            yield replace(self, address=address, shape=self.shape[1:], pitch=pitch)

    def __getitem__(self, key: slice | tuple[slice, ...]) -> "DeviceArray":
        """Return a view, for slices with no step of the first axis or the first two."""
        address = self.address
        shape = list(self.shape)
        strides = self.pitch, math.prod(shape[2:]) * self.dtype.itemsize
        for axis, part in enumerate(key if isinstance(key, tuple) else (key,)):
            kept = range(shape[axis])[part]
            address += kept.start * strides[axis]
            shape[axis] = len(kept)
        return replace(self, address=address, shape=tuple(shape))

    def _blocks(self) -> Iterator[tuple[int, slice]]:
        """Yield the address and the slice of each contiguous run of rows."""
        has_gaps = self.pitch != math.prod(self.shape[1:]) * self.dtype.itemsize
        rows = 1 if has_gaps else max(COPY_BYTES // self.pitch, 1)
        for first in range(0, len(self), rows):
            yield self.address + first * self.pitch, slice(first, first + rows)

    def read(self) -> NDArray[Any]:
        values = np.empty(self.shape, self.dtype)
        for address, rows in self._blocks():
            self.driver.download(address, values[rows])
        return values

    def write(self, values: NDArray[Any] | float) -> None:
        spread = np.broadcast_to(values, self.shape)
        is_zero = np.ndim(values) == 0 and values == 0
        for address, rows in self._blocks():
            if is_zero:
                self.driver.clear(address, spread[rows].size * self.dtype.itemsize)
            else:
                self.driver.upload(address, np.ascontiguousarray(spread[rows], self.dtype))
