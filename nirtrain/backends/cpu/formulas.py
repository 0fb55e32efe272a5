"""The part of the recorder for element-wise formulas, indexing and reductions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nirtrain.backends.base import Formula, Matrix
from nirtrain.backends.cpu import dense, sparse_dense
from nirtrain.backends.cpu.gradients import Gradients
from nirtrain.backends.cpu.kernels import lookup
from nirtrain.backends.cpu.kernels.channels import count_equal_kernel, fold_channels
from nirtrain.backends.cpu.kernels.elementwise import (
    IDENTITY,
    Operand,
    apply,
    sum_pixels,
)
from nirtrain.backends.cpu.sources import ONE_NUMBER, Array, SourceRecorder
from nirtrain.backends.cpu.tape import (
    AFTER_FIRST_GRAIN,
    ITEMS,
    Job,
    Ref,
    Times,
    existing,
    shared,
)
from nirtrain.backends.cpu.target import whole_vectors
from nirtrain.backends.cpu.view import View, new_view, panels, whole
from nirtrain.backends.cutting import runs
from nirtrain.backends.llvm.functions import FIRST_LARGEST, LARGEST, SUM, Fold
from nirtrain.backends.special import variance_about
from nirtrain.backends.trace import Trace, trace
from nirtrain.backends.window import Shape


class FormulaRecorder(SourceRecorder):
    def __init__(self, samples: int, accumulate: bool) -> None:
        super().__init__(samples, accumulate)
        self._gradients = Gradients(accumulate)
        self._recipes: dict[View, tuple[Job, Trace, Sequence[View | float]]] = {}
        """The job, the formula and the operands of each image that is cheap to recompute."""

        self._recomputed: dict[tuple[Job, View], View] = {}

    def _partial(self, gradient: Matrix) -> Ref:
        """Return the buffer in which each shard of the samples sums its part of a gradient."""
        job = self._tape.by_sample()
        sums = job.partial_sums(len(whole(gradient)))
        self._gradients.add_rows(sums, lambda: job.shards, gradient, len(self._tape.stages))
        return sums

    def _in_this_job(self, x: View) -> View:
        """Return `x`, recomputed if a formula made it in an earlier job, to save storing it."""
        if x not in self._recipes:
            return x
        made_in, formula, operands = self._recipes[x]
        job = self._tape.by_sample()
        if made_in is not job and (job, x) not in self._recomputed:
            [self._recomputed[job, x]] = self._map(formula, operands, x.shape[1:])
        return self._recomputed.get((job, x), x)

    def pick(self, tensors: Sequence[View], channels: Sequence[int]) -> View:
        y = new_view(self.samples, (1, 1, len(channels)), keeps_zeros=True)
        nonzeros = 0.0
        for x in tensors:
            lookup.pick_channels(self._tape.by_sample(), x, channels, y)
            nonzeros += x.density * sum(0 <= channel < x.channels for channel in channels)
            channels = [channel - x.channels for channel in channels]
        return replace(y, density=nonzeros / y.channels)

    def lookup(self, indices: View, table: Matrix) -> View:
        y = new_view(self.samples, (1, indices.channels, table.columns))
        for panel in panels(table):
            lookup.lookup(self._tape.by_sample(), indices, panel, table.rows, y)
        return y

    def lookup_gradient(self, indices: View, dy: View, gradient: Matrix) -> None:
        for panel in panels(gradient):
            memory = whole(gradient)[panel.offset :][: gradient.rows * panel.width]
            operands = indices, self._view(dy), gradient, panel, self.accumulate
            job = Job(gradient.rows, largest_grain=8192)
            self._gradients.add(job, memory, partial(lookup.scatter, *operands))

    def map(self, formula: Formula, *operands: View | float, shape: Shape | None = None) -> Any:
        traced = trace(formula, len(operands))
        return traced.returned(self._map(traced, operands, shape))

    def _map(
        self, formula: Trace, operands: Sequence[View | float], shape: Shape | None
    ) -> list[View]:
        views, shape = self._broadcast(operands, shape)
        pixels = shape[0] * shape[1]
        channels = shape[2]
        pitch = whole_vectors(shape[2])
        samples: Times | int = ITEMS
        if pixels > 1 or any(view.stride for view in views):
            job = self._tape.by_sample()
            outs = [new_view(self.samples, shape) for _ in formula.results]
        else:
            # All samples share the result, so it is computed once.
            job = Job(1)
            samples = 1
            count = max((view.shape[0] for view in views), default=1)
            outs = [View(shared(pitch), (count, *shape), pitch) for _ in formula.results]
            is_ready = all(view.ref.store.array is not None for view in views)
            if is_ready:
                self._tape.before_all(job)
            else:
                self._tape.stage(job)
        inputs = [_operand(view, channels) for view in views]
        if channels == pitch and all(x.is_scalar != bool(x.pixel_step) for x in inputs):
            # No operand has padding or repeats for each pixel, so the image is one long row.
            channels *= pixels
            pixels = 1
        outputs = [Operand(out.ref, out.stride, out.pitch) for out in outs]
        apply(job, formula, inputs, outputs, (samples, pixels, channels))
        results = zip(outs, formula.results, strict=True)
        outs = [sparse_dense.with_density(y, formula, result, views) for y, result in results]
        images = [view for view in views if view.pixels > 1]
        kept = [x for x in images if x in self._recipes or x.ref.store.jobs > 1]
        if len(outs) == len(kept) == len(images) == 1:
            self._recipes[outs[0]] = job, formula, operands
        return outs

    def mean_pixels(self, formula: Formula, *operands: View | float) -> Any:
        traced = trace(formula, len(operands))
        views, shape = self._broadcast(operands, None)
        pixels = shape[0] * shape[1]
        if pixels > 1:
            return traced.returned(self._sum_pixels(traced, views, shape, pixels))
        return traced.returned(views if traced == IDENTITY else self._map(traced, views, None))

    def _sum_pixels(
        self, formula: Trace, views: list[View], shape: Shape, divisor: int
    ) -> list[View]:
        outs = [new_view(self.samples, (1, 1, shape[2])) for _ in formula.results]
        inputs = [_operand(view, shape[2]) for view in views]
        outputs = [Operand(out.ref, out.stride) for out in outs]
        sizes = ITEMS, shape[0] * shape[1], shape[2]
        sum_pixels(self._tape.by_sample(), formula, inputs, outputs, sizes, divisor)
        return outs

    def mean_groups(self, group: int, *tensors: View) -> list[View]:
        jobs = self._by_group(group)
        return [self._group_mean(jobs, IDENTITY, x) for x in tensors]

    def pooled_moments(self, group: int, mean: View, variance: View | float) -> tuple[View, View]:
        """Compute both moments in one stage, where the default would take two."""
        jobs = self._by_group(group)
        formula = trace(variance_about, 3)
        centre = self._group_mean(jobs, IDENTITY, mean)
        return centre, self._group_mean(jobs, formula, self._view(variance), mean, centre)

    def _by_group(self, group: int) -> list[tuple[Job, int, int]]:
        """Add a stage whose items are groups. Return each job, its first sample and group size."""
        jobs = [(Job(count), first, size) for first, count, size in runs(self.samples, group)]
        self._tape.stage(*(job for job, _, _ in jobs))
        return jobs

    def _group_mean(self, jobs: list[tuple[Job, int, int]], formula: Trace, *views: View) -> View:
        """Write each group's mean to its first sample, and copy it to the group's other samples.

        If the batch is one group, all the samples share one copy.
        """
        channels = views[-1].channels
        is_shared = jobs[0][2] == self.samples
        mean = new_view(self.samples, (1, 1, channels))
        if is_shared:
            mean = replace(mean, ref=shared(mean.pitch))
        for job, first, size in jobs:
            *sources, target = (
                Operand(
                    (x.ref + first * x.stride).by(size * x.stride),
                    size * x.stride,
                    x.stride,
                    is_scalar=x.pitch == 1,
                )
                for x in (*views, mean)
            )
            leader = Operand(target.ref, target.sample_step)
            sizes = (ITEMS, size, channels)
            sum_pixels(job, formula, sources, [leader], sizes, size)
            if not is_shared:
                apply(job, IDENTITY, [leader], [target], sizes)
        return mean

    def _fold_channels(self, fold: Fold, x: View) -> list[View]:
        outs = [new_view(self.samples, (*x.shape[1:3], 1)) for _ in fold.start]
        fold_channels(self._tape.by_sample(), fold, self._view(x), outs)
        return outs

    def sum_channels(self, x: View) -> View:
        return self._fold_channels(SUM, x)[0]

    def max_channels(self, x: View) -> View:
        return self._fold_channels(LARGEST, x)[0]

    def argmax(self, x: View) -> tuple[View, View]:
        index, top = self._fold_channels(FIRST_LARGEST, x)
        return index, top

    def count_equal(self, a: View, b: View, counter: Array) -> None:
        operands = a.ref, a.stride, b.ref, b.stride
        self._tape.by_sample().call(count_equal_kernel, ITEMS, *operands, existing(counter))

    def column_sums(self, x: View, gradient: Matrix) -> None:
        if x.pixels > 1:
            [x] = self._sum_pixels(IDENTITY, [self._view(x)], x.shape[1:], 1)
        if x.stride and dense.sums_as_it_goes(gradient, self.samples):
            source = Operand(x.ref, pixel_step=x.stride)
            target = Operand(self._partial(gradient))
            job = self._tape.by_sample()
            sizes = (1, ITEMS, x.channels)
            sum_pixels(job, IDENTITY, [source], [target], sizes, resume=AFTER_FIRST_GRAIN)
        else:
            self._gradients.add_rows(x.ref, lambda: x.shape[0], gradient)

    def _view(self, operand: View | float) -> View:
        if isinstance(operand, View):
            return self._widened(self._in_this_job(operand))
        return View(existing(np.array([operand], np.float32)), ONE_NUMBER, 1)

    def _broadcast(
        self, operands: Sequence[View | float], shape: Shape | None
    ) -> tuple[list[View], Shape]:
        _, height, width, channels = self.broadcast(operands, shape)
        return [self._view(operand) for operand in operands], (height, width, channels)


def _operand(view: View, channels: int) -> Operand:
    is_scalar = view.pitch == 1 or view.channels < channels
    return Operand(view.ref, view.stride, view.pitch if view.pixels > 1 else 0, is_scalar)
