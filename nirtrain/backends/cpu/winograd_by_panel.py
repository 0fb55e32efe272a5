"""Winograd's method for learned filters that are too large for every thread to transform.

The whole batch is transformed first. Each panel of filters then gets a job, so it is transformed
about once in a pass, and its gradient needs no partial sums.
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
        """Record the convolution. `x` and `y` are padded for the windows `inputs` and `outputs`."""
        values = self._transformed_batch(tape, self.matrices.image, x, self.inputs)
        jobs = []
        for panel in panels(weight):
            job = self._job(tape)
            jobs.append(job)
            filters = per_thread(self.points * x.channels * panel.width)
            self.transform_panel(job, panel, x.channels, filters)
            sums = self._products(job, values, x.channels, filters, panel.width)
            matrix = transposed(self.matrices.output_gradient)
            start = bias_row(bias, y)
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
        """Write the weight's `gradient`, and add the input's to the canvas `dx`, unless None."""
        dy_values = self._transformed_batch(tape, self.matrices.output_gradient, dy, self.outputs)
        jobs = []
        if gradient:
            values = self._transformed_batch(tape, self.matrices.image, x, self.inputs)
            for panel in panels(gradient):
                job = Job(x.channels, least_grain=ROWS_AT_ONCE)
                jobs.append(job)
                self._panel_gradient(job, values, dy_values, tape.samples, panel, accumulate)
        if dx:
            for column, width in column_spans(x.channels):
                job = self._job(tape)
                jobs.append(job)
                filters = per_thread(self.points * dy.channels * width)
                self.transform_backwards(job, weight, column, filters)
                dx_values = self._products(job, dy_values, dy.channels, filters, width)
                out = self._from_column(dx, self.inputs, column)
                transform(job, transposed(self.matrices.image), dx_values, out, width, adds=True)
        tape.stage(*jobs)

    def _job(self, tape: Tape) -> Job:
        return Job(tape.samples, least_grain=-(-ROWS_AT_ONCE // self.inputs.places))

    def _transformed_batch(self, tape: Tape, matrix: Rectangle, x: View, window: Window) -> Tiles:
        """Return a matrix for each point, with a row for each tile of each sample."""
        tiles = window.places
        row = x.pitch + LANES  # staggered over the sets of the cache
        floats = tape.samples * tiles * row + LANES
        ref = shared(self.points * floats).by(tiles * row)
        values = self.matrix_tiles(ref, floats, grid((tiles, row), step=ref.step))
        transform(tape.by_sample(), matrix, self._from_column(x, window, 0), values, x.pitch)
        return values

    def _from_column(self, canvas: View, window: Window, column: int) -> Tiles:
        every = self.tiles(canvas, window, range(window.places))
        return replace(every, ref=every.ref + column)

    def _products(self, job: Job, left: Tiles, depth: int, filters: Ref, width: int) -> Tiles:
        out = self.new_tiles(self.inputs.places, width)
        self.multiply(job, left, depth, filters, out)
        return out

    def _panel_gradient(
        self, job: Job, values: Tiles, dy_values: Tiles, samples: int, panel: Panel, adds: bool
    ) -> None:
        """Record one panel of the weight's gradient. The job's items are the input's channels."""
        tiles = self.inputs.places
        width = panel.width
        sums = self.new_tiles(1, panel.width)
        product(
            job,
            Rows(values.ref.by(1), grid(step=1)),
            grid((samples * tiles, values.ref.step // tiles)),
            (dy_values.ref + panel.column).by(0),
            dy_values.ref.step // tiles,
            Rows(sums.ref, sums.corners),
            width,
            batches=self.each_point(values.pitch, dy_values.pitch, width),
            cold="ab",
        )
        tap = job.items * width
        target = Tiles(panel.ref.by(width), grid(step=width), self.window.size * tap, tap)
        transform(job, transposed(self.matrices.filter), sums, target, width, adds=adds)
