"""Sums over the whole batch. They wait until the backward pass ends, and share one stage."""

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
"""More floats of partial sums than this are added up at once, to free their memory."""

Record = Callable[[Job, Ref], None]


@dataclass(frozen=True)
class Piece:
    """A job that works out the part `memory` of the gradient, and leaves it at `out`."""

    job: Job
    memory: NDArray[Any]
    out: Ref


class Gradients:
    def __init__(self, accumulate: bool) -> None:
        self.accumulate = accumulate
        self._waiting: list[tuple[Job, NDArray[Any], Record | None]] = []
        self._partial: dict[Job, tuple[int, Callable[[], int]]] = {}

    def add(self, job: Job, memory: NDArray[Any], record: Record | None = None) -> None:
        """`record` will be told where the job is to write; without it, that is `memory`."""
        self._waiting.append((job, memory, record))

    def add_rows(
        self, rows: Ref, count: Callable[[], int], gradient: Matrix, ready: int | None = None
    ) -> None:
        """The gradient is the sum of a row for each sample or shard. Shards are counted late.

        `ready` is the first stage that could add them up.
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
        """Unless they are to be kept, the sums never leave the cache."""
        pieces = []
        while self._waiting:
            job, memory, record = self._waiting.pop()
            ready, count = self._partial.pop(job, (0, lambda: 0))
            is_early = ready < len(tape.stages) and count() * len(memory) > MOST_WAITING
            width = len(memory) // job.items
            out = existing(memory).by(width)
            if record:
                out = out if keep or is_early or self.accumulate else per_sample(width)
                record(job, out)
            if is_early:
                tape.stages[ready].append(job)
            else:
                pieces.append(Piece(job, memory, out))
        return pieces
