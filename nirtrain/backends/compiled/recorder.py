"""The whole recorder: it adds what follows the backward pass."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nirtrain.backends.base import Formula, Program
from nirtrain.backends.compiled.gradients import VECTORS_AT_ONCE, Piece
from nirtrain.backends.compiled.kernels.elementwise import (
    Operand,
    apply,
    sum_pixels,
)
from nirtrain.backends.compiled.sources import ONE_NUMBER, Array
from nirtrain.backends.compiled.tape import (
    ITEMS,
    Job,
    Tape,
    Times,
    existing,
    shared,
)
from nirtrain.backends.compiled.target import LANES
from nirtrain.backends.compiled.view import View
from nirtrain.backends.compiled.windows import WindowRecorder
from nirtrain.backends.cutting import runs
from nirtrain.backends.special import identity


def square(x: Any) -> Any:
    return x * x


class CompiledRecorder(WindowRecorder):
    def __init__(self, samples: int, accumulate: bool, link: Callable[[Tape], Program]) -> None:
        super().__init__(samples, accumulate)
        self._link = link
        self._pieces: list[Piece] = []
        """The jobs of the last stage, if that is the one that completes the gradient."""

    def finish(self) -> Program:
        self._complete_gradient(keep=True)
        return self._link(self._tape)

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
        job.call("sum_channels", 1, lanes, 0, LANES, total, 0)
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
