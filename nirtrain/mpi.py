"""The implementation of `Ranks` over MPI.

A rank that has failed cannot join the exchange that the others have reached, and they would wait
for it for ever. So each exchange begins with a roll call: an allgather of one status byte, which is
the same wherever it is made. A rank that fails answers the next roll call with FAILED, and then all
ranks leave the `together` block.
"""

import atexit
import os
import pickle
import sys
import time
import traceback
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import mpi4py

from nirtrain.errors import InputError, NirtrainError, RunError
from nirtrain.failures import explained
from nirtrain.ranks import Ranks
from nirtrain.signals import Stop, StopSignals

T = TypeVar("T")

# A rank's answers to a roll call. In `deal`, it is BUSY with an item, or ASKING for the next.
READY, BUSY, ASKING, FAILED = range(4)
SPIN_SECONDS = 0.002
LONGEST_SLEEP = 0.01


class _AnotherFailed(BaseException):
    """Another rank's error. It unwinds to the end of `together`, past this rank's handlers."""

    def __init__(self, error: NirtrainError) -> None:
        self.error = error


@dataclass(frozen=True)
class _Failure:
    status: int | None
    """The exit status, or None for a request to stop."""
    message: str


class MpiRanks(Ranks):
    def __init__(self, cores: int) -> None:
        """Start MPI. `cores` is the number that this process could use if it were alone."""
        mpi4py.rc(finalize=False, thread_level="serialized")
        if "mpi4py.MPI" not in sys.modules:
            atexit.register(self._finalize)
        self._all_left_together = False
        from mpi4py import MPI
        from mpi4py.util import pkl5

        self._mpi = MPI
        # A copy, so that a script's own messages cannot mix with these. pkl5 has no 2 GB limit.
        self._world = pkl5.Intracomm(MPI.COMM_WORLD.Dup())
        self.rank = self._world.rank
        self.size = self._world.size
        sharers = self._sharers()
        self.threads = max(cores // sharers, 1)
        self._is_oversubscribed = any(self._world.allgather(sharers > cores))
        self._answer = bytearray(1)
        self._answers = bytearray(self.size)
        self._roll_call: Any = None
        self._items_dealt = 0
        self._next_item = 0
        self._own_failure: _Failure | None = None
        self._all_know_of_failure = False

    @contextmanager
    def together(self) -> Iterator[None]:
        self._own_failure = None
        self._all_know_of_failure = False
        self._all_left_together = False
        try:
            yield
            with self._all_ready():
                self._all_left_together = True
        except _AnotherFailed as failed:
            raise failed.error from None
        except BaseException as error:
            if not (self._all_know_of_failure or self._all_left_together):
                self._own_failure = self._describe(error)
                with StopSignals():
                    self._call_roll(FAILED)
            raise

    def gather(self, value: T) -> list[T]:
        # mpi4py's `allgather` would do, but it cannot be waited for with `_wait`.
        pickled = pickle.dumps(value)
        size = array("q", [len(pickled)])
        sizes = array("q", [0] * self.size)
        with self._all_ready():
            _wait(self._world.Iallgather(size, sizes))
            joined = memoryview(bytearray(sum(sizes)))
            _wait(self._world.Iallgatherv(pickled, (joined, sizes.tolist())))
        bounds = pairwise(accumulate(sizes, initial=0))
        return [pickle.loads(joined[start:stop]) for start, stop in bounds]

    def from_first(self, compute: Callable[[], T]) -> T:
        value = compute() if self.is_first else None
        with self._all_ready():
            shared: T = self._world.bcast(value)
        return shared

    @contextmanager
    def summing(self, values: Any, times: int) -> Iterator[Callable[[], None]]:
        def add_up() -> None:
            nonlocal times
            times -= 1
            if self._is_oversubscribed:
                _wait(self._world.Iallreduce(self._mpi.IN_PLACE, values))
            else:  # libraries tune the blocking form for their networks
                self._world.Allreduce(self._mpi.IN_PLACE, values)

        # One roll call serves for many steps, because a rank that fails goes on adding. The others
        # hear of it at the next roll call, before they can save anything.
        with self._all_ready():
            try:
                yield add_up
            finally:
                while times > 0:
                    add_up()

    def deal(self, items: Sequence[T]) -> Iterator[T]:
        with self._all_ready():
            self._next_item = self.rank
            self._items_dealt = self.size
        while self._next_item < len(items):
            yield items[self._next_item]
            with StopSignals():
                self._call_roll(ASKING)
        with self._all_ready():
            pass

    def keep_up(self) -> None:
        with StopSignals():
            if self._roll_call is not None and self._roll_call.Test():
                self._read_answers()
            if self._roll_call is None:
                self._give_answer(BUSY)

    @contextmanager
    def _all_ready(self) -> Iterator[None]:
        """Enter the block once all ranks are ready.

        Signals are delayed until its end, so that this rank cannot leave an exchange half done.
        """
        while True:
            with StopSignals():
                self._call_roll(READY)
                if self._answers.count(READY) == self.size:
                    yield
                    return

    def _call_roll(self, answer: int) -> None:
        if self._roll_call is not None:
            self._await_answers()
        if not self._all_know_of_failure:
            self._give_answer(answer)
            self._await_answers()

    def _give_answer(self, answer: int) -> None:
        self._answer[0] = answer
        self._roll_call = self._world.Iallgather(self._answer, self._answers)

    def _await_answers(self) -> None:
        _wait(self._roll_call)
        self._read_answers()

    def _read_answers(self) -> None:
        self._roll_call = None
        if self._answers[self.rank] == ASKING:
            self._next_item = self._items_dealt + self._answers[: self.rank].count(ASKING)
        self._items_dealt += self._answers.count(ASKING)
        if FAILED in self._answers:
            failures = filter(None, self._world.allgather(self._own_failure))
            self._all_know_of_failure = True
            self._all_left_together = True
            if self._own_failure is None:
                # An error takes precedence over a request to stop.
                raise _as_exception(max(failures, key=lambda failure: failure.status is not None))

    def _describe(self, error: BaseException) -> _Failure:
        where = f"on rank {self.rank} ({self._mpi.Get_processor_name()})"
        if isinstance(error, KeyboardInterrupt | SystemExit):
            return _Failure(None, "")
        known = explained(error)
        if known:
            return _Failure(known.exit_status, f"{where}: {known}")
        return _Failure(1, f"{where}:\n{''.join(traceback.format_exception(error)).rstrip()}")

    def _sharers(self) -> int:
        """Count the ranks on this host that may use this one's cores. A launcher can pin ranks."""
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
        host = self._world.Split_type(self._mpi.COMM_TYPE_SHARED)
        return sum(not cores.isdisjoint(theirs) for theirs in host.allgather(cores))

    def _finalize(self) -> None:
        """Finalize MPI, but only if every rank will, because `Finalize` waits for them all.

        Otherwise the launcher ends the ranks, which is better than a hang.
        """
        if self._all_left_together and not hasattr(sys, "last_value"):
            with suppress(KeyboardInterrupt):
                if not self._mpi.Is_finalized():
                    self._mpi.Finalize()


def _wait(request: Any) -> None:
    """Wait with sleeps. MPI's own wait would spin on a core that the awaited rank may need."""
    started = time.monotonic()
    while not request.Test():
        waited = time.monotonic() - started
        time.sleep(0 if waited < SPIN_SECONDS else min(waited / 20, LONGEST_SLEEP))


def _as_exception(failure: _Failure) -> BaseException:
    if failure.status is None:
        return Stop()
    kind = InputError if failure.status == InputError.exit_status else RunError
    return _AnotherFailed(kind(failure.message))
