"""Max and average pooling, and their gradients."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np

from nirtrain.backends.cpu.code import Code, Floats, Int, Table
from nirtrain.backends.cpu.kernels.moving import clear
from nirtrain.backends.cpu.tape import ITEMS, Job, Ref, grid, table
from nirtrain.backends.cpu.target import LANES
from nirtrain.backends.cpu.view import View
from nirtrain.backends.llvm.code import Variable
from nirtrain.backends.llvm.functions import beats
from nirtrain.backends.llvm.values import Float
from nirtrain.backends.window import Window

LARGEST_UNROLLED = 4
"""The largest window side that `maxima_kernel` unrolls."""


def _taps(
    code: Code, offsets: list[Int], taps: Table, area: Int, start: int
) -> Iterable[tuple[Int, Float]]:
    """Return each tap's offset and number: unrolled if `offsets` has them all, else as a loop."""
    if offsets:
        return [(offsets[tap], code.zeros.like(tap)) for tap in range(start, len(offsets))]
    return ((taps[tap], tap.in_lanes().converted()) for tap in code.range(start, area))


def pool_kernel(
    code: Code,
    x: Floats,
    places: Table,
    count: Int,
    taps: Table,
    area: Int,
    width: Int,
    y: Floats,
    choices: Floats,
    y_step: Int,
    *,
    takes_max: bool,
    unrolled: int,
) -> None:
    """Pool the window at each of `count` places. A max-pool also stores which tap won."""
    offsets = [taps[tap] for tap in range(unrolled)]
    for place in code.range(0, count):
        corner = x + places[place]
        for channel in code.range(0, width, LANES):
            result = Variable(corner[channel])
            choice = Variable(code.zeros)
            for offset, tap in _taps(code, offsets, taps, area, start=1):
                value = corner[offset + channel]
                if takes_max:
                    better = beats(value, result.value)
                    choice.value = better.choose(tap, choice.value)
                    result.value = better.choose(value, result.value)
                else:
                    result.value += value
            out = place * y_step + channel
            if takes_max:
                y[out], choices[out] = result.value, choice.value
            else:
                y[out] = result.value / area.in_lanes().converted()


def maxima_kernel(
    code: Code,
    samples: Int,
    all_x: Floats,
    x_step: Int,
    height: Int,
    lines: Table,
    width: Int,
    columns: Table,
    pitch: Int,
    all_y: Floats,
    y_step: Int,
    *,
    size: int,
) -> None:
    """Write each window's maximum. The tables have `size` offsets for each row or column of y."""
    for sample in code.range(0, samples):
        for row in code.range(0, height):
            starts = [all_x + sample * x_step + lines[row * size + tap] for tap in range(size)]
            for column in code.range(0, width):
                offsets = [columns[column * size + tap] for tap in range(size)]
                y = all_y + sample * y_step + (row * width + column) * pitch
                for channel in code.range(0, pitch, LANES):
                    by_row = [
                        reduce(np.maximum, [start[offset + channel] for offset in offsets])
                        for start in starts
                    ]
                    y[channel] = reduce(np.maximum, by_row)


def unpool_kernel(
    code: Code,
    dx: Floats,
    places: Table,
    count: Int,
    taps: Table,
    area: Int,
    width: Int,
    dy: Floats,
    choices: Floats,
    y_step: Int,
    choice_step: Int,
    *,
    takes_max: bool,
    unrolled: int,
    overlaps: bool,
) -> None:
    """Send each `dy` to the tap that won, or share it evenly. Overlapping windows add up."""
    offsets = [taps[tap] for tap in range(unrolled)]
    for place in code.range(0, count):
        corner = dx + places[place]
        for channel in code.range(0, width, LANES):
            gradient = dy[place * y_step + channel]
            choice = choices[place * choice_step + channel]
            for offset, tap in _taps(code, offsets, taps, area, start=0):
                if takes_max:
                    share = (choice == tap).choose(gradient, 0)
                else:
                    share = gradient / area.in_lanes().converted()
                corner[offset + channel] = corner[offset + channel] + share if overlaps else share


def _call(
    job: Job, kernel: Any, x: View, y: View, choice: View | None, window: Window, **variant: bool
) -> None:
    places = x.places(window)
    taps = x.taps(window)
    job.call(
        kernel,
        x.ref.spanning(places.last + taps.last + x.pitch),
        *(places, places.count, taps, window.area, x.pitch),
        *(y.ref, (choice or y).ref, y.pixel_step, (choice or y).pixel_step),
        takes_max=choice is not None,
        unrolled=4 if window.area == 4 else 0,
        **variant,
    )
    job.cost += 3 * window.places * window.area * x.pitch / LANES


def pool(job: Job, x: View, y: View, choice: View | None, window: Window) -> None:
    _call(job, pool_kernel, x, y, choice, window)


def suits_maxima(x: View, window: Window) -> bool:
    """Return whether the window is small, and covers part of the image wherever it stands."""
    starts_inside = max(window.top, window.left) < window.size
    last_row = (window.height - 1) * window.stride - window.top
    last_column = (window.width - 1) * window.stride - window.left
    ends_inside = last_row < x.shape[1] and last_column < x.shape[2]
    return (
        window.size <= LARGEST_UNROLLED and window.dilation == 1 and starts_inside and ends_inside
    )


def maxima(job: Job, x: View, y: View, window: Window) -> None:
    """Record a max-pool with no padded copy. A tap outside the image reads the nearest pixel."""

    def taps(places: int, padding: int, length: int, step: int) -> Ref:
        wanted = grid((places, window.stride), (window.size, 1)).each - padding
        return table(wanted.clip(0, length - 1) * step)

    job.call(
        maxima_kernel,
        *(ITEMS, x.ref.spanning(x.pixels * x.pitch), x.stride),
        *(window.height, taps(window.height, window.top, x.shape[1], x.line)),
        *(window.width, taps(window.width, window.left, x.shape[2], x.pitch)),
        *(x.pitch, y.ref, y.stride),
        size=window.size,
    )
    job.cost += 3 * window.places * window.area * x.pitch / LANES


def unpool(job: Job, dx: View, dy: View, choice: View | None, window: Window) -> None:
    overlaps = window.stride < window.span
    if (window.stride, window.dilation, window.reach) != (window.size, 1, dx.shape[1:3]):
        clear(job, dx.ref)
    _call(job, unpool_kernel, dx, dy, choice, window, overlaps=overlaps)
