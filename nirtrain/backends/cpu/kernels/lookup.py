"""Kernels that select some of a sample's channels, or look up rows of a table by index."""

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
    """Copy runs of up to one vector. `runs` has each one's source, target and length."""
    for run in code.range(0, 3 * count, 3):
        start = source + runs[run]
        out = target + runs[run + 1]
        mask = runs[run + 2].first_lanes()
        for sample in code.range(0, samples):
            out.store_some(sample * target_step, start.load_some(sample * source_step, mask), mask)


def pick_channels(job: Job, x: View, channels: Sequence[int], y: View) -> None:
    """Copy to `y` those of the `channels` that `x` has, and leave the rest of `y` alone."""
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
    """Copy `width` floats from the table's row for each of a sample's `count` indices."""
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
    dy: Floats,
    dy_step: Int,
    pitch: Int,
    out: Floats,
    width: Int,
    *,
    resume: bool,
) -> None:
    """Sum the gradient of a table's `rows` rows from `first_row` on.

    Every task reads all the samples in order, and takes only the indices of its own rows. So the
    order of each sum does not depend on the threads.
    """
    if not resume:
        for i in code.range(0, rows * width, LANES):
            out[i] = code.zeros
    for sample in code.range(0, samples):
        for at in code.range(0, count):
            index = (indices + (sample * index_step + at)).load()
            row = code.int(row_number(index, last_row)) - first_row
            with code.when((row >= 0) & (row < rows)):
                for i in code.range(0, width, LANES):
                    term = dy[sample * dy_step + at * pitch + i]
                    out[row * width + i] = out[row * width + i] + term


def scatter(
    indices: View, dy: View, gradient: Matrix, panel: Panel, resume: bool, job: Job, out: Ref
) -> None:
    samples = dy.shape[0]
    count = indices.channels
    all_indices = indices.ref.by(0).spanning((samples - 1) * indices.stride + count)
    reach = (samples - 1) * dy.stride + (count - 1) * dy.pitch + panel.width
    job.call(
        scatter_kernel,
        *(
            Times(variable=FIRST),
            ITEMS,
            gradient.rows - 1,
            samples,
            count,
            all_indices,
            indices.stride,
        ),
        *((dy.ref + panel.column).by(0).spanning(reach), dy.stride, dy.pitch, out, panel.width),
        resume=resume,
    )
    job.cost += whole_vectors(panel.width) / LANES * (2 + 10 * samples * count / gradient.rows)
