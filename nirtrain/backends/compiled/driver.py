"""Replays a program on several threads, for many steps, without coming back to Python.

Each thread has a queue of tasks, so that it meets the same data in every step. One that runs out
takes from the others, so a stage never waits for a thread that the system has put aside.
"""

import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Program
from nirtrain.backends.compiled.pointers import atomic_add, atomic_load, call, claim, longs, pause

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
HEADER, VARIABLES, MOST_ARGUMENTS = 16, 8, 104
SPINS_BEFORE_YIELDING = 200


def replay(own: Any) -> None:
    """`own` is this thread's header, then room for its variables and for a call's arguments."""
    calls, tasks, limits = longs(own[0]), longs(own[1]), longs(own[2])
    stages, threads, samples, yield_cpu = own[3], own[4], own[5], own[6]
    counters, position, repeats, thread, own_address = own[7], own[8], own[9], own[10], own[11]
    variables = longs(own_address + 8 * HEADER)
    arguments_address = own_address + 8 * (HEADER + VARIABLES)
    arguments = longs(arguments_address)
    variables[THREAD] = thread
    due = 0
    for repeat in range(repeats):
        variables[REPEAT] = repeat
        for stage in range(stages):
            entered, finished, due_before = -1, 0, due
            for owner in range(threads):
                due += limits[(stage + 1) * threads + owner] - limits[stage * threads + owner]
            # A lone task is the caller's: passing it round would only move its data.
            for turn in range(threads if due - due_before > 1 else 1):
                owner = thread + turn if thread + turn < threads else thread + turn - threads
                counter = counters + 8 * LINE * (1 + owner)
                queue = limits[owner]
                earlier = repeat * (limits[stages * threads + owner] - queue) - queue
                while True:
                    taken = atomic_load(counter)
                    if taken - earlier >= limits[(stage + 1) * threads + owner]:
                        break
                    if not claim(counter, taken):
                        continue
                    task = (taken - earlier) * TASK_FIELDS
                    first, end, grain = tasks[task + 2], tasks[task + 3], tasks[task + 4]
                    variables[SHARD], variables[LATER] = tasks[task + 5], 0
                    while first < end:
                        count = grain if first + grain < end else end - first
                        variables[FIRST], variables[COUNT] = first, count
                        variables[POSITION] = position + repeat * samples + first
                        first += count
                        at = tasks[task]
                        moment = ALWAYS + ON_ENTRY * (entered != at) + AT_END * (first == end)
                        moment += AT_START * (1 - variables[LATER])
                        entered = at
                        while at < tasks[task + 1]:
                            if calls[at + 1] & moment:
                                for i in range(calls[at + 2]):
                                    term = at + 3 + 3 * i
                                    variable = variables[calls[term + 2]]
                                    arguments[i] = calls[term] + calls[term + 1] * variable
                                call(calls[at], arguments_address)
                            at += 3 + 3 * calls[at + 2]
                        variables[LATER] = 1
                    finished += 1
                if finished:
                    atomic_add(counters, finished)
                    finished = 0
            spins = 0
            while atomic_load(counters) < due:
                spins += 1
                if spins < SPINS_BEFORE_YIELDING:
                    pause()
                else:
                    call(yield_cpu, 0)


def _yield_address() -> int:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


YIELD_CPU = _yield_address()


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
    workers: ThreadPoolExecutor
    keep_alive: list[Any]
    """Whatever the tables hold an address of."""

    def run(self, position: int = 0, repeats: int = 1) -> None:
        end = position + repeats * self.samples
        if position < 0 or end > self.positions or repeats > self.most_repeats:
            raise IndexError(f"{repeats} passes from {position} overrun the program's arrays")
        stages, threads = len(self.limits) - 1, self.limits.shape[1]
        counters = np.zeros((1 + threads, LINE), np.int64)
        rows = np.zeros((threads, HEADER + VARIABLES + MOST_ARGUMENTS + LINE), np.int64)
        tables = [table.ctypes.data for table in (self.calls, self.tasks, self.limits)]
        sizes = stages, threads, self.samples
        rows[:, :10] = *tables, *sizes, YIELD_CPU, counters.ctypes.data, position, repeats
        for thread in reversed(range(threads)):
            row = rows[thread]
            row[10:12] = thread, row.ctypes.data
            if thread:
                self.workers.submit(self._work, row, counters)
            else:
                self._work(row, counters)

    def _work(self, row: NDArray[np.int64], counters: NDArray[np.int64]) -> None:
        """Holds on to `counters`, since a worker may wake after the run is over."""
        self.driver(int(row[11]))
