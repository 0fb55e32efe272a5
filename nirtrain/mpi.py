"""Ranks over MPI.

A rank that has failed cannot take part in the exchange that the others have reached, and they would
wait for it for ever. So each exchange begins with a roll call, which is the same wherever it is
made. A rank that fails answers the next one with FAILED, and all leave the `together` block.
"""

import atexit
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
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
        self.threads = max(cores // self._sharers(), 1)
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
        with self._all_ready():
            return self._world.allgather(value)

    def from_first(self, compute: Callable[[], T]) -> T:
        value = compute() if self.is_first else None
        with self._all_ready():
            shared: T = self._world.bcast(value)
        return shared

    @contextmanager
    def summing(self, array: Any, times: int) -> Iterator[Callable[[], None]]:
        def add_up() -> None:
            nonlocal times
            times -= 1
            self._world.Allreduce(self._mpi.IN_PLACE, array)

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
        """MPI's own wait would burn a core, perhaps one that the awaited rank needs."""
        started = time.monotonic()
        while not self._roll_call.Test():
            waited = time.monotonic() - started
            time.sleep(0 if waited < SPIN_SECONDS else min(waited / 20, LONGEST_SLEEP))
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


def _as_exception(failure: _Failure) -> BaseException:
    if failure.status is None:
        return Stop()
    kind = InputError if failure.status == InputError.exit_status else RunError
    return _AnotherFailed(kind(failure.message))
