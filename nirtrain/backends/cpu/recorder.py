"""The complete recorder. It adds layers on bins, the gradient's norm and the updates."""

from collections.abc import Callable, Sequence
from functools import partial

from nirtrain.backends.base import Binned, BinnedGradients, Formula, Matrix, Program
from nirtrain.backends.cpu.binned import BinnedLayer
from nirtrain.backends.cpu.gradients import VECTORS_AT_ONCE
from nirtrain.backends.cpu.kernels.channels import fold_channels
from nirtrain.backends.cpu.kernels.elementwise import (
    IDENTITY,
    Operand,
    sum_pixels,
)
from nirtrain.backends.cpu.sources import ONE_NUMBER, Array
from nirtrain.backends.cpu.tape import (
    ITEMS,
    Job,
    Tape,
    existing,
    shared,
)
from nirtrain.backends.cpu.target import LANES
from nirtrain.backends.cpu.updates import Update, in_rounds, jobs_for
from nirtrain.backends.cpu.view import View
from nirtrain.backends.cpu.windows import WindowRecorder
from nirtrain.backends.cutting import runs
from nirtrain.backends.llvm.functions import SUM
from nirtrain.backends.trace import trace

SQUARE = trace(lambda x: x * x, 1)


class CompiledRecorder(WindowRecorder):
    def __init__(self, samples: int, accumulate: bool, link: Callable[[Tape], Program]) -> None:
        super().__init__(samples, accumulate, link)
        self._updates: list[Update] = []

    def finish(self) -> Program:
        self._record_pending(keep=not self._updates)
        return self._link(self._tape)

    def binned_dense(
        self, x: View, numbers: View, binned: Binned, bias: Matrix | None
    ) -> tuple[View, BinnedGradients]:
        layer = BinnedLayer(binned, self._tape, self._link, x, numbers)
        return layer.forward(bias), partial(layer.backward, self._gradients)

    def squared_norm(self, values: Array) -> View:
        self._record_pending(keep=True)
        parts = -(-len(values) // (LANES * VECTORS_AT_ONCE))
        sums = shared(parts * LANES)
        jobs = []
        for first, count, size in runs(len(values) // LANES, VECTORS_AT_ONCE):
            job = Job(count)
            jobs.append(job)
            source = Operand(
                (existing(values) + first * LANES).by(size * LANES), size * LANES, LANES
            )
            target = Operand((sums + first // VECTORS_AT_ONCE * LANES).by(LANES), LANES)
            sum_pixels(job, SQUARE, [source], [target], (ITEMS, size, LANES))
        self._tape.stage(*jobs)
        job = Job(1)
        lanes = shared(LANES)
        total = View(shared(LANES), ONE_NUMBER, LANES)
        sum_pixels(job, IDENTITY, [Operand(sums, 0, LANES)], [Operand(lanes)], (1, parts, LANES))
        fold_channels(job, SUM, View(lanes, (1, 1, 1, LANES), LANES), [total])
        self._tape.stage(job)
        return total

    def update(
        self, rule: Formula, gradient: Array, state: Sequence[Array], *numbers: View | float
    ) -> None:
        scalars = [Operand(self._view(number).ref, is_scalar=True) for number in numbers]
        traced = trace(rule, 1 + len(state) + len(numbers))
        self._updates.append(Update(traced, gradient, state, scalars))

    def _record_pending(self, keep: bool) -> None:
        """Record the queued gradient sums and updates. With `keep`, gradients stay in memory."""
        rounds = in_rounds(self._updates)
        self._updates = []
        pieces = self._gradients.take(self._tape, keep=keep or len(rounds) > 1)
        for updates in rounds:
            if jobs := jobs_for(updates, pieces):
                self._tape.stage(*jobs)
            pieces = []
