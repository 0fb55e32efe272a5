"""The tables that `kernels.replay` reads, and the threads that run it."""

import ctypes
import os
import struct
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Program

# Each argument of a call is `base + factor * variable`, for one of these variables.
NOTHING = 0
FIRST = 1  # the first item of this call
COUNT = 2  # its number of items
THREAD = 3
SHARD = 4  # the task's number within its job
POSITION = 5  # the first item's position in the epoch
REPEAT = 6
LATER = 7  # 1 unless these are the task's first items
SHIFT = 8  # the bytes from the recorded array of inputs to a caller's array

# A call's moment says on which grains it is made. See `tape` for the terms.
ALWAYS = 1
ON_ENTRY = 2  # once for each thread that works on the job
AT_START = 4  # with a task's first items
AT_END = 8  # with a task's last items

TASK_FIELDS = 6  # first call, end of calls, first item, end of items, grain, shard
LINE = 16  # counters lie this many int64 apart, so that no two share a cache line
HEADER = 16  # the int64 that a thread's row has for the driver's own arguments
VARIABLES = 9  # the number of variables above
PATIENCE = 200
"""The number of spins after which a waiting thread starts to yield its core."""

WORTH_WAKING = 200_000
"""The cost below which a run would be over before a sleeping thread could join it."""

REQUEST = struct.Struct("4q")
"""The driver's first arguments, which change from run to run."""


def _yield_address() -> int:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_int64)
YIELD_CPU = _yield_address()


class Workers:
    """The threads that help the calling thread. A forked child has none, so it starts its own."""

    def __init__(self, count: int) -> None:
        self._count = max(count, 1)
        self._pools: dict[int, ThreadPoolExecutor] = {}

    def submit(self, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        process = os.getpid()
        if process not in self._pools:
            self._pools = {process: ThreadPoolExecutor(self._count, "nirtrain")}
        return self._pools[process].submit(work, *arguments)


@dataclass
class CompiledProgram(Program):
    calls: NDArray[np.int64]
    """The kernel calls, one after another.

    Each has its kernel's address, its moment and its number of arguments, and then (base, factor,
    variable) for each argument.
    """

    tasks: NDArray[np.int64]
    """Every thread's queue, one after another."""

    limits: NDArray[np.int64]
    """The index at which each stage begins in each queue, with shape (stages + 1, threads)."""

    samples: int
    positions: int
    most_repeats: int
    """The limit on repeats that its arrays have room for, as `positions` is on positions."""

    cost: float
    driver: Any
    workers: Workers
    most_arguments: int
    keep_alive: list[Any]
    """The arrays whose addresses are in the tables."""

    def run(
        self, position: int = 0, repeats: int = 1, stop: int = sys.maxsize, shift: int = 0
    ) -> None:
        """Replay the passes. A pass of independent samples may end early, at position `stop`."""
        end = position + repeats * self.samples
        if position < 0 or end > self.positions or repeats > self.most_repeats:
            raise IndexError(f"{repeats} passes from {position} overrun the program's arrays")
        if self.cost * repeats < WORTH_WAKING:
            row, address, _ = self._alone
            REQUEST.pack_into(row, 0, position, repeats, stop, shift)
            self.driver(address)
            return
        rows, counters = self._arguments(PATIENCE)
        rows[:, :4] = position, repeats, stop, shift
        for row in rows[1:]:
            self.workers.submit(self._work, row, counters)
        self._work(rows[0], counters)

    @cached_property
    def _alone(self) -> tuple[memoryview, int, NDArray[np.int64]]:
        """The arguments for runs on one thread. No worker can wake late, so they are reused."""
        rows, counters = self._arguments(patience=0)
        return rows[0].data, rows.ctypes.data, counters

    def _arguments(self, patience: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return a row of arguments for each thread, and the counters that the threads share."""
        stages = len(self.limits) - 1
        threads = self.limits.shape[1]
        counters = np.zeros((1 + threads, LINE), np.int64)
        rows = np.zeros((threads, HEADER + VARIABLES + self.most_arguments + LINE), np.int64)
        tables = [table.ctypes.data for table in (self.calls, self.tasks, self.limits, counters)]
        rows[:, 4:13] = *tables, stages, threads, self.samples, YIELD_CPU, patience
        for thread, row in enumerate(rows):
            row[13:15] = thread, row[HEADER:].ctypes.data
        return rows, counters

    def _work(self, row: NDArray[np.int64], counters: NDArray[np.int64]) -> None:
        """Run one thread. It keeps `counters` alive, as it may wake after the run is over."""
        self.driver(row.ctypes.data)
