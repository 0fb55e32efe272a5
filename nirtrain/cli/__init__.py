"""The command line."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Sequence
from types import FrameType
from typing import Any, NoReturn

from nirtrain.shell import expand_wildcards
from nirtrain.signals import STOP_SIGNALS, Stop, put_off


def main() -> NoReturn:
    """The process's entry point."""
    # Imports allocate much and free little: collecting during them, and again at exit, would cost
    # a third of a short command's time.
    gc.set_threshold(500_000)
    # When NumPy is imported, OpenBLAS's threads would each spin for 0.1 s. This is 2**20 cycles.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    # Pydantic would look for its own plug-ins in the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    stopping = _Stopping()
    try:
        status = run_command(expand_wildcards(sys.argv[1:]))
    except BaseException:
        # Raised inside an import, a stop can come out as any other error.
        if not stopping.received:
            raise
    stopping.too_late = True
    gc.freeze()
    if stopping.received:
        status = 130 if stopping.received == signal.SIGINT else 143
    sys.exit(status)


def run_command(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    from nirtrain.cli.app import run_app

    return run_app(arguments)


class _Stopping:
    """A handler that makes each stop signal unwind the command, as Ctrl-C does."""

    def __init__(self) -> None:
        self.received: signal.Signals | None = None
        self.too_late = False
        sys.unraisablehook = self._swallowed
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._stop)

    def _stop(self, number: int, frame: FrameType | None) -> None:
        if not self.too_late:
            self.received = self.received or signal.Signals(number)
            if not put_off(number, frame):
                raise Stop

    def _swallowed(self, unraisable: Any) -> None:
        """Send a stop again if Python dropped it, as it does in a callback or a finalizer."""
        if isinstance(unraisable.exc_value, KeyboardInterrupt):
            threading.Timer(0.01, signal.raise_signal, [self.received or signal.SIGINT]).start()
        elif not self.received:  # a stop leaves objects half built, which complain when freed
            sys.__unraisablehook__(unraisable)
