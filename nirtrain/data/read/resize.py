"""Bilinear resizing of float pictures, with the same bits on every CPU.

Pillow resizes 8-bit pictures in integers, which is exact. For floats its Arm builds fuse each
product with its sum, and so round differently. Here the two are separate NumPy calls.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import Resize


class Taps(NamedTuple):
    """The rows that each new row is a weighted sum of. Both arrays are (taps, new rows)."""

    rows: NDArray[np.intp]
    weights: NDArray[np.float64]


def resize_floats(band: NDArray[Any], size: tuple[int, int], how: Resize) -> NDArray[np.float32]:
    """Return one channel of a picture as float32, at a new (height, width)."""
    height, width = band.shape
    new_height, new_width = size
    kept_height, kept_width = float(height), float(width)
    if how == "crop":
        ratio = new_width / new_height
        if width / height > ratio:
            kept_width = ratio * height
        elif width / height < ratio:
            kept_height = width / ratio
    columns = np.ascontiguousarray(band.T, np.float32)
    narrowed = _resize_rows(columns, kept_width, new_width)
    return _resize_rows(np.ascontiguousarray(narrowed.T), kept_height, new_height)


def _resize_rows(values: NDArray[np.float32], kept: float, count: int) -> NDArray[np.float32]:
    """Return `count` rows that span the middle `kept` rows of `values`."""
    if len(values) == kept == count:
        return values
    total = np.zeros((count, values.shape[1]))
    for rows, weights in zip(*_taps(len(values), kept, count), strict=True):
        total += values[rows] * weights[:, None]
    return total.astype(np.float32)


@lru_cache(maxsize=64)
def _taps(length: int, kept: float, count: int) -> Taps:
    """Return a triangle filter, which widens as the picture shrinks so that no row is skipped."""
    margin = (length - kept) / 2
    # Pillow holds the edges of a crop as float32, and 8-bit pictures are cropped there too.
    start = np.float32(margin)
    end = np.float32(margin + kept)
    step = float(end - start) / count
    radius = max(step, 1.0)
    centres = float(start) + (np.arange(count) + 0.5) * step
    first_rows = (centres - radius + 0.5).astype(np.intp).clip(min=0)
    end_rows = (centres + radius + 0.5).astype(np.intp).clip(max=length)
    rows = first_rows + np.arange((end_rows - first_rows).max())[:, None]
    distances = np.abs((rows - centres + 0.5) * (1 / radius))
    weights = (1 - distances).clip(min=0) * (rows < end_rows)
    totals = weights.cumsum(axis=0)[-1]  # unlike `sum`, this adds in one fixed order
    return Taps(rows.clip(max=length - 1), weights / totals)
