"""Delays a request to stop until the work so far is saved."""

import signal
import threading
from types import FrameType
from typing import Any, Self

# Windows' `terminate` sends no signal; there, another program asks for a stop with Ctrl-Break.
STOP_NAMES = "SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"
STOP_SIGNALS = [getattr(signal, name) for name in STOP_NAMES if hasattr(signal, name)]


class Stop(KeyboardInterrupt):
    """A request to stop.

    It is a subclass because Python ends itself with SIGINT once a plain KeyboardInterrupt has
    passed through `exec`.
    """


def put_off(number: int, frame: FrameType | None) -> bool:
    """Return whether the signal arrived inside the compiler and, if so, resend it in a moment.

    An exception there can leave LLVM with half an object, and crash the process.
    """
    while frame and not frame.f_globals.get("__name__", "").startswith("llvmlite"):
        frame = frame.f_back
    if frame:
        threading.Timer(0.002, signal.raise_signal, [number]).start()
    return frame is not None


class StopSignals:
    """A block in which a stop signal only sets `received`, as the engine is unsafe to interrupt.

    When the block ends, the signal goes to the previous handler. So a program that trains through
    the Python API stops in its own way.
    """

    def __init__(self) -> None:
        self.received: int | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        if self.received and error_type is None:
            signal.raise_signal(self.received)

    def _note(self, number: int, _: FrameType | None) -> None:
        # Repeats change nothing: a closing terminal and a job scheduler both send several.
        self.received = self.received or number
