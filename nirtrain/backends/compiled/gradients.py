"""Sums over the whole batch. They wait until the backward pass ends, and share one stage."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from nirtrain.backends.base import Matrix
from nirtrain.backends.compiled.kernels.elementwise import Operand, sum_pixels
from nirtrain.backends.compiled.tape import Job, Ref, Times, existing, per_sample
from nirtrain.backends.compiled.target import LANES
from nirtrain.backends.compiled.view import whole
from nirtrain.backends.special import identity

VECTORS_AT_ONCE = 256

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

    def add(self, job: Job, memory: NDArray[Any], record: Record | None = None) -> None:
        """`record` will be told where the job is to write; without it, that is `memory`."""
        self._waiting.append((job, memory, record))

    def add_rows(self, rows: Ref, count: Callable[[], int], gradient: Matrix) -> None:
        """The gradient is the sum of a row for each sample or shard. Shards are counted late."""

        def record(job: Job, out: Ref) -> None:
            source, sizes = (
                Operand(rows.by(LANES), pixel_step=rows.step),
                (1, count(), Times(LANES)),
            )
            sum_pixels(job, identity, [source], [Operand(out)], sizes, resume=self.accumulate)

        memory = whole(gradient)
        self.add(Job(len(memory) // LANES, largest_grain=VECTORS_AT_ONCE), memory, record)

    def take(self, keep: bool) -> list[Piece]:
        """Unless they are to be kept, the sums never leave the cache."""
        pieces = []
        while self._waiting:
            job, memory, record = self._waiting.pop()
            width = len(memory) // job.items
            out = existing(memory).by(width)
            if record:
                out = out if keep or self.accumulate else per_sample(width)
                record(job, out)
            pieces.append(Piece(job, memory, out))
        return pieces
