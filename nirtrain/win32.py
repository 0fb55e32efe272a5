"""The calls of Windows that Python's library lacks. Import this module only on Windows."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import wintypes
from pathlib import Path
from typing import TextIO

assert sys.platform == "win32"

import msvcrt  # noqa: E402

ENABLE_VIRTUAL_TERMINAL_PROCESSING = 4
DACL_SECURITY_INFORMATION = 4

# These are private copies, as other libraries share and change the ones in `ctypes.windll`.
KERNEL32 = ctypes.WinDLL("kernel32")
ADVAPI32 = ctypes.WinDLL("advapi32")


class MemoryStatus(ctypes.Structure):
    """Windows' MEMORYSTATUSEX."""

    _fields_ = [
        ("length", wintypes.DWORD),
        ("load", wintypes.DWORD),
        ("total_physical", ctypes.c_uint64),
        ("other_sizes", ctypes.c_uint64 * 6),
    ]


def memory_bytes() -> int:
    """Return the size of the machine's memory."""
    status = MemoryStatus(length=ctypes.sizeof(MemoryStatus))
    if not KERNEL32.GlobalMemoryStatusEx(ctypes.byref(status)):
        raise ctypes.WinError()
    return int(status.total_physical)


def enable_ansi(stream: TextIO) -> bool:
    """Ask the stream's console to obey ANSI codes, and return whether it now does."""
    try:
        console = wintypes.HANDLE(msvcrt.get_osfhandle(stream.fileno()))
    except OSError:
        return False
    mode = wintypes.DWORD()
    if not KERNEL32.GetConsoleMode(console, ctypes.byref(mode)):
        return False
    return bool(KERNEL32.SetConsoleMode(console, mode.value | ENABLE_VIRTUAL_TERMINAL_PROCESSING))


@contextmanager
def ignoring_ctrl_c() -> Iterator[None]:
    """Ignore Ctrl-C in this block. A process that is started in it ignores Ctrl-C for good."""
    KERNEL32.SetConsoleCtrlHandler(None, True)
    try:
        yield
    finally:
        KERNEL32.SetConsoleCtrlHandler(None, False)


def copy_permissions(source: Path, target: Path) -> None:
    """Give `target` the access control list of `source`, if their file system has such lists."""
    part = DACL_SECURITY_INFORMATION
    size = wintypes.DWORD()
    ADVAPI32.GetFileSecurityW(str(source), part, None, 0, ctypes.byref(size))
    descriptor = ctypes.create_string_buffer(size.value)
    if ADVAPI32.GetFileSecurityW(str(source), part, descriptor, size, ctypes.byref(size)):
        ADVAPI32.SetFileSecurityW(str(target), part, descriptor)
