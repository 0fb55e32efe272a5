"""A picture's grain: its faint, fine detail, such as a sensor's noise or a surface's texture.

Two parts under a fixed camera can have the same thumbnail. Only a copy has the same grain too.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.statistics import blocks

Grains = NDArray[np.int8]

SIDE = 12
WIDTH = SIDE * SIDE
EDGE = 2.5
"""Contrast of over this many times the lower quartile is an edge, which look-alikes share."""

LEAST_CORRELATION = 0.4
"""Unrelated grains correlate by 0 +/- 0.1, and those of a copy saved as JPEG by about 0.75."""


def grains(pixels: NDArray[Any]) -> Grains:
    """Return a row of detail for each picture. It is all 0 if a side is under 24 pixels.

    Each value is a - b - c + d for a square of four cells, so smooth shading cancels.
    """
    count, height, width, channels = pixels.shape
    found = np.zeros((count, WIDTH), np.int8)
    if min(height, width) < 2 * SIDE:
        return found
    down = _cells(height)
    across = _cells(width).T
    done = 0
    for block in blocks(pixels, np.arange(count)):
        green = block.reshape(-1, height, width, channels)[..., channels // 2]
        rows = (_levels(green).reshape(-1, width) @ across).reshape(len(block), height, -1)
        cells = (down @ rows).reshape(-1, 2, SIDE, 2, SIDE).transpose(1, 3, 0, 2, 4)
        (a, b), (c, d) = cells.reshape(2, 2, -1, WIDTH)
        detail = a - b - c + d
        contrast = np.abs(detail) + np.abs(a + b - c - d) + np.abs(a - b + c - d)
        edge = EDGE * np.partition(contrast, WIDTH // 4)[:, [WIDTH // 4]]
        scaled = np.rint(detail * (127 / np.maximum(edge, 1)))
        found[done : done + len(block)] = np.where(contrast <= edge, scaled, 0)
        done += len(block)
    return found


def differ(first: Grains, second: Grains, usual: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Return whether each pair of rows is unrelated. A row of zeros tells nothing.

    `usual` is the set's mean grain, such as that of a background which every picture has.
    """
    a = np.where(first != 0, first - usual, 0)
    b = np.where(second != 0, second - usual, 0)
    lengths = np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))
    return np.asarray((a * b).sum(axis=1) < LEAST_CORRELATION * lengths)


def _cells(size: int) -> NDArray[np.float32]:
    """Return a matrix whose rows each add up a run of pixels. Row SIDE + k continues row k."""
    run = min(size // (2 * SIDE), 64)  # which keeps every sum exact in float32
    matrix = np.zeros((2 * SIDE, size), np.float32)
    for row in range(SIDE):
        start = row * size // SIDE
        matrix[row, start : start + run] = 1
        matrix[SIDE + row, start + run : start + 2 * run] = 1
    return matrix


def _levels(channel: NDArray[Any]) -> NDArray[np.float32]:
    """Return pictures of any type as whole numbers from 0 to 255."""
    if channel.dtype == np.uint8:
        return channel.astype(np.float32)
    raised = channel - channel.min(axis=(1, 2), keepdims=True).astype(np.float64)
    peaks = raised.max(axis=(1, 2), keepdims=True)
    return np.asarray(np.rint(raised * (255 / np.where(peaks > 0, peaks, 1))), np.float32)
