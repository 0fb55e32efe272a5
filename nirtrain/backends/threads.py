"""How many threads to use when the user has not said."""

import os
from contextlib import suppress
from pathlib import Path


def available_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError):  # no control groups, or "max" for no quota
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores or 1, -(-quota // period))
    return cores or 1
