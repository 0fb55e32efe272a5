"""Dense layers and their gradients.

A small layer is split among the threads by sample, in the job that runs the layers around it. A
large one gets a stage to itself, with a job for each panel of the weight.
"""

from functools import partial

import numpy as np

from nirtrain.backends.base import Matrix
from nirtrain.backends.cpu import sparse_dense
from nirtrain.backends.cpu.driver import ON_ENTRY
from nirtrain.backends.cpu.gradients import Gradients
from nirtrain.backends.cpu.kernels.finish import Finish
from nirtrain.backends.cpu.kernels.moving import transpose
from nirtrain.backends.cpu.kernels.product import DEEPEST, Rows, product
from nirtrain.backends.cpu.sparse_dense import GRAIN, LARGE_BATCH
from nirtrain.backends.cpu.tape import Job, Ref, Tape, existing, grid, per_thread
from nirtrain.backends.cpu.target import LANES, whole_vectors
from nirtrain.backends.cpu.view import PANEL, Panel, View, new_view, panels, whole
from nirtrain.backends.cutting import runs

TILE_ROWS = 6

SMALL_WEIGHT = 16_384
"""A weight of at most this many floats is always split by sample."""

LARGE_WEIGHT = 131_072
"""A weight of more floats than this is always split by panel."""

FAR_FLOATS = 2_000_000
"""A batch of inputs with more floats than this is not in cache, and is prefetched."""


def _splits_by_sample(weight: Matrix, samples: int) -> bool:
    """Return whether every core should read all the weights, rather than all the samples."""
    floats = weight.rows * whole_vectors(weight.columns)
    return floats <= SMALL_WEIGHT or (floats <= LARGE_WEIGHT and weight.columns <= samples)


def sums_as_it_goes(gradient: Matrix, samples: int) -> bool:
    """Return whether partial sums of a gradient cost less than keeping the batch for later."""
    return samples >= LARGE_BATCH and len(whole(gradient)) <= SMALL_WEIGHT


def _each_sample(x: View, column: int = 0) -> Rows:
    return Rows(x.ref + column, grid(step=x.stride))


def skips_zeros(x: View, weight: Matrix) -> bool:
    groups = sparse_dense.groups(weight, x.shape[0])
    return any(sparse_dense.pays(x, weight, group) for group in groups)


def forward(
    tape: Tape, x: View, weight: Matrix, bias: Matrix | None, y: View, finish: Finish | None
) -> None:
    """Record y = x @ weight + bias. `finish` must be None for a layer that `skips_zeros`."""
    by_sample = _splits_by_sample(weight, tape.samples)

    def next_job() -> Job:
        job = tape.by_sample() if by_sample else Job(tape.samples, largest_grain=192)
        job.unit = TILE_ROWS
        return job

    jobs = []
    for group in sparse_dense.groups(weight, tape.samples):
        if sparse_dense.pays(x, weight, group):
            job = next_job()
            jobs.append(job)
            if not by_sample:
                job.least_grain = GRAIN
            sparse_dense.forward(job, x, weight, bias, group, y)
            continue
        for panel in group:
            job = next_job()
            jobs.append(job)
            start = existing(whole(bias)) + panel.column if bias else None
            columns = grid((weight.rows, 1))
            out = _each_sample(y, panel.column)
            operands = _each_sample(x), columns, panel.ref, panel.width, out, panel.width, start
            used = weight.columns - panel.column
            product(job, *operands, finish=finish, paired=weight.is_rounded, used_columns=used)
    if not by_sample:
        tape.stage(*jobs)


def input_gradient(tape: Tape, dy: View, weight: Matrix, first_row: int = 0) -> View:
    """Record dx = dy @ weight[first_row:].T. A panel of dx comes from `PANEL` of those rows."""
    dx = new_view(tape.samples, (1, 1, weight.rows - first_row), staggered=False)
    filters = grid((weight.columns, 1))
    by_sample = _splits_by_sample(weight, tape.samples)
    jobs = []
    for first, blocks, rows in runs(dx.channels, PANEL):
        width = whole_vectors(rows)
        block = weight.columns * width
        job = tape.by_sample() if by_sample else Job(blocks, largest_grain=1)
        transposed = per_thread(block * (blocks if by_sample else 1))
        for panel in panels(weight):
            source = panel.ref + (first_row + first) * panel.width
            target = transposed + panel.column * width
            size = (rows, min(PANEL, weight.columns - panel.column))
            step = PANEL * panel.width
            if by_sample:
                batches = blocks, step, block
                transpose(job, source, panel.width, target, width, size, batches, ON_ENTRY)
            else:
                transpose(job, source.by(step), panel.width, target, width, size)
        if by_sample and sparse_dense.pays_backward(dy, weight, blocks):
            sparse_dense.input_gradient(job, dy, transposed, blocks, dx)
        elif by_sample:
            a = _each_sample(dy)
            out = _each_sample(dx, first)
            shifts = np.outer(np.arange(blocks), (0, block, PANEL))
            product(
                job,
                a,
                filters,
                transposed,
                width,
                out,
                width,
                batches=shifts,
                paired=weight.is_rounded,
            )
        else:
            a = Rows(dy.ref.by(0), grid((tape.samples, dy.stride)))
            out = Rows((dx.ref + first).by(PANEL), grid((tape.samples, dx.stride)))
            product(job, a, filters, transposed, width, out, width, paired=weight.is_rounded)
            jobs.append(job)
    if not by_sample:
        tape.stage(*jobs)
    return dx


def sum_over_samples(
    x: View, dy: View, panel: Panel, job: Job, out: Ref, *, resume: bool, paired: bool
) -> None:
    """Record one panel of x.T @ dy. The job's items are its rows."""
    product(
        job,
        Rows(x.ref.by(1), grid(step=1)),
        grid((x.shape[0], x.stride)),
        (dy.ref + panel.column).by(0),
        dy.stride,
        Rows(out, grid(step=panel.width)),
        panel.width,
        resume=resume,
        cold="a" if x.shape[0] * x.stride > FAR_FLOATS else "",
        paired=paired,
        used_columns=dy.channels - panel.column,
    )


def weight_gradient(gradients: Gradients, x: View, dy: View, gradient: Matrix) -> None:
    """Queue the jobs for gradient = x.T @ dy. Their items are the rows of the gradient."""
    record = partial(
        sum_over_samples, x, dy, resume=gradients.accumulate, paired=gradient.is_rounded
    )
    samples = x.shape[0]
    for group in reversed(sparse_dense.groups(gradient, samples)):
        memories = [
            whole(gradient)[panel.offset :][: gradient.rows * panel.width] for panel in group
        ]
        if samples >= LARGE_BATCH and sparse_dense.pays(x, gradient, group):
            job = Job(gradient.rows, LANES, largest_grain=GRAIN, least_grain=GRAIN)
            sparse_dense.weight_gradient(job, x, dy, gradient, group, gradients.accumulate)
            for memory in memories:
                gradients.add(job, memory)
            continue
        for panel, memory in reversed(list(zip(group, memories, strict=True))):
            job = Job(gradient.rows, TILE_ROWS, largest_grain=96 if samples <= DEEPEST else 384)
            gradients.add(job, memory, partial(record, panel))
