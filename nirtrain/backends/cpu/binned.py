"""A dense layer on an embedding's bins, as an interpolation between rows of its running sums.

The gains are multiplied into the weight, so their gradient follows from the weight's.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Binned, Form, Matrix, Program
from nirtrain.backends.cpu import dense
from nirtrain.backends.cpu.driver import FIRST
from nirtrain.backends.cpu.gradients import Gradients
from nirtrain.backends.cpu.kernels import bins as kernels
from nirtrain.backends.cpu.kernels.sparse import CACHED_BLOCK
from nirtrain.backends.cpu.memory import aligned_zeros
from nirtrain.backends.cpu.tape import (
    ITEMS,
    Argument,
    Job,
    Tape,
    Times,
    existing,
    per_sample,
    per_thread,
    table,
)
from nirtrain.backends.cpu.target import LANES, whole_vectors
from nirtrain.backends.cpu.view import Panel, View, new_view, panels, whole

FIRST_ITEM = Times(variable=FIRST)

ENOUGH_SAMPLES = 256
"""An ensemble's running sums outgrow the cache, so each grain fetches them all again."""

FEWEST_AT_ONCE = 4
"""Fewer numbers do not pay for loading and storing a sample's sums."""


class Located(NamedTuple):
    """For each sample's numbers: a row of the running sums, and how far it is to the next."""

    rows: View
    fractions: View


class Folded(NamedTuple):
    """The weight times the gains."""

    others: Matrix
    """The rows of the features that are not bins."""

    running_sums: Matrix


class BinnedLayer:
    """One layer in one pass, on the features `x` and the bins of `numbers`."""

    def __init__(
        self, binned: Binned, tape: Tape, link: Callable[[Tape], Program], x: View, numbers: View
    ) -> None:
        self._binned = binned
        self._tape = tape
        self._x = x
        self._counts = np.bincount(binned.owners)
        self._numbers = len(self._counts)
        self._bounds = np.append(0, np.cumsum(self._counts))
        self._by_number = np.argsort(binned.owners, kind="stable")
        after = binned.first_bin + len(binned.owners)
        self._other_rows = np.r_[: binned.first_bin, after : binned.weight.rows]
        self._folded = self._folded_weight(link)
        self._located = self._locate(numbers)

    def forward(self, bias: Matrix | None) -> View:
        y = new_view(self._tape.samples, (1, 1, self._binned.weight.columns))
        dense.forward(self._tape, self._x, self._folded.others, bias, y, None)
        job = self._tape.by_sample()
        if self._binned.weight.forms is not None:
            job.least_grain = max(job.least_grain, ENOUGH_SAMPLES)
        rows, fractions = self._located
        sums = self._folded.running_sums
        for panel in panels(sums):
            at_once = max(CACHED_BLOCK * self._numbers // (sums.rows * panel.width), FEWEST_AT_ONCE)
            job.call(
                kernels.interpolate_kernel,
                *(ITEMS, self._numbers, at_once, rows.ref, fractions.ref, rows.stride, panel.ref),
                *((y.ref + panel.column).spanning(panel.width), y.stride),
                vectors=panel.width // LANES,
            )
            job.cost += 4 * self._numbers * panel.width / LANES
        return y

    def backward(
        self, queue: Gradients, dy: View, gradients: tuple[Matrix, Matrix] | None, of_input: bool
    ) -> View | None:
        """See `base.BinnedGradients`."""
        if gradients:
            queue.earlier += self._gradient_jobs(dy, *gradients, accumulate=queue.accumulate)
        if not of_input:
            return None
        return dense.input_gradient(self._tape, dy, self._folded.others, self._binned.first_bin)

    def _folded_weight(self, link: Callable[[Tape], Program]) -> Folded:
        """Fold the gains in once if no pass changes the weight, or else at the start of each."""
        forms = self._binned.weight.forms
        if forms is None:
            return self._fold(self._tape)
        if "folded" not in forms:
            own_tape = Tape(1)
            forms["folded"] = Form(self._fold(own_tape), link(own_tape).run)
            forms["folded"].remake()
        folded: Folded = forms["folded"].memory
        return folded

    def _fold(self, tape: Tape) -> Folded:
        weight, bin_count = self._binned.weight, len(self._binned.owners)
        others = _new_matrix(len(self._other_rows), weight.columns)
        running_sums = _new_matrix(bin_count + self._numbers, weight.columns)
        by_row, by_number = Job(others.rows), Job(self._numbers)
        for panel, gained, sums in zip(*map(panels, (weight, others, running_sums)), strict=True):
            vectors = panel.width // LANES
            by_row.call(
                kernels.gain_kernel,
                *(FIRST_ITEM, ITEMS, table(self._other_rows), gained.ref.by(panel.width)),
                *self._weight(panel),
                vectors=vectors,
            )
            by_row.cost += 4 * vectors
            by_number.call(
                kernels.running_sums_kernel,
                *(FIRST_ITEM, ITEMS, sums.ref, *self._weight(panel), *self._bins()),
                vectors=vectors,
            )
            by_number.cost += 8 * vectors * bin_count / self._numbers
        tape.before_all(by_row)
        tape.before_all(by_number)
        return Folded(others, running_sums)

    def _locate(self, numbers: View) -> Located:
        job = self._tape.by_sample()
        rows, fractions = (new_view(numbers.shape[0], numbers.shape[1:]) for _ in range(2))
        turns, pitch = int(self._counts.max()), numbers.pitch
        first_sums = np.zeros(pitch, np.int32)
        first_sums[: self._numbers] = self._bounds[:-1] + np.arange(self._numbers)
        starts = self._by_turn(self._binned.starts, turns, pitch)
        slopes = self._by_turn(self._binned.slopes, turns, pitch)
        job.call(
            kernels.locate_kernel,
            *(ITEMS, pitch, turns, numbers.ref, numbers.stride, existing(starts), existing(slopes)),
            *(existing(first_sums), rows.ref, fractions.ref, rows.stride),
        )
        job.cost += 4 * turns * pitch / LANES
        return Located(rows, fractions)

    def _by_turn(self, vector: Matrix, turns: int, pitch: int) -> NDArray[np.float32]:
        """Lay a value for each bin out with a column for each number, and NaN in the gaps."""
        assert vector.forms is not None
        if "by turn" not in vector.forms:
            lines = aligned_zeros(turns * pitch).reshape(turns, pitch)
            lines.fill(np.nan)
            owners = np.repeat(np.arange(self._numbers), self._counts)
            places = np.arange(len(owners)) - self._bounds[owners], owners
            values, order = whole(vector), self._by_number

            def remake() -> None:
                lines[places] = values[order]

            vector.forms["by turn"] = Form(lines, remake)
            remake()
        found: NDArray[np.float32] = vector.forms["by turn"].memory
        return found

    def _gradient_jobs(
        self, dy: View, of_weight: Matrix, of_gains: Matrix, *, accumulate: bool
    ) -> list[Job]:
        samples = self._tape.samples
        by_row = Job(len(self._other_rows), dense.TILE_ROWS, largest_grain=96)
        by_number = Job(self._numbers)
        step = self._located.rows.stride
        rows, fractions = (each.ref.by(0).spanning(samples * step) for each in self._located)
        turns = int(self._counts.max())
        lists = per_sample(whole_vectors(samples + turns))
        by_number.call(
            kernels.list_kernel,
            *(FIRST_ITEM, ITEMS, samples, rows, step, lists, lists.step, *self._bins()),
        )
        for panel, out in zip(panels(self._binned.weight), panels(of_weight), strict=True):
            vectors = panel.width // LANES
            adds_to_gains = int(accumulate or panel.column > 0)
            targets = out.ref, existing(whole(of_gains)), adds_to_gains
            sums = per_sample(panel.width)
            dense.sum_over_samples(self._x, dy, panel, by_row, sums, resume=False, paired=False)
            by_row.call(
                kernels.gain_gradient_kernel,
                *(FIRST_ITEM, ITEMS, table(self._other_rows), sums, *self._weight(panel), *targets),
                vectors=vectors,
                accumulate=accumulate,
            )
            slopes = (dy.ref + panel.column).by(0).spanning((samples - 1) * dy.stride + panel.width)
            room = per_thread((turns + 1) * panel.width)
            by_number.call(
                kernels.bins_gradient_kernel,
                *(FIRST_ITEM, ITEMS, samples, lists, lists.step, fractions, step),
                *(slopes, dy.stride, room, *self._weight(panel), *self._bins(), *targets),
                vectors=vectors,
                accumulate=accumulate,
            )
            by_number.cost += vectors * (6 * samples + 12 * len(self._by_number) / self._numbers)
        return [by_row, by_number]

    def _weight(self, panel: Panel) -> list[Argument]:
        """Return the arguments of `kernels.Weight`."""
        return [
            panel.ref,
            existing(whole(self._binned.gains)),
            existing(whole(self._binned.scales)),
        ]

    def _bins(self) -> list[Argument]:
        """Return the arguments of `kernels.Bins`."""
        slopes, means = existing(whole(self._binned.slopes)), existing(whole(self._binned.means))
        return [table(self._bounds), table(self._by_number), slopes, means, self._binned.first_bin]


def _new_matrix(rows: int, columns: int) -> Matrix:
    return Matrix(aligned_zeros(rows * whole_vectors(columns)), 0, rows, columns)
