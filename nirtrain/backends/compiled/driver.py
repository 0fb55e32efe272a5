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
from numba.extending import register_jitable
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
PATIENCE = 200
"""Turns of waiting before a thread starts to give way to others on its core."""


@register_jitable(_nrt=False)  # type: ignore[untyped-decorator]
def run_task(calls: Any, task: Any, room: int, position: int, is_new_job: bool) -> None:
    """`room` is the address of this thread's variables, and after them of a call's arguments."""
    variables, arguments = longs(room), longs(room + 8 * VARIABLES)
    first, end, grain = task[2], task[3], task[4]
    variables[SHARD], variables[LATER] = task[5], 0
    moment = ALWAYS + AT_START + ON_ENTRY * is_new_job
    while first < end:
        count = grain if first + grain < end else end - first
        variables[FIRST], variables[COUNT], variables[POSITION] = first, count, position + first
        first += count
        moment += AT_END * (first == end)
        at = task[0]
        while at < task[1]:
            if calls[at + 1] & moment:
                for i in range(calls[at + 2]):
                    term = at + 3 + 3 * i
                    arguments[i] = calls[term] + calls[term + 1] * variables[calls[term + 2]]
                call(calls[at], room + 8 * VARIABLES)
            at += 3 + 3 * calls[at + 2]
        variables[LATER], moment = 1, ALWAYS


def replay(own: Any) -> None:
    """`own` is this thread's header. `counters` has the tasks done, then each queue's taken."""
    calls, tasks, limits = longs(own[0]), own[1], longs(own[2])
    stages, threads, samples, yield_cpu = own[3], own[4], own[5], own[6]
    counters, position, repeats, thread, room = own[7], own[8], own[9], own[10], own[11]
    longs(room)[THREAD] = thread
    due = 0
    for repeat in range(repeats):
        longs(room)[REPEAT] = repeat
        for stage in range(stages):
            job, spins, due_before = -1, 0, due
            for owner in range(threads):
                due += limits[(stage + 1) * threads + owner] - limits[stage * threads + owner]
            while atomic_load(counters) < due:
                # A lone task is left to its owner for a while, as its data is in that core's cache.
                is_eager = spins == 0 and due - due_before > 1
                for turn in range(threads if is_eager or spins == PATIENCE else int(spins == 0)):
                    owner = (thread + turn) % threads
                    counter, queue = counters + 8 * LINE * (1 + owner), limits[owner]
                    earlier = repeat * (limits[stages * threads + owner] - queue) - queue
                    finished, taken = 0, atomic_load(counter)
                    while taken - earlier < limits[(stage + 1) * threads + owner]:
                        if claim(counter, taken):
                            task = longs(tasks + 8 * TASK_FIELDS * (taken - earlier))
                            run_task(calls, task, room, position + repeat * samples, task[0] != job)
                            job, finished = task[0], finished + 1
                        taken = atomic_load(counter)
                    if finished:
                        atomic_add(counters, finished)
                spins += 1
                if spins <= PATIENCE:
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
            row[10:12] = thread, row[HEADER:].ctypes.data
            if thread:
                self.workers.submit(self._work, row, counters)
            else:
                self._work(row, counters)

    def _work(self, row: NDArray[np.int64], counters: NDArray[np.int64]) -> None:
        """Holds on to `counters`, since a worker may wake after the run is over."""
        self.driver(row.ctypes.data)
