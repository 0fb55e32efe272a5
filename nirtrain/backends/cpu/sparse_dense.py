"""A dense layer whose inputs are mostly zeros, such as one-hot columns or a black background.

Skipping a zero term changes no bit of a sum, so this method may be chosen by looking at the data.
"""

from collections.abc import Sequence
from dataclasses import replace

from nirtrain.backends.base import Matrix
from nirtrain.backends.cpu.kernels.elementwise import IDENTITY, Operand, apply
from nirtrain.backends.cpu.kernels.moving import clear, transpose
from nirtrain.backends.cpu.kernels.sparse import Strip, sparse_rows
from nirtrain.backends.cpu.tape import ITEMS, Job, Ref, existing, per_sample
from nirtrain.backends.cpu.target import LANES, whole_vectors
from nirtrain.backends.cpu.view import PANEL, Panel, View, bias_row, panels, whole
from nirtrain.backends.trace import Step, Trace

DENSEST = 0.6
"""The share of nonzero inputs above which finding them costs more than it saves."""

VERY_SPARSE = 0.3
"""Below this share, even a single panel gains, and several gain most by being summed at once."""

FEWEST_TERMS = 96
"""Shorter sums gain only if they are `VERY_SPARSE`."""

AFTER_RELU = 0.5
"""The usual share of nonzeros after a relu."""

GRAIN = 128
"""So many rows of the result pay for fetching a block of the other factor."""

LARGE_BATCH = 128
"""In smaller batches, reading the weights costs most, so each core keeps to its own panels."""


def with_density(y: View, formula: Trace, result: int, operands: Sequence[View]) -> View:
    """Return `y`, which holds a formula's `result`, with a guess at its share of nonzeros."""
    if y.pixels > 1:
        return y
    name, *choices = _step(formula, result)
    if name != "where":
        return y
    # A selection, such as a clip, leaves most zeros as they are. One like relu adds more.
    density = min((x.density for x in operands), default=1)
    if _step(formula, choices[1]) == ("number", (0.0).hex()):
        density = min(density, AFTER_RELU)
    return replace(y, density=density)


def _step(formula: Trace, value: int) -> Step:
    return formula.steps[value - formula.operands] if value >= formula.operands else ("operand",)


def groups(matrix: Matrix, samples: int) -> list[list[Panel]]:
    """Split the panels into groups of equal width, each of which searches for the zeros once."""
    most = 4 if samples >= LARGE_BATCH or samples == 1 else 1
    found: list[list[Panel]] = []
    for panel in panels(matrix):
        if not found or len(found[-1]) == most or panel.width < PANEL:
            found.append([])
        found[-1].append(panel)
    return found


def pays(x: View, weight: Matrix, group: list[Panel]) -> bool:
    """Return whether skipping the zeros of `x` is faster for this group of panels.

    With one sample, the time goes into reading the weights, so any row that is skipped is a gain.
    """
    is_large = len(group) > 1 and weight.rows >= FEWEST_TERMS
    is_sparse = x.density < (DENSEST if is_large else VERY_SPARSE) or x.shape[0] == 1
    return group[0].width > 2 * LANES and is_sparse and not weight.is_rounded


def forward(
    job: Job, x: View, weight: Matrix, bias: Matrix | None, group: list[Panel], y: View
) -> None:
    """Record the group's columns of y: the bias, plus a row of weights for each nonzero input."""
    first = group[0]
    width = len(group) * group[0].width
    start = bias_row(bias, y) + first.column
    out = y.ref + first.column
    apply(job, IDENTITY, [Operand(start)], [Operand(out, y.stride)], (ITEMS, 1, width))
    for part in _summed_together(group, x):
        panel = part[0]
        weights = Strip(existing(whole(weight)) + panel.offset, panel.width, weight.rows * PANEL)
        sums = Strip(y.ref + panel.column, y.stride, PANEL)
        sparse_rows(job, x.ref, weight.rows, x.density, weights, sums, (len(part), panel.width))


def weight_gradient(
    job: Job, x: View, dy: View, gradient: Matrix, group: list[Panel], accumulate: bool
) -> None:
    """Record the group's columns of x.T @ dy. The job's items are the features of `x`."""
    samples = x.shape[0]
    by_feature = per_sample(whole_vectors(samples) | LANES)
    transpose(job, x.ref.by(1), x.stride, by_feature, by_feature.step, (samples, ITEMS), (1, 0, 0))
    if not accumulate:
        for panel in group:
            clear(job, panel.ref.by(panel.width))
    for part in _summed_together(group, x):
        panel = part[0]
        slopes = Strip((dy.ref + panel.column).by(0), dy.stride, PANEL)
        out = (existing(whole(gradient)) + panel.offset).by(panel.width)
        sums = Strip(out, panel.width, gradient.rows * PANEL)
        sparse_rows(job, by_feature, samples, x.density, slopes, sums, (len(part), panel.width))


def pays_backward(dy: View, weight: Matrix, whole_panels: int) -> bool:
    """Return whether skipping the zeros of `dy` is faster for so many panels of the input."""
    is_large = whole_panels > 1 and weight.columns >= FEWEST_TERMS
    return is_large and dy.density < DENSEST and not weight.is_rounded


def input_gradient(job: Job, dy: View, transposed: Ref, whole_panels: int, dx: View) -> None:
    """Record the first panels of dy @ weight.T, given those panels of the transposed weight."""
    clear(job, dx.ref)
    panel_size = dy.channels * PANEL
    for first in range(0, whole_panels, 2):
        weights = Strip(transposed + first * panel_size, PANEL, panel_size)
        sums = Strip(dx.ref + first * PANEL, dx.stride, PANEL)
        size = min(whole_panels - first, 2), PANEL
        sparse_rows(job, dy.ref, dy.channels, dy.density, weights, sums, size)


def _summed_together(group: list[Panel], x: View) -> list[list[Panel]]:
    """With fewer panels at once, more of their rows fit the first-level cache."""
    if len(group) < 4 or x.density < VERY_SPARSE or x.shape[0] == 1:
        return [group]
    return [group[:2], group[2:]]
