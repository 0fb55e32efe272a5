"""Marks for tests that need what only some systems have."""

import gc
import sys

import pytest

IS_WINDOWS = sys.platform == "win32"


def not_on_windows(lacking):
    """Skip a test on Windows. Name what Windows lacks, as in `not_on_windows("file modes")`."""
    return pytest.mark.skipif(IS_WINDOWS, reason=f"Windows has no {lacking}")


def release_mapped_files():
    """Windows cannot replace a mapped file, and a caught error's traceback may still hold one."""
    if IS_WINDOWS:
        gc.collect()
