"""Kernels that need no vectors, in plain Numba. Each takes a pointer to its arguments.

Jobs call them by name, so that Numba is imported only to compile.
"""

from typing import Any

from numba.extending import register_jitable

from nirtrain.backends.base import swap_down
from nirtrain.backends.compiled.kernels.pointers import atomic_add, floats, longs

register_jitable(inline="always")(swap_down)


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
