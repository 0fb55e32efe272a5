"""The forward pass of a depthwise convolution, which needs no padded copy of the image.

A few neighbouring outputs in a row share each pixel that is loaded. Taps are summed in order.
"""

from nirtrain.backends.base import Matrix
from nirtrain.backends.cpu.code import Code, Floats, Int, Rest
from nirtrain.backends.cpu.kernels.finish import Finish, Finishing, Recipe
from nirtrain.backends.cpu.tape import ITEMS, Job, existing
from nirtrain.backends.cpu.target import LANES, SUMS_IN_REGISTERS
from nirtrain.backends.cpu.view import PANEL, View, bias_row, whole
from nirtrain.backends.llvm.code import Variable
from nirtrain.backends.window import Window

NEIGHBOURS = min(7, SUMS_IN_REGISTERS - 2)
"""The number of outputs in a row that are summed at once."""

LARGEST_SIZE = 9
"""The largest side of a window, since a row of the window is unrolled."""


def depthwise_kernel(
    code: Code,
    samples: Int,
    pitch: Int,
    all_x: Floats,
    x_step: Int,
    x_height: Int,
    x_width: Int,
    y: Floats,
    y_step: Int,
    height: Int,
    width: Int,
    top: Int,
    left: Int,
    weights: Floats,
    bias: Floats,
    rest: Rest,
    *,
    size: int,
    stride: int,
    dilation: int,
    finish: Recipe | None,
) -> None:
    finishing = finish and Finishing(code, rest, finish)
    blank = code.scratch(1)
    blank[0] = code.zeros
    # For each input pixel along the row, the (neighbour, tap) pairs that read it.
    readers: dict[int, list[tuple[int, int]]] = {}
    for neighbour in range(NEIGHBOURS):
        for tap in range(size):
            readers.setdefault(neighbour * stride + tap * dilation, []).append((neighbour, tap))

    def sums_at(x: Floats, row: Int, column: Int, channel: Int, has_edge: bool) -> list[Variable]:  # type: ignore[type-arg]
        panel = channel & -PANEL
        tap_step = (pitch - panel).at_most(PANEL)
        filters = weights + panel * size**2 + (channel - panel)
        sums = [Variable(bias[channel]) for _ in range(NEIGHBOURS)]
        for down in code.range(0, size):
            line = row + down * dilation
            with code.when((line >= 0) & (line < x_height)):
                factors = [filters[(down * size + tap) * tap_step] for tap in range(size)]
                pixel = x + (line * x_width + column) * pitch + channel
                for across in sorted(readers):
                    at = pixel + across * pitch
                    if has_edge:
                        is_inside = (column + across >= 0) & (column + across < x_width)
                        at = Floats(is_inside.choose(at.address, blank.address))
                    for neighbour, tap in readers[across]:
                        sums[neighbour].value = at[0].fma(factors[tap], sums[neighbour].value)
        return sums

    def neighbours(sample: Int, row: Int, first: Int, has_edge: bool) -> None:
        corner = all_x + sample * x_step, row * stride - top, first * stride - left
        start = sample * y_step + row * width * pitch
        for channel in code.range(0, pitch, LANES):
            # Store in reverse, so that the true last pixel overwrites those past the end.
            for index, total in reversed(list(enumerate(sums_at(*corner, channel, has_edge)))):
                pixel = start + (first + index).at_most(width - 1) * pitch
                value = finishing(total.value, pixel, channel) if finishing else total.value
                y[pixel + channel] = value

    for sample in code.range(0, samples):
        for row in code.range(0, height):
            for first in code.range(0, width, NEIGHBOURS):
                column = first * stride - left
                is_inside = (column >= 0) & (column + max(readers) < x_width)
                for has_edge in False, True:
                    with code.when(~is_inside if has_edge else is_inside):
                        neighbours(sample, row, first, has_edge)


def depthwise(
    job: Job,
    x: View,
    weight: Matrix,
    bias: Matrix | None,
    window: Window,
    y: View,
    finish: Finish | None,
) -> None:
    job.call(
        depthwise_kernel,
        *(ITEMS, y.pitch, x.ref.spanning(x.pixels * y.pitch), x.stride, *x.shape[1:3]),
        *(y.ref, y.stride, *y.shape[1:3], window.top, window.left),
        existing(whole(weight)).spanning(window.area * y.pitch),
        bias_row(bias, y).spanning(y.pitch),
        *(finish.arguments(job, 0, y.pitch) if finish else ()),
        size=window.size,
        stride=window.stride,
        dilation=window.dilation,
        finish=finish and finish.recipe,
    )
    job.cost += y.pixels * (2 * window.area + 4) * y.pitch / LANES
