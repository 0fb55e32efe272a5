"""Ranks over MPI.

A rank that has failed cannot take part in the exchange that the others have reached, and they would
wait for it for ever. So each exchange begins with a roll call, which is the same wherever it is
made. A rank that fails answers the next one with FAILED, and all leave the `together` block.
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

READY, BUSY, ASKING, FAILED = range(4)
SPIN_SECONDS = 0.002
LONGEST_SLEEP = 0.01


class _AnotherFailed(BaseException):
    """Unwinds to the end of `together`, past the handlers for this rank's own errors."""

    def __init__(self, error: NirtrainError) -> None:
        self.error = error


@dataclass(frozen=True)
class _Failure:
    status: int | None
    """None for a request to stop."""
    message: str


class MpiRanks(Ranks):
    def __init__(self, cores: int) -> None:
        """`cores` is how many this process could use if it were alone."""
        mpi4py.rc(finalize=False, thread_level="serialized")
        if "mpi4py.MPI" not in sys.modules:
            atexit.register(self._finalize)
        self._parted_in_step = False
        from mpi4py import MPI
        from mpi4py.util import pkl5

        self._mpi = MPI
        # A copy, so that a script's own messages cannot mix with these. pkl5 has no 2 GB limit.
        self._world = pkl5.Intracomm(MPI.COMM_WORLD.Dup())
        self.rank, self.size = self._world.rank, self._world.size
        sharers = self._sharers()
        self.threads = max(cores // sharers, 1)
        self._crowded = any(self._world.allgather(sharers > cores))
        self._answer, self._answers = bytearray(1), bytearray(self.size)
        self._roll_call: Any = None
        self._dealt = self._ticket = 0
        self._own_failure: _Failure | None = None
        self._all_know = False

    @contextmanager
    def together(self) -> Iterator[None]:
        self._own_failure, self._all_know, self._parted_in_step = None, False, False
        try:
            yield
            with self._all_ready():
                self._parted_in_step = True
        except _AnotherFailed as failed:
            raise failed.error from None
        except BaseException as error:
            if not (self._all_know or self._parted_in_step):
                self._own_failure = self._describe(error)
                with StopSignals():
                    self._call_roll(FAILED)
            raise

    def gather(self, value: T) -> list[T]:
        # mpi4py's `allgather` would do, but it cannot be waited for with `_wait`.
        own, sizes = pickle.dumps(value), array("q", [0] * self.size)
        own_size = array("q", [len(own)])
        with self._all_ready():
            _wait(self._world.Iallgather(own_size, sizes))
            joined = memoryview(bytearray(sum(sizes)))
            _wait(self._world.Iallgatherv(own, (joined, sizes.tolist())))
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
            if self._crowded:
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
            self._ticket, self._dealt = self.rank, self.size
        while self._ticket < len(items):
            yield items[self._ticket]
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
        """Signals wait for the end of the block, or this rank could leave an exchange half done."""
        while True:
            with StopSignals():
                self._call_roll(READY)
                if self._answers.count(READY) == self.size:
                    yield
                    return

    def _call_roll(self, answer: int) -> None:
        if self._roll_call is not None:
            self._await_answers()
        if not self._all_know:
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
            self._ticket = self._dealt + self._answers[: self.rank].count(ASKING)
        self._dealt += self._answers.count(ASKING)
        if FAILED in self._answers:
            failures = filter(None, self._world.allgather(self._own_failure))
            self._all_know = self._parted_in_step = True
            if self._own_failure is None:
                raise _as_exception(max(failures, key=lambda failure: failure.status is not None))

    def _describe(self, error: BaseException) -> _Failure:
        where = f"on rank {self.rank} ({self._mpi.Get_processor_name()})"
        if isinstance(error, KeyboardInterrupt | SystemExit):
            return _Failure(None, "")
        if known := explained(error):
            return _Failure(known.exit_status, f"{where}: {known}")
        return _Failure(1, f"{where}:\n{''.join(traceback.format_exception(error)).rstrip()}")

    def _sharers(self) -> int:
        """The ranks on this host that may run on this one's cores. A launcher can pin them."""
        own = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
        host = self._world.Split_type(self._mpi.COMM_TYPE_SHARED)
        return sum(not own.isdisjoint(theirs) for theirs in host.allgather(own))

    def _finalize(self) -> None:
        """It waits for every rank. Without it the launcher ends them, which beats a hang."""
        if self._parted_in_step and not hasattr(sys, "last_value"):
            with suppress(KeyboardInterrupt):
                if not self._mpi.Is_finalized():
                    self._mpi.Finalize()


def _wait(request: Any) -> None:
    """MPI's own wait would burn a core, perhaps one that the awaited rank needs."""
    started = time.monotonic()
    while not request.Test():
        waited = time.monotonic() - started
        time.sleep(0 if waited < SPIN_SECONDS else min(waited / 20, LONGEST_SLEEP))


def _as_exception(failure: _Failure) -> BaseException:
    if failure.status is None:
        return Stop()
    kind = InputError if failure.status == InputError.exit_status else RunError
    return _AnotherFailed(kind(failure.message))
