"""How many threads to use when the user has not said."""

import math
import os

from nirtrain import cgroups


def available_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cgroups.cores() or math.inf))
