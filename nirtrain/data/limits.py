"""Sizes past which input is refused, before memory or disk is spent on it."""

import os
import sys
from functools import cache
from pathlib import Path

from nirtrain import cgroups
from nirtrain.errors import InputError

MOST_CLASSES = 10_000
MOST_COLUMNS = 20_000
MOST_SHEET_CELLS = 100_000_000
MOST_PIXELS = 170_000_000

# Deflate cannot pass 1,032 to 1. Real data stays under 100 to 1, and a bomb is near the maximum.
MOST_EXPANSION = 200
ALWAYS_UNPACKED = 2**28


@cache
def memory_limit() -> int:
    """Return the most bytes that one array may take: three quarters of all the memory."""
    if sys.platform == "win32":
        from nirtrain import win32

        size = win32.memory_bytes()
    else:
        size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(size, cgroups.memory_bytes() or size) * 3 // 4


def check_memory(where: object, size: int, advice: str) -> None:
    limit = memory_limit()
    if size > limit:
        raise InputError(
            f"{where}: needs {size / 2**30:,.1f} GiB of memory, and the limit on this machine is "
            f"{limit / 2**30:,.1f} GiB; {advice}"
        )


def check_expansion(path: Path, unpacked: int) -> None:
    if unpacked > max(ALWAYS_UNPACKED, MOST_EXPANSION * path.stat().st_size):
        raise InputError(
            f"{path}: claims or holds over {MOST_EXPANSION} times its size once unpacked, which is "
            "past the limit; if you trust the file, unpack it and use the unpacked data"
        )
