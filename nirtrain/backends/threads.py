"""The default number of threads."""

import math
import os

from nirtrain import cgroups


def available_cores() -> int:
    """Return the number of cores that this process may use, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cgroups.cores() or math.inf))
