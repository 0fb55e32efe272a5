"""The gradients of a convolution, when the gradient of its output is mostly zeros."""

from nirtrain.backends.base import Matrix
from nirtrain.backends.cpu.conv import by_filter
from nirtrain.backends.cpu.driver import AT_END, AT_START
from nirtrain.backends.cpu.kernels.moving import clear, transpose
from nirtrain.backends.cpu.kernels.sparse import Patches, sparse_product
from nirtrain.backends.cpu.tape import Job, Ref, grid, per_sample, per_thread
from nirtrain.backends.cpu.target import LANES, whole_vectors
from nirtrain.backends.cpu.view import View, column_spans
from nirtrain.backends.window import Window


def input_gradient(job: Job, dy: View, weight: Matrix, window: Window, canvas: View) -> None:
    """Add to the canvas, at each place of the window, the filters that have a gradient there."""
    transposed, length = by_filter(job, weight, window)
    run = window.size * canvas.pitch
    filters = Patches(transposed, grid((weight.columns, length)), run)
    out = Patches(canvas.ref, canvas.places(window), canvas.line)
    sparse_product(job, dy.ref, dy.pitch, filters, out, (window.size, run))


def weight_gradient(job: Job, canvas: View, dy: View, window: Window, partial: Ref) -> None:
    """Sum, for each filter, the input's patches at the places where it has a gradient."""
    size = window.size
    filters = dy.channels
    places = whole_vectors(dy.pixels) | LANES
    # An odd number of vectors in a row spreads a column over the sets of the cache.
    by_place = per_sample(filters * places)
    transpose(job, dy.ref, dy.pitch, by_place, places, (dy.pixels, filters))
    run = whole_vectors(size * canvas.pitch)
    sums = per_thread(filters * size * run)
    clear(job, sums, AT_START)
    patches = Patches(canvas.ref, canvas.places(window), canvas.line)
    out = Patches(sums, grid((filters, size * run)), run)
    sparse_product(job, by_place, places, patches, out, (size, run))

    # Transpose to the weight's layout: a line at a time, or a pixel if the pixels are padded.
    pieces, step = (size, run) if canvas.pitch == canvas.channels else (window.area, canvas.pitch)
    rows = window.area * canvas.channels
    for column, width in column_spans(filters):
        source = sums + column * size * run
        target = partial + column * rows
        block = min(width, filters - column), rows // pieces
        batches = pieces, step, rows // pieces * width
        transpose(job, source, size * run, target, width, block, batches, AT_END)
