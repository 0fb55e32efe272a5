"""Records products and pools, choosing each one's method by its shapes alone."""

import math
from dataclasses import replace

from nirtrain.backends.base import Matrix
from nirtrain.backends.cpu import conv, dense, grouped, matrices, sparse_conv
from nirtrain.backends.cpu.canvas import cropped, needs_padding, padded
from nirtrain.backends.cpu.formulas import FormulaRecorder
from nirtrain.backends.cpu.kernels.moving import clear
from nirtrain.backends.cpu.kernels.pooling import pool, unpool
from nirtrain.backends.cpu.methods import Convolution
from nirtrain.backends.cpu.tape import Job
from nirtrain.backends.cpu.view import View, new_view
from nirtrain.backends.window import POINT, Shape, Window


class WindowRecorder(FormulaRecorder):
    def __init__(self, samples: int, accumulate: bool) -> None:
        super().__init__(samples, accumulate)
        self._canvases: dict[tuple[Job, View, Window], View] = {}

    def _canvas(self, x: View, window: Window) -> View:
        """A later job pads again, which costs less than keeping every sample's canvas."""
        key = self._tape.by_sample(), x, window
        if key not in self._canvases:
            x = self._at_hand(x) if window.groups == 1 else self._view(x)
            self._canvases[key] = padded(key[0], x, window)
        return self._canvases[key]

    def _blank_canvas(self, window: Window, shape: Shape) -> View:
        size = (*window.reach, shape[2]) if needs_padding(window, shape) else shape
        return new_view(self.samples, size)

    def _cropped(self, canvas: View, window: Window, shape: Shape) -> View:
        if not needs_padding(window, shape):
            return canvas
        return cropped(self._tape.by_sample(), canvas, window, shape)

    def conv(self, x: View, weight: Matrix, bias: Matrix | None, window: Window) -> View:
        if window == POINT and x.pixels == 1:
            return dense.forward(self._tape, x, weight, bias)
        job, shape = self._tape.by_sample(), (window.height, window.width, weight.columns)
        if window.groups == 1 and (tiling := Convolution(x, weight.columns, window).tiling()):
            y = self._blank_canvas(tiling.outputs, shape)
            tiling.forward(job, self._canvas(x, tiling.inputs), weight, bias, y)
            return self._cropped(y, tiling.outputs, shape)
        y, method = new_view(self.samples, shape), conv if window.groups == 1 else grouped
        method.forward(job, self._canvas(x, window), weight, bias, window, y)
        return y

    def conv_gradients(
        self,
        x: View,
        dy: View,
        weight: Matrix,
        window: Window,
        gradient: Matrix | None,
        of_input: bool,
    ) -> View | None:
        if window == POINT and x.pixels == 1:
            if gradient and dense.sums_as_it_goes(gradient, self.samples):
                conv.weight_gradient(self._tape.by_sample(), x, dy, window, self._partial(gradient))
            elif gradient:
                dense.weight_gradient(self._gradients, x, dy, gradient)
            return dense.input_gradient(self._tape, dy, weight) if of_input else None
        job, dy, dx = self._tape.by_sample(), self._widened(dy), None
        partial = self._partial(gradient) if gradient else None
        if window.groups > 1:
            if partial:
                grouped.weight_gradient(job, self._canvas(x, window), dy, weight, window, partial)
            if of_input:
                dx = new_view(self.samples, x.shape[1:])
                grouped.input_gradient(job, dy, weight, window, dx)
            return dx
        convolution = Convolution(x, weight.columns, window)
        is_sparse = dy.density <= 0.25 and convolution.prefers_sparse()
        tiling = None if is_sparse else convolution.tiling()
        cover = tiling.inputs if tiling else window
        canvas = self._canvas(x, cover) if partial else x
        if of_input:
            dx = self._blank_canvas(cover, x.shape[1:])
            clear(job, dx.ref)
        if tiling:
            tiling.gradients(job, canvas, padded(job, dy, tiling.outputs), partial, weight, dx)
        else:
            method = sparse_conv if is_sparse else conv
            if partial:
                method.weight_gradient(job, canvas, dy, window, partial)
            if dx:
                method.input_gradient(job, dy, weight, window, dx)
        return self._cropped(dx, cover, x.shape[1:]) if dx else None

    def swap(self, x: View, axis: int) -> View:
        method = matrices.swap_channels if axis else matrices.swap_height
        return method(self._tape.by_sample(), self._view(x))

    def matmul(self, a: View, b: View) -> View:
        return matrices.matmul(self._tape.by_sample(), self._view(a), self._view(b))

    def max_pool(self, x: View, window: Window) -> tuple[View, View]:
        job, shape = self._tape.by_sample(), (window.height, window.width, x.channels)
        y, choice = new_view(self.samples, shape), new_view(self.samples, shape)
        pool(job, padded(job, self._view(x), window, -math.inf), y, choice, window)
        return y, choice

    def avg_pool(self, x: View, window: Window) -> View:
        job, shape = self._tape.by_sample(), (window.height, window.width, x.channels)
        y = new_view(self.samples, shape)
        pool(job, padded(job, self._view(x), window), y, None, window)
        return y

    def pool_gradient(self, dy: View, choice: View | None, window: Window, shape: Shape) -> View:
        job, dy, canvas = self._tape.by_sample(), self._view(dy), self._blank_canvas(window, shape)
        unpool(job, canvas, dy, choice, window)
        density = 1 / window.stride**2 if choice else 1
        return replace(self._cropped(canvas, window, shape), density=density)
