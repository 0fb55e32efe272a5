"""Sums in a fixed order and in bounded memory: the same bytes on any CPU, for data of any size."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from nirtrain.data.cache import releasing

BLOCK_VALUES = 2**18
MARGIN = 0.1
"""New values are clipped once they pass the training range by this share of it."""


def blocks(inputs: NDArray[Any], rows: NDArray[np.int64]) -> Iterator[NDArray[Any]]:
    """Yield the given rows, flattened, in blocks that fit the CPU's cache."""
    flat = inputs.reshape(len(inputs), -1)
    step = min(max(1, BLOCK_VALUES // flat.shape[1]), 2**16)
    for start in releasing(inputs, range(0, len(rows), step)):
        yield flat.take(rows[start : start + step], axis=0)


def extremes(
    inputs: NDArray[Any], rows: NDArray[np.int64], axis: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the minimum and maximum of each feature (axis 0), or of each sample (axis 1)."""
    lows, highs = zip(*((b.min(axis), b.max(axis)) for b in blocks(inputs, rows)), strict=True)
    if axis == 0:
        return np.min(lows, 0).astype(np.float64), np.max(highs, 0).astype(np.float64)
    return np.concatenate(lows, dtype=np.float64), np.concatenate(highs, dtype=np.float64)


def channel_moments(
    inputs: NDArray[Any], rows: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the mean and the standard deviation of each channel."""
    channels = inputs.shape[-1]
    count = len(rows) * inputs[0].size // channels

    def mean_of(parts: Iterator[NDArray[Any]]) -> NDArray[np.float64]:
        totals = sum((part.astype(np.float64) for part in parts), np.zeros(inputs[0].size))
        mean: NDArray[np.float64] = totals.reshape(-1, channels).sum(axis=0) / count
        return mean

    if inputs.dtype == np.uint8:
        # Integer sums are exact, so the short formula loses nothing.
        mean = mean_of(block.sum(0, np.uint32) for block in blocks(inputs, rows))
        squares = (np.square(block, dtype=np.uint16) for block in blocks(inputs, rows))
        variance = mean_of(block.sum(0, np.uint32) for block in squares) - mean * mean
    else:
        mean = mean_of(block.sum(0, np.float64) for block in blocks(inputs, rows))
        centre = np.tile(mean, inputs[0].size // channels)
        variance = mean_of(np.square(block - centre).sum(0) for block in blocks(inputs, rows))
    return mean, _usable(np.sqrt(np.maximum(variance, 0)), mean)


def moments(values: NDArray[np.float64]) -> tuple[float, float]:
    mean = values.mean()
    return float(mean), float(_usable(values.std(), mean))


def _usable(deviation: Any, mean: Any) -> NDArray[np.float64]:
    """Return a deviation that is safe to divide by: 1 if it is only a constant's rounding noise."""
    return np.where(deviation > np.maximum(1e-12 * np.abs(mean), 1e-30), deviation, 1.0)


def fingerprint(*arrays: NDArray[Any]) -> str:
    """Return the arrays' joined checksums, which tell cheaply whether data has changed."""
    layouts = [isal_zlib.crc32(f"{array.shape}{array.dtype}".encode()) for array in arrays]
    return "".join(f"{checksum:08x}" for checksum in map(crc_of, arrays, layouts))


def crc_of(array: NDArray[Any], crc: int = 0) -> int:
    flat = array.reshape(-1)
    for start in releasing(array, range(0, len(flat), BLOCK_VALUES)):
        crc = isal_zlib.crc32(flat[start : start + BLOCK_VALUES].data, crc)
    return crc
