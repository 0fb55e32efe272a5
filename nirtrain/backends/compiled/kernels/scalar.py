"""Kernels that need no vectors, in plain Numba. Each takes a pointer to its arguments."""

from typing import Any

from numba.extending import register_jitable

from nirtrain.backends.base import swap_down
from nirtrain.backends.compiled.pointers import atomic_add, floats, ints, longs

register_jitable(swap_down)


def shuffle(given: Any) -> None:
    swap_down(longs(given[0]), longs(given[1]), given[2])


def sum_channels(given: Any) -> None:
    x, step, channels = floats(given[1]), given[2], given[3]
    out, out_step = floats(given[4]), given[5]
    for sample in range(given[0]):
        total = x[sample * step]
        for channel in range(1, channels):
            total += x[sample * step + channel]
        out[sample * out_step] = total


def argmax(given: Any) -> None:
    x, step, channels = floats(given[1]), given[2], given[3]
    index, top, out_step = floats(given[4]), floats(given[5]), given[6]
    for sample in range(given[0]):
        best, largest = 0, x[sample * step]
        for channel in range(1, channels):
            value = x[sample * step + channel]
            best = channel if value > largest else best
            largest = value if value > largest else largest
        index[sample * out_step], top[sample * out_step] = best, largest


def count_equal(given: Any) -> None:
    a, a_step, b, b_step = floats(given[1]), given[2], floats(given[3]), given[4]
    equal = 0
    for sample in range(given[0]):
        equal += a[sample * a_step] == b[sample * b_step]
    atomic_add(given[5], equal)


def augment(given: Any) -> None:
    """See `Images.moves`."""
    moves, step, cutout = ints(given[1]), given[4], given[8]
    height, width, channels = given[5], given[6], given[7]
    for sample in range(given[0]):
        flip, down, right = moves[5 * sample], moves[5 * sample + 1], moves[5 * sample + 2]
        top, left = moves[5 * sample + 3], moves[5 * sample + 4]
        source, out = floats(given[2] + 4 * sample * step), floats(given[3] + 4 * sample * step)
        for y in range(height):
            row_is_inside = 0 <= y - down < height
            row_is_cut = top <= y < top + cutout
            for x in range(width):
                kept = row_is_inside & (x - right >= 0) & (x - right < width)
                kept &= ~(row_is_cut & (left <= x) & (x < left + cutout))
                column = width - 1 - (x - right) if flip else x - right
                start = ((y - down) * width + column) * channels
                for channel in range(channels):
                    out[(y * width + x) * channels + channel] = (
                        source[start + channel] if kept else 0
                    )
