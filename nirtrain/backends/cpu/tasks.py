"""Splits a stage into tasks for some number of threads."""

from nirtrain.backends.cpu.tape import Job

SMALLEST_TASK = 4_000
"""The cost below which work takes longer to hand to another core than to do."""

USUAL_TASK = 400_000
MOST_TASKS_EACH = 12


def count_sharers(cost: float, threads: int) -> int:
    """Return the number of threads that work of this cost can keep busy."""
    return max(min(threads, int(cost / SMALLEST_TASK)), 1)


def cut(stage: list[Job], threads: int) -> dict[Job, list[int]]:
    """Return, for each job, the items at which its tasks begin and end."""
    total = sum(job.cost * job.items for job in stage) + 1
    sharers = count_sharers(total, threads)
    tasks_each = 1
    if sharers > 1:
        tasks_each = min(max(int(total / sharers / USUAL_TASK), 1), MOST_TASKS_EACH)
    cuts = {}
    for job in stage:
        least = max(min(job.least_grain, job.items // sharers), 1)
        unit = 1 if job.partial_floats else max(min(job.unit, job.items // (4 * sharers)), least)
        units = -(-job.items // unit)
        wanted = round(job.cost * job.items / total * sharers * tasks_each)
        tasks = job.shards if job.partial_floats else min(max(wanted, 1), units)
        cuts[job] = [min(units * i // tasks * unit, job.items) for i in range(tasks + 1)]
    return cuts
