"""Batched matrix operations, which treat each row of each sample's image as a matrix."""

import numpy as np

from nirtrain.backends.cpu.kernels.moving import copy, transpose
from nirtrain.backends.cpu.kernels.product import Rows, product
from nirtrain.backends.cpu.tape import Job, Times, grid
from nirtrain.backends.cpu.target import CACHED_FLOATS
from nirtrain.backends.cpu.view import View, column_spans, new_view

ENOUGH_TOKENS = 64
"""The tokens in a grain that make it worth reading all of a transformer's weights again."""

ENOUGH_TOKENS_UNCACHED = 200
"""The same, once the sums of the weights' gradients have outgrown the cache."""


def swap_height(job: Job, x: View) -> View:
    samples, height, width, channels = x.shape
    y = new_view(samples, (width, height, channels))
    # There is one call for each step along the shorter axis.
    across = (x.line, y.pitch)
    along = (x.pitch, y.line)
    outer, inner = (across, along) if height < width else (along, across)
    for index in range(min(height, width)):
        source = x.ref + index * outer[0]
        target = y.ref + index * outer[1]
        copy(job, source, inner[0], target, inner[1], max(height, width), x.pitch)
    return y


def swap_channels(job: Job, x: View) -> View:
    samples, height, width, channels = x.shape
    y = new_view(samples, (height, channels, width))
    # Samples of several rows lie with no gap between them, so their rows are one sequence.
    assert height == 1 or (x.stride, y.stride) == (height * x.line, height * y.line)
    rows = (Times(height), x.line, y.line) if height > 1 else None
    transpose(job, x.ref, x.pitch, y.ref, y.pitch, (width, channels), rows)
    return y


def matmul(job: Job, a: View, b: View) -> View:
    samples, height, width, depth = a.shape
    y = new_view(samples, (height, width, b.channels))
    tokens = ENOUGH_TOKENS_UNCACHED if job.partial_floats > CACHED_FLOATS else ENOUGH_TOKENS
    job.least_grain = max(job.least_grain, tokens // max(width, depth))
    steps = a.stride, b.stride, y.stride
    left = Rows(a.ref, grid((width, a.pitch)))
    terms = grid((depth, 1))
    shifts = np.outer(np.arange(height), (a.line, b.line, y.line))
    for column, span in column_spans(b.channels):
        out = Rows(y.ref + column, grid((width, y.pitch)))
        product(
            job, left, terms, b.ref + column, b.pitch, out, span, batches=shifts, item_steps=steps
        )
    return y
