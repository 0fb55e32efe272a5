"""Sums over the whole batch. They are queued until the backward pass ends, and share one stage."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from nirtrain.backends.base import Matrix
from nirtrain.backends.cpu.kernels.elementwise import IDENTITY, Operand, sum_pixels
from nirtrain.backends.cpu.tape import Job, Ref, Tape, Times, existing, per_sample
from nirtrain.backends.cpu.target import LANES
from nirtrain.backends.cpu.view import whole

VECTORS_AT_ONCE = 256

MOST_WAITING = 2_000_000
"""Partial sums of more floats than this are added up early, to free their memory."""

Record = Callable[[Job, Ref], None]


@dataclass(frozen=True)
class Piece:
    """A job that computes the part `memory` of a gradient, and writes it to `out`."""

    job: Job
    memory: NDArray[Any]
    out: Ref


class Gradients:
    def __init__(self, accumulate: bool) -> None:
        self.accumulate = accumulate
        self._waiting: list[tuple[Job, NDArray[Any], Record | None]] = []
        self._partial: dict[Job, tuple[int, Callable[[], int]]] = {}
        self.earlier: list[Job] = []
        """Jobs that read weights which others update. They get a stage before all the rest."""

    def add(self, job: Job, memory: NDArray[Any], record: Record | None = None) -> None:
        """Queue a job. `record` is later given the address to write to.

        Without `record`, the job must already have calls that write to `memory`.
        """
        self._waiting.append((job, memory, record))

    def add_rows(
        self, rows: Ref, count: Callable[[], int], gradient: Matrix, ready: int | None = None
    ) -> None:
        """Queue a gradient that is the sum of a row for each sample or shard.

        `count` is a function because the number of shards is known only later. `ready` is the first
        stage that could add the rows up.
        """
        memory = whole(gradient)

        def record(job: Job, out: Ref) -> None:
            source = Operand(rows.by(LANES), pixel_step=rows.step)
            sizes = 1, count(), Times(LANES)
            sum_pixels(job, IDENTITY, [source], [Operand(out)], sizes, resume=self.accumulate)

        job = Job(len(memory) // LANES, largest_grain=VECTORS_AT_ONCE)
        self.add(job, memory, record)
        if ready:
            self._partial[job] = ready, count

    def take(self, tape: Tape, keep: bool) -> list[Piece]:
        """Record the queued jobs. Unless `keep` is set, their sums never leave the cache."""
        if self.earlier:
            tape.stage(*self.earlier)
            self.earlier = []
        pieces = []
        while self._waiting:
            job, memory, record = self._waiting.pop()
            ready, count = self._partial.pop(job, (0, lambda: 0))
            is_early = ready < len(tape.stages) and count() * len(memory) > MOST_WAITING
            width = len(memory) // job.items
            out = existing(memory).by(width)
            if record:
                if not (keep or is_early or self.accumulate):
                    out = per_sample(width)
                record(job, out)
            if is_early:
                tape.stages[ready].append(job)
            else:
                pieces.append(Piece(job, memory, out))
        return pieces
