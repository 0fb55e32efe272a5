"""How lower layers tell the user what they are doing, without knowing about terminals."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]


class Progress:
    """Shows nothing; `display` overrides it for a terminal."""

    def say(self, message: str) -> None:
        """One line of plain text for the user."""

    @contextmanager
    def task(self, description: str, total: int, unit: str = "samples") -> Iterator[Advance]:
        """A bar for the length of the block: call what it yields with each amount of work done."""
        yield lambda amount: None


SILENT = Progress()
