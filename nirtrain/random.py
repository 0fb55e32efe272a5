"""All random numbers, from SplitMix64 (Steele, Lea and Flood 2014), read at any position.

The generator's state is a counter, so a draw depends only on its stream and its position, never on
the thread, micro-batch or process that asks for it.
"""

import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

GOLDEN_GAMMA = 0x9E3779B97F4A7C15


@dataclass(frozen=True)
class Stream:
    """The SplitMix64 sequence that starts from `state`."""

    state: int

    def child(self, *keys: str | int) -> "Stream":
        """Return an independent stream for one purpose, such as `child("dropout", epoch)`."""
        stream = self
        for key in keys:
            position = zlib.crc32(key.encode()) + 2**62 if isinstance(key, str) else key
            stream = Stream(int(stream.bits(1, position)[0]))
        return stream

    def bits(self, count: int, start: int = 0) -> NDArray[np.uint64]:
        z = np.arange(1, count + 1, dtype=np.uint64)
        z *= np.uint64(GOLDEN_GAMMA)
        z += np.uint64((self.state + start * GOLDEN_GAMMA) % 2**64)
        for shift, multiplier in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            z ^= z >> np.uint64(shift)
            z *= np.uint64(multiplier)
        z ^= z >> np.uint64(31)
        return z

    def uniform(self, count: int, start: int = 0) -> NDArray[np.float64]:
        """Return uniform draws that lie strictly between 0 and 1."""
        return ((self.bits(count, start) >> np.uint64(12)).astype(np.float64) + 0.5) * 2.0**-52

    def normal(self, count: int, start: int = 0) -> NDArray[np.float64]:
        """Return standard normal draws, by the Box-Muller transform."""
        radius, angle = self.uniform(2 * count, 2 * start).reshape(count, 2).T
        draws: NDArray[np.float64] = np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
        return draws


def shuffle_partners(seed: int, samples: int, epoch: int) -> NDArray[np.int64]:
    """Return the swaps of a Fisher-Yates shuffle.

    Each item `i`, from the last down to 1, swaps with `partners[i]`. The seed's stream continues
    from one epoch to the next, and `epoch` counts from 1.
    """
    draws = Stream(seed).bits(samples - 1, (epoch - 1) * (samples - 1))
    partners = np.zeros(samples, np.int64)
    partners[1:] = draws[::-1] % np.arange(2, samples + 1, dtype=np.uint64)
    return partners
