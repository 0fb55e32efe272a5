"""The whole recorder: it adds what follows the backward pass."""

from collections.abc import Callable, Sequence

from nirtrain.backends.base import Formula, Program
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
        self._catch_up(keep=not self._updates)
        return self._link(self._tape)

    def squared_norm(self, values: Array) -> View:
        self._catch_up(keep=True)
        parts = -(-len(values) // (LANES * VECTORS_AT_ONCE))
        sums, jobs = shared(parts * LANES), []
        for first, count, size in runs(len(values) // LANES, VECTORS_AT_ONCE):
            jobs.append(job := Job(count))
            source = Operand(
                (existing(values) + first * LANES).by(size * LANES), size * LANES, LANES
            )
            target = Operand((sums + first // VECTORS_AT_ONCE * LANES).by(LANES), LANES)
            sum_pixels(job, SQUARE, [source], [target], (ITEMS, size, LANES))
        self._tape.stage(*jobs)
        job, lanes, total = Job(1), shared(LANES), View(shared(LANES), ONE_NUMBER, LANES)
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

    def _catch_up(self, keep: bool) -> None:
        """Record the sums and the updates that have waited."""
        rounds, self._updates = in_rounds(self._updates), []
        pieces = self._gradients.take(self._tape, keep or len(rounds) > 1)
        for updates in rounds:
            if jobs := jobs_for(updates, pieces):
                self._tape.stage(*jobs)
            pieces = []
