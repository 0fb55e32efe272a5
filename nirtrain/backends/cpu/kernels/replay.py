"""The driver, which replays a program on several threads for many steps without Python.

Each thread has a queue of tasks, so that it meets the same data in every step. A thread that runs
out steals from the others, so a stage never waits for a thread that the system has descheduled.
"""

from typing import Any

from nirtrain.backends.cpu import driver
from nirtrain.backends.cpu.code import Code, Int, Longs
from nirtrain.backends.cpu.driver import ALWAYS, AT_END, AT_START, LINE, ON_ENTRY, PATIENCE
from nirtrain.backends.llvm.code import Variable


def _make_calls(code: Code, calls: Longs, task: Longs, variables: Longs, moment: Int) -> None:
    at = Variable(task[0])
    end = task[1]
    arguments = variables + driver.VARIABLES
    for _ in code.as_long_as(lambda: at.value < end):
        call = calls + at.value
        count = call[2]
        with code.when((call[1] & moment) != 0):
            for i in code.range(0, count):
                term = call + (3 + 3 * i)
                arguments[i] = term[0] + term[1] * variables[term[2]]
            call[0].call(arguments.address)
        at.value += 3 + 3 * count


def _run_task(
    code: Code,
    calls: Longs,
    task: Longs,
    variables: Longs,
    position: Int,
    stop: Int,
    is_new_job: Any,
) -> None:
    start = task[2]
    end = task[3].at_most(stop - position)
    grain = task[4]
    shard = task[5]
    variables[driver.SHARD] = shard
    variables[driver.LATER] = code.int(0)
    moment = Variable(is_new_job.choose(code.int(ON_ENTRY), 0) + ALWAYS + AT_START)
    for first in code.range(start, end, grain):
        first_position = position + first
        variables[driver.FIRST] = first
        variables[driver.POSITION] = first_position
        variables[driver.COUNT] = grain.at_most(end - first)
        now = (first + grain < end).choose(moment.value, moment.value + AT_END)
        _make_calls(code, calls, task, variables, now)
        variables[driver.LATER] = code.int(1)
        moment.value = ALWAYS


def replay_kernel(
    code: Code,
    position: Int,
    repeats: Int,
    stop: Int,
    shift: Int,
    calls: Longs,
    tasks: Longs,
    limits: Longs,
    counters: Longs,
    stages: Int,
    threads: Int,
    samples: Int,
    yield_cpu: Int,
    patience: Int,
    thread: Int,
    variables: Longs,
) -> None:
    """Run one thread's part of `repeats` passes.

    `counters` has the number of tasks finished, and then the number taken from each queue. A call's
    arguments are written after this thread's `variables`. A `patience` of 0 means that no other
    thread is running.
    """
    job, spins, due = (Variable(code.int(0)) for _ in range(3))

    def drain(owner: Int, repeat: Int, ends: Longs) -> None:
        """Run the tasks of this stage that are left in the queue of the thread `owner`."""
        counter = counters + LINE * (1 + owner)
        queue = limits[owner]
        earlier = repeat * (limits[stages * threads + owner] - queue) - queue
        finished = Variable(code.int(0))
        taken = Variable(counter.latest())
        for _ in code.as_long_as(lambda: taken.value - earlier < ends[owner]):
            with code.when(counter.claim(taken.value)):
                task = tasks + driver.TASK_FIELDS * (taken.value - earlier)
                is_new_job = task[0] != job.value
                first = position + repeat * samples
                _run_task(code, calls, task, variables, first, stop, is_new_job)
                last_job = task[0]
                count = finished.value + 1
                job.value = last_job
                finished.value = count
            taken.value = counter.latest()
        with code.when(finished.value > 0):
            counters.increase(finished.value)

    variables[driver.THREAD] = thread
    variables[driver.SHIFT] = shift
    with code.when(patience == 0):
        for counter in code.range(0, 1 + threads):
            counters[LINE * counter] = code.int(0)
    for repeat in code.range(0, repeats):
        variables[driver.REPEAT] = repeat
        for stage in code.range(0, stages):
            due_before = due.value
            job.value = -1
            spins.value = 0
            starts = limits + stage * threads
            ends = limits + (stage + 1) * threads
            for owner in code.range(0, threads):
                due.value += ends[owner] - starts[owner]
            for _ in code.as_long_as(lambda: counters.latest() < due.value):
                # A lone task is left to its owner for a while, as its data is in that core's cache.
                is_first = spins.value == 0
                steals = (is_first & (due.value - due_before > 1)) | (spins.value == patience)
                for turn in code.range(0, steals.choose(threads, is_first.choose(code.int(1), 0))):
                    drain((thread + turn) % threads, repeat, ends)
                spins.value += 1
                code.pause()
                with code.when(spins.value > PATIENCE):
                    yield_cpu.call(code.int(0))
