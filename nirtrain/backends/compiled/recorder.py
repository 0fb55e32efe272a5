"""Records everything but convolutions and pools."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Formula, Images, Matrix, Program, result_count
from nirtrain.backends.compiled import dense
from nirtrain.backends.compiled.driver import POSITION, REPEAT
from nirtrain.backends.compiled.gradients import VECTORS_AT_ONCE, Piece
from nirtrain.backends.compiled.kernels import scalar
from nirtrain.backends.compiled.kernels.elementwise import (
    Operand,
    apply,
    sum_pixels,
    uniform_kernel,
)
from nirtrain.backends.compiled.kernels.moving import copy, gather_kernel
from nirtrain.backends.compiled.memory import aligned_zeros
from nirtrain.backends.compiled.tape import (
    AFTER_FIRST_GRAIN,
    ITEMS,
    Job,
    Ref,
    Tape,
    Times,
    existing,
    runs,
    shared,
)
from nirtrain.backends.compiled.target import LANES, whole_vectors
from nirtrain.backends.compiled.view import View, new_view, whole
from nirtrain.backends.compiled.windows import WindowRecorder
from nirtrain.backends.special import identity
from nirtrain.backends.window import Shape

Array = NDArray[Any]
ONE_NUMBER = (1, 1, 1, 1)


def square(x: Any) -> Any:
    return x * x


class CompiledRecorder(WindowRecorder):
    def __init__(self, samples: int, accumulate: bool, link: Callable[[Tape], Program]) -> None:
        super().__init__(samples, accumulate)
        self._link = link
        self._recipes: dict[View, tuple[Job, Formula, Sequence[View | float]]] = {}
        self._remade: dict[tuple[Job, View], View] = {}
        self._pieces: list[Piece] = []
        """The jobs of the last stage, if that is the one that completes the gradient."""

    def finish(self) -> Program:
        self._complete_gradient(keep=True)
        return self._link(self._tape)

    def gather(self, images: Images) -> View:
        _, height, width, channels = images.inputs.shape
        shape, size = (height, width, channels), height * width * channels
        pitch = channels if height * width > 1 else None
        job, x = self._tape.by_sample(), new_view(self.samples, shape, pitch)
        offset, scale = (
            _in_vectors(np.tile(values, (1, height * width)))
            for values in (images.offset, images.scale)
        )
        job.call(
            gather_kernel,
            *(ITEMS, existing(images.inputs), existing(images.order).by(1, POSITION)),
            *(len(images.order) - 1, Times(1, POSITION), size, offset, scale, x.ref, x.stride),
            dtype=images.inputs.dtype.name,
            itemsize=images.inputs.itemsize,
        )
        job.cost += 50 + 8 * size / LANES
        some = images.inputs[:: len(images.inputs) // 32 + 1]
        x = replace(x, density=float(np.mean(some != images.offset)))
        if images.moves is None:
            return x
        moved, moves = (
            new_view(self.samples, shape, pitch, keeps_zeros=True),
            existing(images.moves).by(5, POSITION),
        )
        job.call(scalar.augment, ITEMS, moves, x.ref, moved.ref, x.stride, *shape, images.cutout)
        job.cost += 4 * size
        return replace(moved, density=x.density)

    def take(self, values: Array) -> View:
        y = self._number_per_sample()
        copy(self._tape.by_sample(), existing(values).by(1, POSITION), 0, y.ref, 0, 1, 1)
        return y

    def put(self, x: View, values: Array) -> None:
        target = existing(values).by(x.channels, POSITION)
        copy(self._tape.by_sample(), x.ref, 0, target, 0, 1, x.channels)

    def per_repeat(self, values: Array) -> View:
        return View(existing(values).by(1, REPEAT), ONE_NUMBER, 1)

    def constant(self, values: Array) -> View:
        rows, channels = values.shape
        pitch = whole_vectors(channels)
        return View(_in_vectors(values).by(pitch * (rows > 1)), (rows, 1, 1, channels), pitch)

    def vector(self, row: Matrix) -> View:
        return View(existing(whole(row)), (1, 1, 1, row.columns), whole_vectors(row.columns))

    def uniform(self, keys: Array, salt: int, shape: Shape) -> View:
        job, y = self._tape.by_sample(), new_view(self.samples, shape)
        sizes, by_position = (ITEMS, y.pixels, y.channels), existing(keys).by(1, POSITION)
        job.call(uniform_kernel, *sizes, by_position, salt, y.ref, y.stride, y.pitch)
        job.cost += 10 * y.stride / LANES
        return y

    def reshape(self, x: View, shape: Shape) -> View:
        """Between an image and the same values in one pixel."""
        if shape == x.shape[1:]:
            return x
        flattens = x.pixels > 1
        if x.pitch == x.channels if flattens else shape[2] % LANES == 0:
            return View(x.ref, (self.samples, *shape), whole_vectors(shape[2]), x.density)
        y = new_view(self.samples, shape, keeps_zeros=True)
        image = x if flattens else y
        x_line, y_line = (x.pitch, x.channels) if flattens else (y.channels, y.pitch)
        copy(self._tape.by_sample(), x.ref, x_line, y.ref, y_line, image.pixels, image.channels)
        return y

    def _widened(self, x: View) -> View:
        """With whole vectors in each pixel."""
        if x.pixels == 1 or x.pitch % LANES == 0:
            return x
        y = new_view(self.samples, x.shape[1:], keeps_zeros=True)
        copy(self._tape.by_sample(), x.ref, x.pitch, y.ref, y.pitch, x.pixels, x.channels)
        return y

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
        job.call(scalar.sum_channels, ITEMS, x.ref, x.stride, x.channels, y.ref, y.stride)
        job.cost += 4 * x.channels
        return y

    def argmax(self, x: View) -> tuple[View, View]:
        job, (index, top) = self._tape.by_sample(), (self._number_per_sample() for _ in range(2))
        job.call(scalar.argmax, ITEMS, x.ref, x.stride, x.channels, index.ref, top.ref, top.stride)
        job.cost += 6 * x.channels
        return index, top

    def count_equal(self, a: View, b: View, counter: Array) -> None:
        operands = a.ref, a.stride, b.ref, b.stride
        self._tape.by_sample().call(scalar.count_equal, ITEMS, *operands, existing(counter))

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

    def squared_norm(self, values: Array) -> View:
        self._complete_gradient(keep=True)
        self._pieces = []
        parts = -(-len(values) // (LANES * VECTORS_AT_ONCE))
        sums, jobs = shared(parts * LANES), []
        for first, count, size in runs(len(values) // LANES, VECTORS_AT_ONCE):
            jobs.append(job := Job(count))
            source = Operand(
                (existing(values) + first * LANES).by(size * LANES), size * LANES, LANES
            )
            target = Operand((sums + first // VECTORS_AT_ONCE * LANES).by(LANES), LANES)
            sum_pixels(job, square, [source], [target], (ITEMS, size, LANES))
        self._tape.stage(*jobs)
        job, lanes, total = Job(1), shared(LANES), shared(LANES)
        sum_pixels(job, identity, [Operand(sums, 0, LANES)], [Operand(lanes)], (1, parts, LANES))
        job.call(scalar.sum_channels, 1, lanes, 0, LANES, total, 0)
        self._tape.stage(job)
        return View(total, ONE_NUMBER, LANES)

    def update(
        self, rule: Formula, gradient: Array, state: Sequence[Array], *numbers: View | float
    ) -> None:
        """Where it can, each piece of the gradient is used by its own job, while still in cache."""
        self._complete_gradient(keep=False)
        pieces = [piece for piece in self._pieces if np.may_share_memory(piece.memory, gradient)]
        if not pieces:
            pieces = [Piece(Job(len(gradient) // LANES), gradient, existing(gradient).by(LANES))]
            self._tape.stage(pieces[0].job)
        scalars = [Operand(self._view(number).ref, is_scalar=True) for number in numbers]
        for piece in pieces:
            start = (piece.memory.ctypes.data - gradient.ctypes.data) // 4
            span, width = slice(start, start + len(piece.memory)), piece.out.step
            arrays = [Operand(existing(memory[span]).by(width)) for memory in state]
            inputs = [Operand(piece.out), *arrays, *scalars]
            apply(piece.job, rule, inputs, arrays, (1, 1, Times(width)))

    def _complete_gradient(self, keep: bool) -> None:
        if pieces := self._gradients.take(keep):
            self._pieces = pieces
            self._tape.stage(*dict.fromkeys(piece.job for piece in pieces))

    def _number_per_sample(self) -> View:
        return new_view(self.samples, (1, 1, 1), keeps_zeros=True)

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


def _in_vectors(rows: Array) -> Ref:
    """A copy with zeros after each row, up to a whole number of vectors."""
    memory = aligned_zeros(len(rows) * whole_vectors(rows.shape[1]))
    memory.reshape(len(rows), -1)[:, : rows.shape[1]] = rows
    return existing(memory)
