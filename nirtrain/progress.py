"""Progress reports from the lower layers, which know nothing about terminals."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from nirtrain.printable import printable_lines

Advance = Callable[[int], None]


class Progress:
    """A reporter that shows nothing. `display` overrides it for a terminal."""

    def say(self, message: str) -> None:
        """Show the user one line of plain text."""

    @contextmanager
    def task(self, description: str, total: int, unit: str = "samples") -> Iterator[Advance]:
        """Show a bar during the block. Yield a function to call with each amount of work done."""
        yield lambda amount: None


SILENT = Progress()


class LoggedProgress(Progress):
    """A reporter that sends notices to the `nirtrain` logger, and shows no bars."""

    def say(self, message: str) -> None:
        logging.getLogger("nirtrain").warning(printable_lines(message))


LOGGED = LoggedProgress()
