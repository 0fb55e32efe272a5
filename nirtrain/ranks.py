"""The processes that run one command together. `Ranks` itself is a process on its own.

Every rank runs the same code on the same data, so all of them must make the calls that communicate
in the same order. `nirtrain.mpi` supplies those calls for several processes.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from nirtrain.errors import InputError

T = TypeVar("T")

INDEPENDENT = "to run a separate command on each rank, set NIRTRAIN_MPI=0"


class Ranks:
    rank = 0
    size = 1
    threads: int | None = None
    """This rank's part of its host's cores; None if it has the host to itself."""

    @property
    def is_first(self) -> bool:
        """Only the first rank prints and writes."""
        return self.rank == 0

    def share(self, count: int, group: int = 1) -> range:
        """This rank's part of `count` samples: whole groups, and perhaps none."""
        groups = -(-count // group)
        start, stop = (groups * rank // self.size * group for rank in (self.rank, self.rank + 1))
        return range(start, min(stop, count))

    def idle(self, count: int, group: int = 1) -> int:
        """How many ranks have no part of `count` samples."""
        return max(self.size - -(-count // group), 0)

    def require_same(self, facts: Mapping[str, object]) -> None:
        """Each key says what is wrong if its value differs between ranks."""
        first, *others = self.gather(facts)
        for rank, theirs in enumerate(others, 1):
            for problem, value in first.items():
                if theirs.get(problem) != value:
                    raise InputError(f"ranks 0 and {rank} {problem}")

    @contextmanager
    def together(self) -> Iterator[None]:
        """Communicate only in this block. An exception on any rank ends it on all of them."""
        yield

    def gather(self, value: T) -> list[T]:
        """Every rank's value, in order, on every rank."""
        return [value]

    def from_first(self, compute: Callable[[], T]) -> T:
        """Only the first rank computes, and every rank gets the result."""
        return compute()

    @contextmanager
    def summing(self, values: Any, times: int) -> Iterator[Callable[[], None]]:
        """Gives a function that sums `values` over the ranks, in place: call it `times` times."""
        yield lambda: None

    def deal(self, items: Sequence[T]) -> Iterator[T]:
        """Each item goes to one rank, the first to be free. Call `keep_up` while working on it.

        The iteration ends when all ranks are done.
        """
        yield from items

    def keep_up(self) -> None:
        """Let other ranks get their next item, and hear if one has failed. It does not wait."""


ALONE = Ranks()
