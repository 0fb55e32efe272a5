"""What needs the calls of Windows itself. `.ci/windows` runs these under Wine."""

import ctypes
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
from rich.text import Text

from nirtrain import files
from nirtrain.data.limits import memory_limit
from nirtrain.display.progress import TerminalProgress
from nirtrain.display.terminal import render
from nirtrain.errors import RunError
from tests.portable import IS_WINDOWS

pytestmark = pytest.mark.skipif(not IS_WINDOWS, reason="needs Windows")

DACL_SECURITY_INFORMATION = 4


def in_a_new_console(script, folder):
    """Run a script that has a console to itself, and return what it wrote to result.txt."""
    (folder / "script.py").write_text(script, "utf-8")
    done = subprocess.run(
        [sys.executable, "script.py"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
        creationflags=subprocess.CREATE_NO_WINDOW,
        stderr=subprocess.PIPE,
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    return (folder / "result.txt").read_text("utf-8")


def test_the_memory_guard_knows_the_machine():
    class Performance(ctypes.Structure):
        _fields_ = [(name, ctypes.c_size_t) for name in "abcd"] + [
            ("pages", ctypes.c_size_t),
            ("others", ctypes.c_size_t * 5),
            ("page_size", ctypes.c_size_t),
            ("counts", ctypes.c_size_t * 2),
        ]

    found = Performance()
    assert ctypes.windll.psapi.GetPerformanceInfo(ctypes.byref(found), ctypes.sizeof(found))
    assert memory_limit() == pytest.approx(0.75 * found.pages * found.page_size, rel=0.01)


def test_a_file_that_is_open_is_left_whole_and_gets_advice(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "SECONDS_FOR_READERS", 0.1)
    path = tmp_path / "out.csv"
    path.write_bytes(b"old")
    with path.open("rb"), pytest.raises(RunError, match="such as Excel, close it"):
        files.write_whole(path, b"new")
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def permissions(path):
    """Return a file's access control list as text."""
    api = ctypes.windll.advapi32
    part = DACL_SECURITY_INFORMATION
    descriptor = ctypes.create_string_buffer(4096)
    size = ctypes.c_ulong()
    assert api.GetFileSecurityW(str(path), part, descriptor, 4096, ctypes.byref(size))
    text = ctypes.c_wchar_p()
    as_text = api.ConvertSecurityDescriptorToStringSecurityDescriptorW
    assert as_text(descriptor, 1, part, ctypes.byref(text), None)
    return text.value[text.value.index("(") :]


def set_permissions(path, text):
    api = ctypes.windll.advapi32
    descriptor = ctypes.c_void_p()
    from_text = api.ConvertStringSecurityDescriptorToSecurityDescriptorW
    assert from_text(text, 1, ctypes.byref(descriptor), None)
    assert api.SetFileSecurityW(str(path), DACL_SECURITY_INFORMATION, descriptor)


def test_a_new_file_has_ordinary_permissions_and_a_replaced_one_keeps_its_own(tmp_path):
    set_permissions(tmp_path, "D:P(A;OICI;FA;;;WD)")  # for everyone, and inherited
    ordinary = tmp_path / "ordinary.csv"
    ordinary.touch()
    path = tmp_path / "out.csv"
    files.write_whole(path, b"first")
    assert permissions(path) == permissions(ordinary)

    set_permissions(path, "D:P(A;;FA;;;OW)(A;;FA;;;BA)")  # for its owner and administrators
    restricted = permissions(path)
    assert restricted != permissions(ordinary)
    files.write_whole(path, b"second")
    assert permissions(path) == restricted


def test_a_terminal_that_cannot_take_ansi_codes_gets_none(monkeypatch):
    class OldConsole(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", OldConsole())
    monkeypatch.setattr("nirtrain.display.progress.REDRAW_SECONDS", -1)
    with TerminalProgress().task("training", 3) as advance:
        advance(1)
        advance(1)
    assert sys.stderr.getvalue() == ""
    assert render(Text("heading", style="bold"), sys.stderr) == "heading\n"


CONSOLE_MODE = """
import ctypes, msvcrt, os
from pathlib import Path
from nirtrain.display.terminal import console_for

with open(os.open("CONOUT$", os.O_RDWR), "w") as screen:
    handle = ctypes.c_void_p(msvcrt.get_osfhandle(screen.fileno()))
    ctypes.windll.kernel32.SetConsoleMode(handle, 3)
    is_styled = console_for(screen).is_terminal
    mode = ctypes.c_ulong()
    ctypes.windll.kernel32.GetConsoleMode(handle, ctypes.byref(mode))
Path("result.txt").write_text(f"{is_styled} {mode.value}")
"""


def test_a_console_is_asked_to_obey_ansi_codes(tmp_path):
    assert in_a_new_console(CONSOLE_MODE, tmp_path) == "True 7"


CTRL_C = """
import ctypes, multiprocessing, os, signal, time
from pathlib import Path
from nirtrain.jobs.sweep.workers import _start_ignoring_ctrl_c

def work(pipe):
    pipe.send("ready")
    pipe.recv()

if __name__ == "__main__":
    ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)
    ours, theirs = multiprocessing.Pipe()
    worker = multiprocessing.Process(target=work, args=[theirs])
    _start_ignoring_ctrl_c(worker)
    ours.recv()
    try:
        os.kill(0, signal.CTRL_C_EVENT)
        time.sleep(60)
    except KeyboardInterrupt:
        time.sleep(0.5)
        ours.send("stop")
        worker.join()
        Path("result.txt").write_text(f"the worker ended with {worker.exitcode}")
    finally:
        worker.kill()
"""


def test_ctrl_c_reaches_a_sweep_and_not_its_workers(tmp_path):
    assert in_a_new_console(CTRL_C, tmp_path) == "the worker ended with 0"
