"""Records convolutions and pools, choosing each one's method by its shapes alone."""

from abc import abstractmethod
from dataclasses import replace

from nirtrain.backends.base import Matrix, Recorder
from nirtrain.backends.compiled import conv, dense
from nirtrain.backends.compiled.canvas import cropped, needs_padding, padded
from nirtrain.backends.compiled.gradients import Gradients
from nirtrain.backends.compiled.kernels.moving import clear
from nirtrain.backends.compiled.kernels.pooling import pool, unpool
from nirtrain.backends.compiled.tape import Job, Tape
from nirtrain.backends.compiled.view import View, new_view, whole
from nirtrain.backends.window import POINT, Shape, Window


class WindowRecorder(Recorder):
    def __init__(self, samples: int, accumulate: bool) -> None:
        super().__init__(samples, accumulate)
        self._tape = Tape(samples)
        self._gradients = Gradients(accumulate)
        self._canvases: dict[tuple[Job, View, Window], View] = {}

    @abstractmethod
    def _widened(self, x: View) -> View: ...

    def _canvas(self, x: View, window: Window) -> View:
        """A later job pads again, which costs less than keeping every sample's canvas."""
        key = self._tape.by_sample(), x, window
        if key not in self._canvases:
            self._canvases[key] = padded(*key)
        return self._canvases[key]

    def conv(self, x: View, weight: Matrix, bias: Matrix | None, window: Window) -> View:
        if window == POINT and x.pixels == 1:
            return dense.forward(self._tape, x, weight, bias)
        y = new_view(self.samples, (window.height, window.width, weight.columns))
        conv.forward(self._tape.by_sample(), self._canvas(x, window), weight, bias, window, y)
        return y

    def conv_input_gradient(self, dy: View, weight: Matrix, window: Window, shape: Shape) -> View:
        if window == POINT and shape[:2] == (1, 1):
            return dense.input_gradient(self._tape, dy, weight)
        job, has_border = self._tape.by_sample(), needs_padding(window, shape)
        canvas = new_view(self.samples, (*window.reach, shape[2]) if has_border else shape)
        clear(job, canvas.ref)
        conv.input_gradient(job, dy, weight, window, canvas)
        return cropped(job, canvas, window, shape) if has_border else canvas

    def conv_weight_gradient(self, x: View, dy: View, window: Window, gradient: Matrix) -> None:
        if window == POINT and x.pixels == 1:
            dense.weight_gradient(self._gradients, x, dy, gradient)
            return
        job = self._tape.by_sample()
        partial = job.partial_sums(len(whole(gradient)))
        conv.weight_gradient(job, self._canvas(x, window), dy, window, partial)
        self._gradients.add_rows(partial, lambda: job.shards, gradient)

    def max_pool(self, x: View, window: Window) -> tuple[View, View]:
        shape = window.height, window.width, x.channels
        y, choice = new_view(self.samples, shape), new_view(self.samples, shape)
        pool(self._tape.by_sample(), self._widened(x), y, choice, window)
        return y, choice

    def avg_pool(self, x: View, window: Window) -> View:
        y = new_view(self.samples, (window.height, window.width, x.channels))
        pool(self._tape.by_sample(), self._widened(x), y, None, window)
        return y

    def pool_gradient(self, dy: View, choice: View | None, window: Window, shape: Shape) -> View:
        dx = new_view(self.samples, shape)
        unpool(self._tape.by_sample(), dx, dy, choice, window)
        return replace(dx, mostly_zero=choice is not None and window.stride > 1)
