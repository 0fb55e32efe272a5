"""Sums over the whole batch. They wait until the backward pass ends, and share one stage."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from nirtrain.backends.base import Matrix
from nirtrain.backends.compiled.kernels.elementwise import Operand, sum_pixels
from nirtrain.backends.compiled.tape import Job, Ref, Times, existing
from nirtrain.backends.compiled.target import LANES
from nirtrain.backends.compiled.view import whole
from nirtrain.backends.special import identity

VECTORS_AT_ONCE = 256


@dataclass(frozen=True)
class Piece:
    """A job that writes part of the gradient, `width` floats for each item."""

    job: Job
    memory: NDArray[Any]

    @property
    def width(self) -> int:
        return len(self.memory) // self.job.items


class Gradients:
    def __init__(self, accumulate: bool) -> None:
        self.accumulate = accumulate
        self._waiting: list[Callable[[], Piece]] = []

    def add(self, job: Job, memory: NDArray[Any]) -> None:
        self._waiting.append(lambda: Piece(job, memory))

    def add_rows(self, rows: Ref, count: Callable[[], int], gradient: Matrix) -> None:
        """The gradient is the sum of a row for each sample or shard. Shards are counted late."""

        def piece() -> Piece:
            memory = whole(gradient)
            job = Job(len(memory) // LANES, largest_grain=VECTORS_AT_ONCE)
            source = Operand(rows.by(LANES), pixel_step=rows.step)
            target = Operand(existing(memory).by(LANES))
            sizes = 1, count(), Times(LANES)
            sum_pixels(job, identity, [source], [target], sizes, resume=self.accumulate)
            return Piece(job, memory)

        self._waiting.append(piece)

    def take(self) -> Iterator[Piece]:
        waiting, self._waiting = self._waiting, []
        return (piece() for piece in reversed(waiting))
