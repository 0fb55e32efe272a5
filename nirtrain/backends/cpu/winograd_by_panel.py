"""Winograd's method for learned filters that are too large for every thread to transform.

The whole batch is taken to the points first. Each panel of filters is then a job of its own, so it
is transformed about once in a pass, and its gradient needs no partial sums.
"""

from dataclasses import replace

from nirtrain.backends.base import Matrix
from nirtrain.backends.cpu.kernels.product import Rows, product
from nirtrain.backends.cpu.kernels.transform import Rectangle, Tiles, transform
from nirtrain.backends.cpu.tape import Job, Ref, Tape, grid, per_thread, shared
from nirtrain.backends.cpu.target import LANES
from nirtrain.backends.cpu.view import Panel, View, bias_row, column_spans, panels
from nirtrain.backends.cpu.winograd import Tiling, transposed
from nirtrain.backends.window import Window

ROWS_AT_ONCE = 128


class PanelTiling(Tiling):
    def forward_by_panel(
        self, tape: Tape, x: View, weight: Matrix, bias: Matrix | None, y: View
    ) -> None:
        """`x` and `y` are canvases for `inputs` and `outputs`."""
        values, jobs = self._of_batch(tape, self.matrices.image, x, self.inputs), []
        for panel in panels(weight):
            jobs.append(job := self._job(tape))
            filters = per_thread(self.points * x.channels * panel.width)
            self.transform_panel(job, panel, x.channels, filters)
            sums = self._products(job, values, x.channels, filters, panel.width)
            matrix, start = transposed(self.matrices.output_gradient), bias_row(bias, y)
            out = self._from_column(y, self.outputs, panel.column)
            transform(job, matrix, sums, out, panel.width, start + panel.column)
        tape.stage(*jobs)

    def gradients_by_panel(
        self,
        tape: Tape,
        x: View,
        dy: View,
        weight: Matrix,
        gradient: Matrix | None,
        accumulate: bool,
        dx: View | None,
    ) -> None:
        """The canvas `dx` is added to."""
        slopes, jobs = self._of_batch(tape, self.matrices.output_gradient, dy, self.outputs), []
        if gradient:
            values = self._of_batch(tape, self.matrices.image, x, self.inputs)
            for panel in panels(gradient):
                jobs.append(job := Job(x.channels, least_grain=ROWS_AT_ONCE))
                self._panel_gradient(job, values, slopes, tape.samples, panel, accumulate)
        if dx:
            for column, width in column_spans(x.channels):
                jobs.append(job := self._job(tape))
                filters = per_thread(self.points * dy.channels * width)
                self.transform_backwards(job, weight, column, filters)
                shares = self._products(job, slopes, dy.channels, filters, width)
                out = self._from_column(dx, self.inputs, column)
                transform(job, transposed(self.matrices.image), shares, out, width, adds=True)
        tape.stage(*jobs)

    def _job(self, tape: Tape) -> Job:
        return Job(tape.samples, least_grain=-(-ROWS_AT_ONCE // self.inputs.places))

    def _of_batch(self, tape: Tape, matrix: Rectangle, x: View, window: Window) -> Tiles:
        """A matrix for each point, with a row for each tile of each sample."""
        tiles, row = window.places, x.pitch + LANES  # staggered over the sets of the cache
        floats = tape.samples * tiles * row + LANES
        ref = shared(self.points * floats).by(tiles * row)
        values = self.matrix_tiles(ref, floats, grid((tiles, row), step=ref.step))
        transform(tape.by_sample(), matrix, self._from_column(x, window, 0), values, x.pitch)
        return values

    def _from_column(self, canvas: View, window: Window, column: int) -> Tiles:
        every = self.tiles(canvas, window, range(window.places))
        return replace(every, ref=every.ref + column)

    def _products(self, job: Job, left: Tiles, depth: int, filters: Ref, width: int) -> Tiles:
        self.multiply(job, left, depth, filters, out := self.room(self.inputs.places, width))
        return out

    def _panel_gradient(
        self, job: Job, values: Tiles, slopes: Tiles, samples: int, panel: Panel, adds: bool
    ) -> None:
        """An item is one of the input's channels."""
        tiles, width, sums = self.inputs.places, panel.width, self.room(1, panel.width)
        product(
            job,
            Rows(values.ref.by(1), grid(step=1)),
            grid((samples * tiles, values.ref.step // tiles)),
            (slopes.ref + panel.column).by(0),
            slopes.ref.step // tiles,
            Rows(sums.ref, sums.corners),
            width,
            batches=self.each_point(values.pitch, slopes.pitch, width),
            cold="ab",
        )
        tap = job.items * width
        target = Tiles(panel.ref.by(width), grid(step=width), self.window.size * tap, tap)
        transform(job, transposed(self.matrices.filter), sums, target, width, adds=adds)
