"""Aligned allocation, and the sharing of memory between buffers with different lifetimes."""

from bisect import bisect
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

LINE_BYTES = 64
Key = TypeVar("Key")


def aligned_zeros(count: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + LINE_BYTES, np.uint8)
    skip = LINE_BYTES - raw.ctypes.data % LINE_BYTES  # never 0: `pairs` reads from 2 bytes before
    return raw[skip : skip + size].view(dtype)


class Need(NamedTuple):
    """A buffer of `size` floats that is alive from the time `first` to the time `last`."""

    first: int
    last: int
    size: int


def overlay(needs: Mapping[Key, Need]) -> tuple[dict[Key, int], int]:
    """Return each buffer's offset, and the total size. Each gets the lowest gap that fits it."""
    events = [(need.first, False, key) for key, need in needs.items()]
    events += [(need.last, True, key) for key, need in needs.items()]
    edges = [0, 1 << 62]  # the starts and the ends of the free gaps, alternating
    offsets: dict[Key, int] = {}
    for _, is_over, key in sorted(events, key=lambda event: event[:2]):
        size = needs[key].size
        if not is_over:
            gaps = zip(edges[::2], edges[1::2], strict=True)
            offsets[key] = next(start for start, end in gaps if end - start >= size)
        for edge in offsets[key], offsets[key] + size:
            at = bisect(edges, edge)
            if at and edges[at - 1] == edge:
                del edges[at - 1]
            else:
                edges.insert(at, edge)
    return offsets, max((offsets[key] + need.size for key, need in needs.items()), default=0)
