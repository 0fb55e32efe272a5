"""The part of the recorder for products and pools. Each one's method depends only on shapes."""

import math
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import cast

from nirtrain.backends.base import Form, Formula, Matrix, Program
from nirtrain.backends.cpu import (
    conv,
    dense,
    grouped,
    integer_conv,
    matrices,
    rounding,
    sparse_conv,
    sparse_dense,
)
from nirtrain.backends.cpu.canvas import cropped, needs_padding, padded
from nirtrain.backends.cpu.formulas import FormulaRecorder
from nirtrain.backends.cpu.kernels.depthwise import LARGEST_SIZE, depthwise
from nirtrain.backends.cpu.kernels.finish import Finish
from nirtrain.backends.cpu.kernels.moving import clear
from nirtrain.backends.cpu.kernels.pooling import maxima, pool, suits_maxima, unpool
from nirtrain.backends.cpu.kernels.transform import restore_blanks
from nirtrain.backends.cpu.memory import aligned_zeros
from nirtrain.backends.cpu.methods import Convolution
from nirtrain.backends.cpu.tape import Job, Ref, Tape, existing, per_thread
from nirtrain.backends.cpu.view import View, bias_row, new_view
from nirtrain.backends.cpu.winograd import Tiling
from nirtrain.backends.cpu.winograd_by_panel import PanelTiling
from nirtrain.backends.trace import trace
from nirtrain.backends.window import POINT, Shape, Window

DENSEST_GRADIENT = 0.25
"""The greatest share of nonzeros in `dy` at which the sparse method is considered."""


class WindowRecorder(FormulaRecorder):
    def __init__(self, samples: int, accumulate: bool, link: Callable[[Tape], Program]) -> None:
        super().__init__(samples, accumulate)
        self._link = link
        self._canvases: dict[tuple[Job, View, Window], View] = {}
        self._pairs: dict[tuple[Job, View], View] = {}

    def _canvas(self, x: View, window: Window) -> View:
        """Return `x` with its padding. Each job pads again, which costs less than storing it."""
        key = self._tape.by_sample(), x, window
        if key not in self._canvases:
            x = self._in_this_job(x) if window.groups == 1 else self._view(x)
            self._canvases[key] = padded(key[0], x, window)
        return self._canvases[key]

    def _blank_canvas(self, window: Window, shape: Shape) -> View:
        size = (*window.reach, shape[2]) if needs_padding(window, shape) else shape
        return new_view(self.samples, size)

    def _cropped(self, canvas: View, window: Window, shape: Shape) -> View:
        if not needs_padding(window, shape):
            return canvas
        return cropped(self._tape.by_sample(), canvas, window, shape)

    def _form(
        self, weight: Matrix, key: Hashable, floats: int, make: Callable[[Job, Ref], None]
    ) -> Ref:
        """Return a transformed copy of a weight.

        It is made once if no pass changes the weight, and otherwise by each thread as it enters the
        job.
        """
        if weight.forms is None:
            ref = per_thread(floats)
            make(self._tape.by_sample(), ref)
            return ref
        if key not in weight.forms:
            tape = Tape(1)
            memory = aligned_zeros(floats)
            make(tape.by_sample(), existing(memory))
            weight.forms[key] = Form(memory, self._link(tape).run)
            weight.forms[key].remake()
        return existing(weight.forms[key].memory)

    def _paired(self, x: View) -> View:
        key = self._tape.by_sample(), x
        if key not in self._pairs:
            self._pairs[key] = rounding.paired_channels(key[0], self._in_this_job(x))
        return self._pairs[key]

    def _paired_weight(self, weight: Matrix, window: Window) -> Matrix:
        """Return the weight in pairs, made once if it is fixed and otherwise in each pass."""
        if weight.forms is None:
            return rounding.paired_rows(self._tape, weight, window.area)
        if "pairs" not in weight.forms:
            tape = Tape(1)
            pairs = rounding.paired_rows(tape, weight, window.area)
            weight.forms["pairs"] = Form(pairs, self._link(tape).run)
            weight.forms["pairs"].remake()
        return cast(Matrix, weight.forms["pairs"].memory)

    def conv(self, x: View, weight: Matrix, bias: Matrix | None, window: Window) -> View:
        tiling = _tiling(x, weight, window)
        if tiling:
            return self._tiled(x, weight, bias, tiling)
        y = new_view(self.samples, (window.height, window.width, weight.columns))
        self._direct(x, weight, bias, window, y, None)
        return y

    def conv_then(
        self,
        x: View,
        weight: Matrix,
        bias: Matrix | None,
        window: Window,
        formula: Formula,
        *operands: View | float,
    ) -> View:
        y = new_view(self.samples, (window.height, window.width, weight.columns))
        if _can_finish(x, weight, window):
            views = [self._view(operand) for operand in operands]
            finish = Finish(trace(formula, 1 + len(views)), y, views)
            if finish.is_possible:
                self._direct(x, weight, bias, window, y, finish)
                return sparse_dense.with_density(
                    y, finish.formula, finish.formula.results[0], views
                )
        return cast(View, super().conv_then(x, weight, bias, window, formula, *operands))

    def _direct(
        self,
        x: View,
        weight: Matrix,
        bias: Matrix | None,
        window: Window,
        y: View,
        finish: Finish | None,
    ) -> None:
        if weight.usual_input:
            self._in_integers(x, weight, bias, window, y, finish)
            return
        if weight.is_rounded:
            x = self._paired(x)
            weight = self._paired_weight(weight, window)
        if _is_dense(x, window):
            dense.forward(self._tape, x, weight, bias, y, finish)
        elif _is_depthwise(x, weight, window):
            depthwise(self._tape.by_sample(), self._view(x), weight, bias, window, y, finish)
        elif window.groups == 1:
            canvas = self._canvas(x, window)
            conv.forward(self._tape.by_sample(), canvas, weight, bias, window, y, finish)
        else:
            grouped.forward(
                self._tape.by_sample(), self._canvas(x, window), weight, bias, window, y
            )

    def _in_integers(
        self,
        x: View,
        weight: Matrix,
        bias: Matrix | None,
        window: Window,
        y: View,
        finish: Finish | None,
    ) -> None:
        assert weight.forms is not None
        if "integers" not in weight.forms:
            packed = integer_conv.PackedWeight(weight, bias, window)
            weight.forms["integers"] = Form(packed, _never_remade)
        packed = weight.forms["integers"].memory
        job = self._tape.by_sample(packed.least_grain(window))
        x = self._view(x) if window.size == 1 else self._in_this_job(x)
        integer_conv.forward(job, x, packed, window, y, finish)

    def _tiled(self, x: View, weight: Matrix, bias: Matrix | None, tiling: Tiling) -> View:
        tape = self._tape
        window = tiling.window
        cover = tiling.inputs
        shape = (window.height, window.width, weight.columns)
        y = self._blank_canvas(tiling.outputs, shape)
        if isinstance(tiling, PanelTiling):
            tiling.forward_by_panel(tape, self._canvas(x, cover), weight, bias, y)
        else:
            job = tape.by_sample(tiling.least_grain(weight))
            make = tiling.transform_filters
            floats = tiling.filter_floats(weight)
            filters = self._form(weight, tiling.side, floats, partial(make, weight))
            tiling.forward(job, self._canvas(x, cover), filters, bias, y)
        restore_blanks(tape.by_sample(), self._canvas(x, cover), window, y, bias_row(bias, y))
        return self._cropped(y, tiling.outputs, shape)

    def conv_gradients(
        self,
        x: View,
        dy: View,
        weight: Matrix,
        window: Window,
        gradient: Matrix | None,
        of_input: bool,
    ) -> View | None:
        if weight.is_rounded:
            return self._rounded_gradients(x, dy, weight, gradient, of_input)
        if _is_dense(x, window):
            if gradient and dense.sums_as_it_goes(gradient, self.samples):
                conv.weight_gradient(self._tape.by_sample(), x, dy, window, self._partial(gradient))
            elif gradient:
                dense.weight_gradient(self._gradients, x, dy, gradient)
            return dense.input_gradient(self._tape, dy, weight) if of_input else None
        job = self._tape.by_sample()
        dy = self._widened(dy)
        dx = None
        if window.groups > 1:
            if gradient:
                sums = self._partial(gradient)
                grouped.weight_gradient(job, self._canvas(x, window), dy, weight, window, sums)
            if of_input:
                dx = new_view(self.samples, x.shape[1:])
                grouped.input_gradient(job, dy, weight, window, dx)
            return dx
        convolution = Convolution(x, weight.columns, window)
        is_sparse = dy.density <= DENSEST_GRADIENT and convolution.prefers_sparse()
        tiling = None if is_sparse else convolution.tiling()
        cover = tiling.inputs if tiling else window
        canvas = self._canvas(x, cover) if gradient else x
        if of_input:
            dx = self._blank_canvas(cover, x.shape[1:])
            if tiling or is_sparse:
                clear(job, dx.ref)
        if isinstance(tiling, PanelTiling):
            images = canvas, padded(job, dy, tiling.outputs)
            tiling.gradients_by_panel(self._tape, *images, weight, gradient, self.accumulate, dx)
        elif tiling:
            share = self._partial(gradient) if gradient else None
            tiling.gradients(job, canvas, padded(job, dy, tiling.outputs), share, weight, dx)
        else:
            method = sparse_conv if is_sparse else conv
            if gradient:
                method.weight_gradient(job, canvas, dy, window, self._partial(gradient))
            if dx:
                method.input_gradient(job, dy, weight, window, dx)
        return self._cropped(dx, cover, x.shape[1:]) if dx else None

    def _rounded_gradients(
        self, x: View, dy: View, weight: Matrix, gradient: Matrix | None, of_input: bool
    ) -> View | None:
        by_filter = self._paired(dy) if of_input else None
        if gradient:
            (x_jobs, x), (dy_jobs, dy) = map(rounding.paired_samples, (x, dy))
            self._tape.stage(*x_jobs, *dy_jobs)
            dense.weight_gradient(self._gradients, x, dy, replace(gradient, is_rounded=True))
        if by_filter is None:
            return None
        pairs = rounding.paired_filters(self._tape, weight)
        return dense.input_gradient(self._tape, by_filter, pairs)

    def swap(self, x: View, axis: int) -> View:
        method = matrices.swap_channels if axis else matrices.swap_height
        return method(self._tape.by_sample(), self._view(x))

    def matmul(self, a: View, b: View) -> View:
        return matrices.matmul(self._tape.by_sample(), self._view(a), self._view(b))

    def max_pool(self, x: View, window: Window) -> tuple[View, View]:
        job = self._tape.by_sample()
        shape = (window.height, window.width, x.channels)
        y = new_view(self.samples, shape)
        choice = new_view(self.samples, shape)
        pool(job, padded(job, self._view(x), window, -math.inf), y, choice, window)
        return y, choice

    def window_maxima(self, x: View, window: Window) -> View:
        if not suits_maxima(x, window):
            return self.max_pool(x, window)[0]
        y = new_view(self.samples, (window.height, window.width, x.channels))
        maxima(self._tape.by_sample(), self._view(x), y, window)
        return y

    def avg_pool(self, x: View, window: Window) -> View:
        job = self._tape.by_sample()
        shape = (window.height, window.width, x.channels)
        y = new_view(self.samples, shape)
        pool(job, padded(job, self._view(x), window), y, None, window)
        return y

    def pool_gradient(self, dy: View, choice: View | None, window: Window, shape: Shape) -> View:
        job = self._tape.by_sample()
        dy = self._view(dy)
        canvas = self._blank_canvas(window, shape)
        unpool(job, canvas, dy, choice, window)
        density = 1 / window.stride**2 if choice else 1
        return replace(self._cropped(canvas, window, shape), density=density)


def _is_dense(x: View, window: Window) -> bool:
    return window == POINT and x.pixels == 1


def _is_depthwise(x: View, weight: Matrix, window: Window) -> bool:
    return 1 < window.groups == x.channels == weight.columns and window.size <= LARGEST_SIZE


def _tiling(x: View, weight: Matrix, window: Window) -> Tiling | None:
    method = Convolution(x, weight.columns, window, keeps_filters=weight.forms is not None)
    return None if weight.is_rounded or weight.usual_input else method.tiling()


def _can_finish(x: View, weight: Matrix, window: Window) -> bool:
    if _is_dense(x, window) and not weight.usual_input:
        return not dense.skips_zeros(x, weight)
    return _is_depthwise(x, weight, window) or not (window.groups > 1 or _tiling(x, weight, window))


def _never_remade() -> None:
    raise AssertionError("a weight that was rounded to integers must not change")
