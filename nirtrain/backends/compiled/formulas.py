"""Records element-wise formulas and reductions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nirtrain.backends.base import Formula, Matrix, result_count
from nirtrain.backends.compiled import dense
from nirtrain.backends.compiled.gradients import Gradients
from nirtrain.backends.compiled.kernels.elementwise import (
    Operand,
    apply,
    sum_pixels,
)
from nirtrain.backends.compiled.sources import ONE_NUMBER, Array, SourceRecorder
from nirtrain.backends.compiled.tape import (
    AFTER_FIRST_GRAIN,
    ITEMS,
    Job,
    Ref,
    Times,
    existing,
    shared,
)
from nirtrain.backends.compiled.target import whole_vectors
from nirtrain.backends.compiled.view import View, new_view, whole
from nirtrain.backends.cutting import runs
from nirtrain.backends.special import identity
from nirtrain.backends.window import Shape


class FormulaRecorder(SourceRecorder):
    def __init__(self, samples: int, accumulate: bool) -> None:
        super().__init__(samples, accumulate)
        self._gradients = Gradients(accumulate)
        self._recipes: dict[View, tuple[Job, Formula, Sequence[View | float]]] = {}
        self._remade: dict[tuple[Job, View], View] = {}

    def _partial(self, gradient: Matrix) -> Ref:
        """Where each shard of the samples sums its share of a gradient."""
        job = self._tape.by_sample()
        partial = job.partial_sums(len(whole(gradient)))
        self._gradients.add_rows(partial, lambda: job.shards, gradient)
        return partial

    def _at_hand(self, x: View) -> View:
        """An image that formulas made in an earlier job is made again, and not kept in memory."""
        if x not in self._recipes:
            return x
        made_in, formula, operands = self._recipes[x]
        job = self._tape.by_sample()
        if made_in is not job and (job, x) not in self._remade:
            self._remade[job, x] = self.map(formula, *operands, shape=x.shape[1:])
        return self._remade.get((job, x), x)

    def map(self, formula: Formula, *operands: View | float, shape: Shape | None = None) -> Any:
        views, shape = self._broadcast(operands, shape)
        results = result_count(formula, len(operands))
        pixels, channels, pitch = shape[0] * shape[1], shape[2], whole_vectors(shape[2])
        samples: Times | int = ITEMS
        if pixels > 1 or any(view.stride for view in views):
            job, outs = self._tape.by_sample(), self._new_views(shape, results)
        else:
            job, samples = Job(1), 1
            outs = [View(shared(pitch), (1, *shape), pitch) for _ in range(results or 1)]
            is_ready = all(view.ref.store.array is not None for view in views)
            (self._tape.before_all if is_ready else self._tape.stage)(job)
        inputs = [_operand(view, channels) for view in views]
        if channels == pitch and all(x.is_scalar or x.pixel_step for x in inputs):
            pixels, channels = 1, pixels * channels
        outputs = [Operand(out.ref, out.stride, out.pitch) for out in outs]
        apply(job, formula, inputs, outputs, (samples, pixels, channels))
        images = [view for view in views if view.pixels > 1]
        kept = [x for x in images if x in self._recipes or len(x.ref.store.jobs) > 1]
        if not results and len(kept) == len(images) == 1:
            self._recipes[outs[0]] = job, formula, operands
        return tuple(outs) if results else outs[0]

    def mean_pixels(self, formula: Formula, *operands: View | float) -> Any:
        views, (height, width, channels) = self._broadcast(operands, None)
        if height * width == 1:
            return views[0] if formula is identity else self.map(formula, *views)
        results = result_count(formula, len(operands))
        outs = self._sum_pixels(formula, views, (height, width, channels), results, height * width)
        return tuple(outs) if results else outs[0]

    def _sum_pixels(
        self, formula: Formula, views: list[View], shape: Shape, results: int | None, divisor: int
    ) -> list[View]:
        outs = self._new_views((1, 1, shape[2]), results)
        inputs = [_operand(view, shape[2]) for view in views]
        outputs = [Operand(out.ref, out.stride) for out in outs]
        sizes = ITEMS, shape[0] * shape[1], shape[2]
        sum_pixels(self._tape.by_sample(), formula, inputs, outputs, sizes, divisor)
        return outs

    def mean_groups(self, group: int, *tensors: View) -> list[View]:
        jobs, means = [], [new_view(self.samples, x.shape[1:]) for x in tensors]
        for first, count, size in runs(self.samples, group):
            jobs.append(job := Job(count))
            for x, mean in zip(tensors, means, strict=True):
                source, target = (
                    Operand(
                        (view.ref + first * view.stride).by(size * view.stride),
                        size * view.stride,
                        view.stride,
                    )
                    for view in (x, mean)
                )
                # The mean goes to the group's first sample, and from there to the others.
                leader = Operand(target.ref, target.sample_step)
                sum_pixels(job, identity, [source], [leader], (ITEMS, size, x.channels), size)
                apply(job, identity, [leader], [target], (ITEMS, size, x.channels))
        self._tape.stage(*jobs)
        return means

    def sum_channels(self, x: View) -> View:
        job, y = self._tape.by_sample(), self._number_per_sample()
        job.call("sum_channels", ITEMS, x.ref, x.stride, x.channels, y.ref, y.stride)
        job.cost += 4 * x.channels
        return y

    def argmax(self, x: View) -> tuple[View, View]:
        job, (index, top) = self._tape.by_sample(), (self._number_per_sample() for _ in range(2))
        job.call("argmax", ITEMS, x.ref, x.stride, x.channels, index.ref, top.ref, top.stride)
        job.cost += 6 * x.channels
        return index, top

    def count_equal(self, a: View, b: View, counter: Array) -> None:
        operands = a.ref, a.stride, b.ref, b.stride
        self._tape.by_sample().call("count_equal", ITEMS, *operands, existing(counter))

    def column_sums(self, x: View, gradient: Matrix) -> None:
        x = x.pooled or x
        if x.pixels > 1:
            [x] = self._sum_pixels(identity, [x], x.shape[1:], None, 1)
        if dense.sums_as_it_goes(gradient, self.samples):
            source, target = Operand(x.ref, pixel_step=x.stride), Operand(self._partial(gradient))
            job, sizes = self._tape.by_sample(), (1, ITEMS, x.channels)
            sum_pixels(job, identity, [source], [target], sizes, resume=AFTER_FIRST_GRAIN)
        else:
            self._gradients.add_rows(x.ref, lambda: self.samples, gradient)

    def _new_views(self, shape: Shape, count: int | None) -> list[View]:
        return [new_view(self.samples, shape) for _ in range(count or 1)]

    def _view(self, operand: View | float) -> View:
        if isinstance(operand, View):
            return self._widened(self._at_hand(operand))
        return View(existing(np.array([operand], np.float32)), ONE_NUMBER, 1)

    def _broadcast(
        self, operands: Sequence[View | float], shape: Shape | None
    ) -> tuple[list[View], Shape]:
        views = [self._view(operand) for operand in operands]
        height, width, channels = np.broadcast_shapes(*(x.shape[1:] for x in views), shape or ())
        return views, (height, width, channels)


def _operand(view: View, channels: int) -> Operand:
    is_scalar = view.pitch == 1 or view.channels < channels
    return Operand(view.ref, view.stride, view.pitch if view.pixels > 1 else 0, is_scalar)
