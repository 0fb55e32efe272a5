"""Finding the values that stand for black and for white in an array of pictures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

WHITES = (1.0, 255.0, 65535.0)
OVERSHOOT = 1.25
"""Resampling and noise take a float picture somewhat past its white."""


def pixel_range(
    inputs: NDArray[Any], rows: NDArray[np.int64], low: float, high: float
) -> tuple[float, float]:
    """Return the values that become 0 and 1, given the extremes of those rows.

    That is a usual range if the pixels fill much of it, and otherwise the pixels' own.
    """
    if inputs.itemsize == 1:
        return 0.0, float(np.iinfo(inputs.dtype).max)
    flat = inputs.reshape(len(inputs), -1)
    some = flat[rows[:: len(rows) // 500 + 1], :: flat.shape[1] // 2000 * 2 + 1]
    dark, bright = np.quantile(some.astype(np.float64), [0.001, 0.999], method="nearest").tolist()
    # Hot pixels and no-data codes would squeeze all else into a corner.
    reach = 8 * (bright - dark)
    if reach and low < dark - reach:
        low = dark
    if reach and high > bright + reach:
        high = bright
    for white in WHITES:
        is_within = -white * (OVERSHOOT - 1) <= low and high <= white * OVERSHOOT
        if is_within and high - low > white / 4:
            return 0.0, white
    if low <= 0 <= high or low == high:
        return 0.0, max(high, -low) or 1.0
    return low, high
