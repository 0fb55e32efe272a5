"""Products in 8-bit integers: how their two factors are rounded, in plain NumPy.

An input becomes whole numbers from 0 to 127, and a weight whole numbers from -127 to 127. Their
sums are exact in any order, so every CPU gives the same bytes. All back ends round a weight with
`rounded_weight`. `rounded_input` is the reference for their own kernels.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.window import Window

Array = NDArray[Any]

LARGEST_WEIGHT = 126
"""The largest weight, in steps of its column's scale. Rounding may add up to 1."""

INPUT_STEPS = 126.99
"""An input's range is cut into just under 127 steps, so that no rounding can reach 128."""

SMALLEST_RANGE = 1e-20
"""The least range, which saves a division by 0."""

WORD = 4
"""The terms of a sum that lie together in 32 bits."""

BLOCK = 4
"""The words whose products AVX2 adds up in 16 bits, before it widens the sums."""

LARGEST_BLOCK_SUM = 250
"""Eight weights share a 16-bit sum. If those of one sign add up to 250, rounding can make that
258, and 258 * 127 still fits."""


@dataclass(frozen=True, eq=False)
class UsualInput:
    """The expected statistics of each channel of a product's input."""

    mean: Array
    mean_square: Array


@dataclass(frozen=True)
class IntegerWeight:
    """A weight and its bias, such that `y = (x * balance) @ values * scales + bias`."""

    balance: NDArray[np.float32]
    values: NDArray[np.int8]
    scales: NDArray[np.float32]
    bias: NDArray[np.float32]


def rounded_weight(
    weight: Array, bias: Array | None, usual: UsualInput, window: Window
) -> IntegerWeight:
    """Round a weight, which has a row for each tap and channel, with a scale for each column."""
    balance = _balance(weight, usual)
    by_row = np.tile(balance, window.area)[:, None]
    balanced = weight.astype(np.float32, copy=False) / by_row
    scales = _column_scales(balanced, window)
    with np.errstate(invalid="ignore"):  # a weight that is not finite shows in its scale
        steps = balanced / scales
        rounded = _rounded_along_taps(steps, window)
        values = rounded.astype(np.int8)

    # Inputs are mostly positive, so the rounding errors of a column do not cancel. The bias makes
    # up for what they add to the usual input (Nagel et al. 2019).
    usual_rows = np.tile(usual.mean, window.area)[:, None] * by_row
    lost = ((steps - rounded) * usual_rows.astype(np.float32)).sum(axis=0) * scales
    corrected = lost if bias is None else lost + bias.ravel()
    return IntegerWeight(balance, values, scales, corrected.astype(np.float32))


def _balance(weight: Array, usual: UsualInput) -> NDArray[np.float32]:
    """Return a factor for each channel of the input, by which its weights are divided.

    A loud channel would take the whole range of the integers, and leave none for the quiet ones.
    This gives each channel's input and weights the same size (Xiao et al. 2023).
    """
    channels = len(usual.mean)
    row_squares = np.square(weight).sum(axis=1, dtype=np.float64)
    weight_size = np.sqrt(row_squares.reshape(-1, channels).mean(axis=0))
    weight_size = np.maximum(weight_size, weight_size.max() / 1000 + SMALLEST_RANGE)
    input_size = np.sqrt(usual.mean_square, dtype=np.float64)
    # A channel that is usually silent may still be loud in some picture.
    input_size += input_size.mean() + SMALLEST_RANGE
    balance = np.sqrt(weight_size / input_size)
    relative: NDArray[np.float32] = (balance / balance.max()).astype(np.float32)
    return relative


def _column_scales(weight: Array, window: Window) -> NDArray[np.float32]:
    """Return the smallest scales at which no weight, and no 16-bit sum, overflows."""
    # The first two terms of each word go to one 16-bit sum, and the last two to another.
    blocks = in_words(weight, window).reshape(-1, BLOCK, 2, 2, weight.shape[1])
    positive = np.maximum(blocks, 0).sum(axis=(1, 3))
    negative = positive - blocks.sum(axis=(1, 3))
    largest_sum = np.maximum(positive, negative).max(axis=(0, 1))
    largest = np.abs(weight).max(axis=0)
    scales = np.maximum(largest / LARGEST_WEIGHT, largest_sum / LARGEST_BLOCK_SUM)
    floored: NDArray[np.float32] = np.maximum(scales, np.float32(SMALLEST_RANGE))
    return floored


def _rounded_along_taps(steps: Array, window: Window) -> Array:
    """Round each tap's weights, and pass their errors on to the next tap.

    Neighbouring pixels are alike, so errors that cancel between taps mostly cancel in the sum.
    """
    taps = steps.reshape(window.area, -1)
    rounded = np.empty_like(taps)
    wanted = taps[0]
    for tap in range(window.area):
        if tap:
            wanted = taps[tap] + (wanted - rounded[tap - 1])
        rounded[tap] = np.rint(wanted)
    return rounded.reshape(steps.shape)


def in_words(weight: Array, window: Window) -> Array:
    """Return a weight as (word, term, column), in whole blocks.

    Each row of the window begins a new word. Zeros fill the gaps.
    """
    columns = weight.shape[1]
    by_window_row = weight.reshape(window.size, -1, columns)
    gap = -by_window_row.shape[1] % WORD
    if gap:
        by_window_row = np.pad(by_window_row, ((0, 0), (0, gap), (0, 0)))
    words = by_window_row.reshape(-1, WORD, columns)
    gap = -len(words) % BLOCK
    if gap:
        words = np.pad(words, ((0, gap), (0, 0), (0, 0)))
    return words


def rounded_input(x: Array, balance: Array, window: Window) -> tuple[Array, Array]:
    """Return images as whole numbers of steps, and the size of those steps.

    Each pixel has a step of its own under a window of one pixel, and otherwise each image has.
    A range always holds zero, so zero stays exact. The numbers span at most 127, and a kernel
    shifts them to begin at 0.
    """
    balanced = x.astype(np.float32) * balance
    axes = (3,) if window.size == 1 else (1, 2, 3)
    low = balanced.min(axis=axes, keepdims=True, initial=0)
    high = balanced.max(axis=axes, keepdims=True, initial=0)
    extent = high - low + SMALLEST_RANGE
    return np.rint(balanced * (INPUT_STEPS / extent)), extent * (1 / INPUT_STEPS)
