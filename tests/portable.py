"""Marks for tests that need what only some systems have."""

import sys

import pytest

IS_WINDOWS = sys.platform == "win32"


def not_on_windows(lacking):
    """Skip a test on Windows. Name what Windows lacks, as in `not_on_windows("file modes")`."""
    return pytest.mark.skipif(IS_WINDOWS, reason=f"Windows has no {lacking}")
