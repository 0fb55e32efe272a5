"""The factors of rounded products. In pairs they are tensors and matrices of half the depth, which
the usual methods multiply."""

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
    pitch = halved(x.channels)
    # With room for the last vector, and staggered over the sets of the cache.
    ref = per_sample(whole_vectors(x.pixels * pitch + LANES) | LANES)
    size = (1, x.pixels * x.pitch) if x.pitch == 2 * pitch else (x.pixels, x.channels)
    pair(job, (x.ref, x.stride, x.pitch), (ref, ref.step, pitch), size, down=False)
    return View(ref, (*x.shape[:3], pitch), pitch)


def paired_samples(x: View) -> tuple[list[Job], View]:
    jobs, step = [], x.pitch | LANES
    y = shared(halved(x.shape[0]) * step)
    for first, count, rows in runs(x.shape[0], 2):
        jobs.append(job := Job(count))
        source, out = (x.ref + first * x.stride).by(2 * x.stride), y + first // 2 * step
        lines = (source, source.step, x.stride), (out.by(step), step, step)
        pair(job, *lines, (rows, x.channels), down=True)
    return jobs, View(y.by(step), (halved(x.shape[0]), *x.shape[1:]), x.pitch)


def paired_rows(tape: Tape, weight: Matrix, taps: int) -> Matrix:
    """A weight for `paired_channels`."""
    channels = weight.rows // taps
    pairs = _blank(taps * halved(channels), weight.columns)
    for panel, out in zip(panels(weight), panels(pairs), strict=True):
        width = panel.width
        source, target = panel.ref.by(channels * width), out.ref.by(halved(channels) * width)
        lines = (source, source.step, width), (target, target.step, width)
        pair(job := Job(taps), *lines, (channels, width), down=True)
        tape.before_all(job)
    return pairs


def paired_filters(tape: Tape, weight: Matrix) -> Matrix:
    """A weight for the `paired_channels` of the output's gradient."""
    job, pairs = Job(weight.rows, largest_grain=PANEL), _blank(weight.rows, halved(weight.columns))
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
