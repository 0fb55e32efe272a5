"""Kernels that choose: some of a sample's channels, or the rows of a table that it names."""

from collections.abc import Sequence

from nirtrain.backends.base import Matrix
from nirtrain.backends.cpu.code import Code, Floats, Int, Table
from nirtrain.backends.cpu.driver import FIRST
from nirtrain.backends.cpu.tape import ITEMS, Job, Ref, Times, table
from nirtrain.backends.cpu.target import LANES, whole_vectors
from nirtrain.backends.cpu.view import Panel, View
from nirtrain.backends.llvm.functions import row_number


def runs_kernel(
    code: Code,
    samples: Int,
    count: Int,
    runs: Table,
    source: Floats,
    source_step: Int,
    target: Floats,
    target_step: Int,
) -> None:
    for run in code.range(0, 3 * count, 3):
        start, out, real = source + runs[run], target + runs[run + 1], runs[run + 2].first_lanes()
        for sample in code.range(0, samples):
            out.store_some(sample * target_step, start.load_some(sample * source_step, real), real)


def pick_channels(job: Job, x: View, channels: Sequence[int], y: View) -> None:
    """`y` gets each of these channels that `x` has; its others are left alone."""
    runs: list[list[int]] = []
    for place, channel in enumerate(channels):
        if 0 <= channel < x.channels:
            start, out, length = runs[-1] if runs else (0, 0, LANES)
            if (start + length, out + length) == (channel, place) and length < LANES:
                runs[-1][2] += 1
            else:
                runs.append([channel, place, 1])
    if runs:
        job.call(runs_kernel, ITEMS, len(runs), table(runs), x.ref, x.stride, y.ref, y.stride)
        job.cost += 4 * len(runs)


def lookup_kernel(
    code: Code,
    samples: Int,
    count: Int,
    indices: Floats,
    index_step: Int,
    rows: Floats,
    last_row: Int,
    width: Int,
    out: Floats,
    out_step: Int,
    pitch: Int,
) -> None:
    for sample in code.range(0, samples):
        for at in code.range(0, count):
            row = code.int(row_number((indices + (sample * index_step + at)).load(), last_row))
            for i in code.range(0, width, LANES):
                out[sample * out_step + at * pitch + i] = rows[row * width + i]


def lookup(job: Job, indices: View, panel: Panel, rows: int, y: View) -> None:
    out = (y.ref + panel.column).spanning((y.pixels - 1) * y.pitch + panel.width)
    job.call(
        lookup_kernel,
        *(ITEMS, indices.channels, indices.ref, indices.stride),
        *(panel.ref, rows - 1, panel.width, out, y.stride, y.pitch),
    )
    job.cost += 10 * indices.channels * panel.width / LANES


def scatter_kernel(
    code: Code,
    first_row: Int,
    rows: Int,
    last_row: Int,
    samples: Int,
    count: Int,
    indices: Floats,
    index_step: Int,
    slopes: Floats,
    slope_step: Int,
    pitch: Int,
    out: Floats,
    width: Int,
    *,
    resume: bool,
) -> None:
    """Every task reads all the samples, in order, and takes those that name its own rows."""
    if not resume:
        for i in code.range(0, rows * width, LANES):
            out[i] = code.zeros
    for sample in code.range(0, samples):
        for at in code.range(0, count):
            index = (indices + (sample * index_step + at)).load()
            row = code.int(row_number(index, last_row)) - first_row
            with code.when((row >= 0) & (row < rows)):
                for i in code.range(0, width, LANES):
                    slope = slopes[sample * slope_step + at * pitch + i]
                    out[row * width + i] = out[row * width + i] + slope


def scatter(
    indices: View, dy: View, gradient: Matrix, panel: Panel, resume: bool, job: Job, out: Ref
) -> None:
    samples, count = dy.shape[0], indices.channels
    names = indices.ref.by(0).spanning((samples - 1) * indices.stride + count)
    reach = (samples - 1) * dy.stride + (count - 1) * dy.pitch + panel.width
    job.call(
        scatter_kernel,
        *(Times(variable=FIRST), ITEMS, gradient.rows - 1, samples, count, names, indices.stride),
        *((dy.ref + panel.column).by(0).spanning(reach), dy.stride, dy.pitch, out, panel.width),
        resume=resume,
    )
    job.cost += whole_vectors(panel.width) / LANES * (2 + 10 * samples * count / gradient.rows)
