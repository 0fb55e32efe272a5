"""Packs the factors of bfloat16 products in pairs. See `kernels.pairs`.

A packed tensor or matrix has half the depth, and the usual methods multiply it.
"""

from nirtrain.backends.base import Matrix
from nirtrain.backends.cpu.kernels.pairs import pair
from nirtrain.backends.cpu.memory import aligned_zeros
from nirtrain.backends.cpu.tape import Job, Tape, per_sample, shared
from nirtrain.backends.cpu.target import LANES, whole_vectors
from nirtrain.backends.cpu.view import PANEL, View, panels
from nirtrain.backends.cutting import runs


def halved(count: int) -> int:
    return -(-count // 2)


def paired_channels(job: Job, x: View) -> View:
    """Return `x` with neighbouring channels in pairs."""
    pitch = halved(x.channels)
    # This leaves room for the last vector, and staggers the samples over the sets of the cache.
    ref = per_sample(whole_vectors(x.pixels * pitch + LANES) | LANES)
    size = (1, x.pixels * x.pitch) if x.pitch == 2 * pitch else (x.pixels, x.channels)
    pair(job, (x.ref, x.stride, x.pitch), (ref, ref.step, pitch), size, down=False)
    return View(ref, (*x.shape[:3], pitch), pitch)


def paired_samples(x: View) -> tuple[list[Job], View]:
    """Return the jobs that pair neighbouring samples for a weight's gradient, and their result."""
    jobs = []
    step = x.pitch | LANES
    y = shared(halved(x.shape[0]) * step)
    for first, count, rows in runs(x.shape[0], 2):
        job = Job(count)
        jobs.append(job)
        source = (x.ref + first * x.stride).by(2 * x.stride)
        out = y + first // 2 * step
        lines = (source, source.step, x.stride), (out.by(step), step, step)
        pair(job, *lines, (rows, x.channels), down=True)
    return jobs, View(y.by(step), (halved(x.shape[0]), *x.shape[1:]), x.pitch)


def paired_rows(tape: Tape, weight: Matrix, taps: int) -> Matrix:
    """Return the weight with its rows in pairs, to multiply the `paired_channels` of an input."""
    channels = weight.rows // taps
    pairs = _blank(taps * halved(channels), weight.columns)
    for panel, out in zip(panels(weight), panels(pairs), strict=True):
        width = panel.width
        source = panel.ref.by(channels * width)
        target = out.ref.by(halved(channels) * width)
        lines = (source, source.step, width), (target, target.step, width)
        job = Job(taps)
        pair(job, *lines, (channels, width), down=True)
        tape.before_all(job)
    return pairs


def paired_filters(tape: Tape, weight: Matrix) -> Matrix:
    """Return the weight with its columns in pairs, to multiply the `paired_channels` of `dy`."""
    job = Job(weight.rows, largest_grain=PANEL)
    pairs = _blank(weight.rows, halved(weight.columns))
    outs = list(panels(pairs))
    for panel in panels(weight):
        out = outs[panel.column // 2 // PANEL]
        start = (out.ref + panel.column // 2 % PANEL).by(out.width)
        source = panel.ref.by(panel.width), panel.width, 0
        pair(job, source, (start, out.width, 0), (1, panel.width), down=False)
    tape.before_all(job)
    return pairs


def _blank(rows: int, columns: int) -> Matrix:
    return Matrix(aligned_zeros(rows * whole_vectors(columns)), 0, rows, columns, is_rounded=True)
