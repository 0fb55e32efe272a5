"""Holding back a request to stop until the work so far is saved."""

import signal
import sys
import threading
from types import FrameType
from typing import Any, Self

STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


class Stop(KeyboardInterrupt):
    """Once a plain KeyboardInterrupt has passed through `exec`, Python ends itself with SIGINT."""


class StopSignals:
    """In this block a stop signal sets `received` and, unless `holding`, cuts the work short.

    On leaving the block the signal goes to the handler that was there before, so a program that
    trains through the Python API stops in its own way.
    """

    def __init__(self) -> None:
        self.received: int | None = None
        self.holding = True
        self.cut_short = False
        self._previous: dict[int, Any] = {}
        self._unraisable_hook = sys.unraisablehook

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self.cut_short:
            sys.unraisablehook = self._unraisable_hook
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        if self.received and error_type is None:
            signal.raise_signal(self.received)

    def _note(self, number: int, _: FrameType | None) -> None:
        # Repeats change nothing: a closing terminal and a job scheduler both send several.
        self.received = self.received or number
        if not self.holding:
            self.holding = self.cut_short = True
            # Objects that this leaves half built would complain as they are freed.
            sys.unraisablehook = lambda unraisable: None
            raise Stop
