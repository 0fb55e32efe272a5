"""Convolution by the direct method, with offset tables in place of an im2col matrix."""

import numpy as np

from nirtrain.backends.base import Matrix
from nirtrain.backends.cpu.driver import ON_ENTRY
from nirtrain.backends.cpu.kernels.finish import Finish
from nirtrain.backends.cpu.kernels.moving import clear, transpose
from nirtrain.backends.cpu.kernels.product import Rows, product
from nirtrain.backends.cpu.tape import (
    AFTER_FIRST_GRAIN,
    Job,
    Offsets,
    Ref,
    existing,
    grid,
    per_thread,
)
from nirtrain.backends.cpu.target import whole_vectors
from nirtrain.backends.cpu.view import PANEL, View, column_spans, is_large, panels, whole
from nirtrain.backends.window import Window


def _patch(canvas: View, window: Window) -> Offsets:
    return Offsets(np.add.outer(canvas.taps(window).each, np.arange(canvas.channels)).ravel())


def forward(
    job: Job,
    canvas: View,
    weight: Matrix,
    bias: Matrix | None,
    window: Window,
    y: View,
    finish: Finish | None,
) -> None:
    a = Rows(canvas.ref, canvas.places(window))
    patch = _patch(canvas, window)
    for panel in panels(weight):
        start = existing(whole(bias)) + panel.column if bias else None
        out = Rows(y.ref + panel.column, y.every_pixel())
        operands = a, patch, panel.ref, panel.width, out, panel.width, start
        cold = "b" if is_large(weight) else ""
        used = weight.columns - panel.column
        product(
            job, *operands, finish=finish, cold=cold, paired=weight.is_rounded, used_columns=used
        )


def by_filter(
    job: Job, weight: Matrix, window: Window, some: slice = slice(None)
) -> tuple[Ref, int]:
    """Give each thread a copy of the weight's `some` channels, as (filter, tap, channel).

    Return the copy, and the length of one filter in it.
    """
    channels = weight.rows // window.area
    first, end, _ = some.indices(channels)
    pitch = whole_vectors(end - first)
    line = window.area * pitch
    transposed = per_thread(weight.columns * line)
    for panel in panels(weight):
        size = end - first, min(PANEL, weight.columns - panel.column)
        taps = window.area, channels * panel.width, pitch
        source = panel.ref + first * panel.width
        target = transposed + panel.column * line
        transpose(job, source, panel.width, target, line, size, taps, ON_ENTRY)
    return transposed, line


def input_gradient(job: Job, dy: View, weight: Matrix, window: Window, canvas: View) -> None:
    """Add each tap's share to the canvas. A single tap that reaches every pixel just writes it."""
    adds = window.size > 1 or window.places < canvas.pixels
    if adds:
        clear(job, canvas.ref)
    transposed, line = by_filter(job, weight, window)
    taps = [(0, tap * canvas.pitch, shift) for tap, shift in enumerate(canvas.taps(window).each)]
    a = Rows(dy.ref, dy.every_pixel())
    filters = grid((weight.columns, 1))
    for column, width in column_spans(canvas.channels):
        out = Rows(canvas.ref + column, canvas.places(window))
        product(
            job, a, filters, transposed + column, line, out, width, resume=int(adds), batches=taps
        )


def weight_gradient(job: Job, canvas: View, dy: View, window: Window, partial: Ref) -> None:
    """Add the gradient from each grain's samples to the shard's `partial` sums."""
    patch = _patch(canvas, window)
    rows = len(patch.each)
    for column, width in column_spans(dy.channels):
        out = Rows(partial + column * rows, grid((rows, width)))
        product(
            job,
            Rows(canvas.ref, patch),
            canvas.places(window),
            dy.ref + column,
            dy.pixel_step,
            out,
            width,
            resume=AFTER_FIRST_GRAIN,
            used_columns=dy.channels - column,
        )
