"""Messages and a progress bar on standard error. Rich is imported only once a bar is due."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from nirtrain.display.streams import is_terminal, print_message, write
from nirtrain.progress import Advance, Progress

REDRAW_SECONDS = 0.2
CLEAR_LINE = "\r\x1b[2K"


class TerminalProgress(Progress):
    """One bar on the last line, drawn by the working thread: a drawing thread would slow it."""

    def __init__(self) -> None:
        self._drawn = False

    def say(self, message: str) -> None:
        self.clear()
        print_message(message)

    def clear(self) -> None:
        """Make room for other output; the bar returns as the work advances."""
        if self._drawn:
            self._drawn = False
            write(sys.stderr, CLEAR_LINE)

    @contextmanager
    def task(self, description: str, total: int, unit: str = "samples") -> Iterator[Advance]:
        visible = is_terminal(sys.stderr)
        started = drawn_at = time.perf_counter()
        done = first = 0

        def advance(amount: int) -> None:
            nonlocal done, first, started, drawn_at
            done += amount
            now = time.perf_counter()
            if not first:  # the first advance includes start-up, so the speed leaves it out
                first = done
                started = drawn_at = now
            elif visible and done > first and now - drawn_at >= REDRAW_SECONDS:
                drawn_at = now
                self._draw(description, done, total, unit, (done - first) / (now - started))

        try:
            yield advance
        finally:
            self.clear()

    def _draw(self, description: str, done: int, total: int, unit: str, speed: float) -> None:
        from nirtrain.display.terminal import can_redraw, progress_line

        if can_redraw(sys.stderr):
            line = progress_line(description, done, total, unit, speed)
            self._drawn = True
            write(sys.stderr, CLEAR_LINE + line)
