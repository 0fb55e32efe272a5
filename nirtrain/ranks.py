"""The processes (ranks) that run one command together. The base class is a single process.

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
    """This rank's share of its host's cores, or None if it has the host to itself."""

    @property
    def is_first(self) -> bool:
        """Whether this is rank 0, the only one that prints and writes files."""
        return self.rank == 0

    def share(self, count: int, group: int = 1) -> range:
        """Return this rank's part of `count` samples. It is whole groups, and may be empty."""
        groups = -(-count // group)
        start, stop = (groups * rank // self.size * group for rank in (self.rank, self.rank + 1))
        return range(start, min(stop, count))

    def idle(self, count: int, group: int = 1) -> int:
        """Return the number of ranks that get no part of `count` samples."""
        return max(self.size - -(-count // group), 0)

    def require_same(self, facts: Mapping[str, object]) -> None:
        """Raise an error if any value differs between ranks. Its key describes the problem."""
        first, *others = self.gather(facts)
        for rank, theirs in enumerate(others, 1):
            for problem, value in first.items():
                if theirs.get(problem) != value:
                    raise InputError(f"ranks 0 and {rank} {problem}")

    @contextmanager
    def together(self) -> Iterator[None]:
        """Open the block in which ranks may communicate. An exception on one ends it on all."""
        yield

    def gather(self, value: T) -> list[T]:
        """Return the list of every rank's value, in order, on every rank."""
        return [value]

    def from_first(self, compute: Callable[[], T]) -> T:
        """Call `compute` on the first rank only, and return its result on every rank."""
        return compute()

    @contextmanager
    def summing(self, values: Any, times: int) -> Iterator[Callable[[], None]]:
        """Yield a function that sums `values` over the ranks in place. Call it `times` times."""
        yield lambda: None

    def deal(self, items: Sequence[T]) -> Iterator[T]:
        """Yield this rank's items. Each item goes to the first rank that is free.

        Call `keep_up` while working on an item. The iteration ends when all ranks are done.
        """
        yield from items

    def keep_up(self) -> None:
        """Let other ranks get their next item, and raise if one has failed. This never waits."""


ALONE = Ranks()
