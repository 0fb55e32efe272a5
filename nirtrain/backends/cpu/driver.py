"""The tables that `kernels.replay` reads, and the threads that run it."""

import ctypes
import os
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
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

# A call is made when its moment has come.
ALWAYS = 1
ON_ENTRY = 2  # once for each thread that works on the job
AT_START = 4  # with a task's first items
AT_END = 8  # with its last

TASK_FIELDS = 6  # first call, end of calls, first item, end of items, grain, shard
LINE = 16  # counters lie this many int64 apart, so that no two share a cache line
HEADER, VARIABLES = 16, 8
PATIENCE = 200
"""Turns of waiting before a thread starts to give way to others on its core."""


def _yield_address() -> int:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_int64)
YIELD_CPU = _yield_address()


class Workers:
    """The threads that help the caller's. A fork copies none of them, so its child starts anew."""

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
    """For each call: its kernel's address, its moment, its number of arguments, and for each of
    those (base, factor, variable)."""

    tasks: NDArray[np.int64]
    """Every thread's queue, one after another."""

    limits: NDArray[np.int64]
    """(stages + 1, threads): the task at which each stage begins in each queue."""

    samples: int
    positions: int
    most_repeats: int
    """What its arrays have room for."""

    driver: Any
    workers: Workers
    most_arguments: int
    keep_alive: list[Any]
    """Whatever the tables hold an address of."""

    def run(self, position: int = 0, repeats: int = 1) -> None:
        end = position + repeats * self.samples
        if position < 0 or end > self.positions or repeats > self.most_repeats:
            raise IndexError(f"{repeats} passes from {position} overrun the program's arrays")
        stages, threads = len(self.limits) - 1, self.limits.shape[1]
        counters = np.zeros((1 + threads, LINE), np.int64)
        rows = np.zeros((threads, HEADER + VARIABLES + self.most_arguments + LINE), np.int64)
        tables = [table.ctypes.data for table in (self.calls, self.tasks, self.limits)]
        sizes = stages, threads, self.samples
        rows[:, :10] = *tables, *sizes, YIELD_CPU, counters.ctypes.data, position, repeats
        for thread in reversed(range(threads)):
            row = rows[thread]
            row[10:12] = thread, row[HEADER:].ctypes.data
            if thread:
                self.workers.submit(self._work, row, counters)
            else:
                self._work(row, counters)

    def _work(self, row: NDArray[np.int64], counters: NDArray[np.int64]) -> None:
        """Holds on to `counters`, since a worker may wake after the run is over."""
        self.driver(row.ctypes.data)
