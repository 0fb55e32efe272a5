"""The folder of decoded pictures and of features. Its entries may be deleted at any time."""

import math
import mmap
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from platformdirs import user_cache_path

from nirtrain.errors import InputError

USUAL_GB = 20
SMALLEST_RELEASED = 2**28
ENTRY = re.compile(r"(features|pictures)-[0-9a-f]{32}[-.][\w.-]+")
"""The name of an entry. The folder may hold a user's files too, which are never deleted."""


def folder() -> Path:
    return Path(os.environ.get("NIRTRAIN_CACHE_DIR") or user_cache_path("nirtrain"), "data")


def limit() -> float:
    """Return the cache's size limit in bytes."""
    given = os.environ.get("NIRTRAIN_CACHE_GB") or USUAL_GB
    with suppress(ValueError):
        if 0 <= float(given) < math.inf:
            return float(given) * 1e9
    raise InputError(f'NIRTRAIN_CACHE_GB is "{given}"; give a number of gigabytes, or 0 for none')


def make_room(size: int) -> None:
    """Delete the entries that were used longest ago, until `size` more bytes fit the limit."""
    folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    room = limit() - size
    entries = []
    for path in folder().iterdir():
        with suppress(OSError):  # another process may be doing the same
            if ENTRY.fullmatch(path.name):
                entries.append((path.stat(), path))
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        room -= status.st_size
        if room < 0:
            with suppress(OSError):
                path.unlink()


def mark_used(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


def release(array: NDArray[Any]) -> None:
    """Drop the pages of a large mapped file, so that they no longer count as used memory."""
    base: Any = array
    while getattr(base, "base", None) is not None:
        base = base.base
    is_large = isinstance(base, mmap.mmap) and len(base) > SMALLEST_RELEASED
    # A map that can be written may hold what no file does.
    if is_large and memoryview(base).readonly and hasattr(mmap, "MADV_DONTNEED"):
        base.madvise(mmap.MADV_DONTNEED)


def releasing(array: NDArray[Any], starts: range) -> Iterator[int]:
    """Yield the starts of the blocks of `array`, and `release` the array now and then."""
    for left, start in zip(reversed(range(len(starts))), starts, strict=True):
        yield start
        if left % 256 == 0:
            release(array)
