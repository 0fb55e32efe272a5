"""Dense layers. Small ones ride along with their samples; large ones are shared out by panel."""

from nirtrain.backends.base import Matrix
from nirtrain.backends.compiled.driver import ON_ENTRY
from nirtrain.backends.compiled.gradients import Gradients
from nirtrain.backends.compiled.kernels.moving import transpose
from nirtrain.backends.compiled.kernels.product import Rows, product
from nirtrain.backends.compiled.tape import Job, Tape, existing, grid, per_thread
from nirtrain.backends.compiled.target import whole_vectors
from nirtrain.backends.compiled.view import PANEL, View, column_spans, new_view, panels, whole

TILE_ROWS = 6
ALWAYS_RIDES, NEVER_RIDES = 16_384, 131_072


def _rides_along(weight: Matrix, samples: int) -> bool:
    """Whether every core should read all the weights, rather than all the samples."""
    floats = weight.rows * whole_vectors(weight.columns)
    return floats <= ALWAYS_RIDES or (floats <= NEVER_RIDES and weight.columns <= samples)


def _each_sample(x: View, column: int = 0) -> Rows:
    return Rows(x.ref + column, grid(step=x.stride))


def forward(tape: Tape, x: View, weight: Matrix, bias: Matrix | None) -> View:
    y = new_view(tape.samples, (1, 1, weight.columns))
    rides = _rides_along(weight, tape.samples)
    jobs = []
    for panel in panels(weight):
        job = tape.by_sample() if rides else Job(tape.samples, TILE_ROWS, largest_grain=192)
        start = existing(whole(bias)) + panel.column if bias else None
        columns, out = grid((weight.rows, 1)), _each_sample(y, panel.column)
        product(job, _each_sample(x), columns, panel.ref, panel.width, out, panel.width, start)
        jobs.append(job)
    if not rides:
        tape.stage(*jobs)
    return y


def input_gradient(tape: Tape, dy: View, weight: Matrix) -> View:
    dx = new_view(tape.samples, (1, 1, weight.rows), staggered=False)
    filters = grid((weight.columns, 1))
    if _rides_along(weight, tape.samples):
        job = tape.by_sample()
        for column, width in column_spans(weight.rows):
            turned = per_thread(weight.columns * width)
            for panel in panels(weight):
                size = min(PANEL, weight.rows - column), min(PANEL, weight.columns - panel.column)
                source, target = panel.ref + column * panel.width, turned + panel.column * width
                transpose(job, source, panel.width, target, width, size, (1, 0, 0), ON_ENTRY)
            product(job, _each_sample(dy), filters, turned, width, _each_sample(dx, column), width)
        return dx
    jobs = []
    blocks, rest = divmod(weight.rows, PANEL)
    for first, count, rows in (0, blocks, PANEL), (blocks * PANEL, 1, rest):
        if not count * rows:
            continue
        job, width = Job(count, largest_grain=1), whole_vectors(rows)
        turned = per_thread(weight.columns * width)
        for panel in panels(weight):
            source = (panel.ref + first * panel.width).by(PANEL * panel.width)
            size = rows, min(PANEL, weight.columns - panel.column)
            transpose(
                job, source, panel.width, turned + panel.column * width, width, size, (1, 0, 0)
            )
        a = Rows(dy.ref.by(0), grid((tape.samples, dy.stride)))
        out = Rows((dx.ref + first).by(PANEL), grid((tape.samples, dx.stride)))
        product(job, a, filters, turned, width, out, width)
        jobs.append(job)
    tape.stage(*jobs)
    return dx


def weight_gradient(gradients: Gradients, x: View, dy: View, gradient: Matrix) -> None:
    for panel in reversed(list(panels(gradient))):
        job = Job(gradient.rows, TILE_ROWS, largest_grain=36)
        out = Rows(panel.ref.by(panel.width), grid(step=panel.width))
        product(
            job,
            Rows(x.ref.by(1), grid(step=1)),
            grid((x.shape[0], x.stride)),
            (dy.ref + panel.column).by(0),
            dy.stride,
            out,
            panel.width,
            resume=gradients.accumulate,
        )
        gradients.add(job, whole(gradient)[panel.offset :][: gradient.rows * panel.width])
