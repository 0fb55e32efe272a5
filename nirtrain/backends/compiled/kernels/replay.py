"""Replays a program on several threads, for many steps, without coming back to Python.

Each thread has a queue of tasks, so that it meets the same data in every step. One that runs out
takes from the others, so a stage never waits for a thread that the system has put aside.
"""

from typing import Any

from numba.extending import register_jitable

from nirtrain.backends.compiled.driver import (
    ALWAYS,
    AT_END,
    AT_START,
    COUNT,
    FIRST,
    LATER,
    LINE,
    ON_ENTRY,
    PATIENCE,
    POSITION,
    REPEAT,
    SHARD,
    TASK_FIELDS,
    THREAD,
    VARIABLES,
)
from nirtrain.backends.compiled.kernels.pointers import (
    atomic_add,
    atomic_load,
    call,
    claim,
    longs,
    pause,
)


@register_jitable(inline="always")  # type: ignore[untyped-decorator]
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
                queues = threads if is_eager or spins == PATIENCE else 0 if spins else 1
                for turn in range(queues):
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
