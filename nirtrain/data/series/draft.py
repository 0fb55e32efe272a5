"""A forecast's features while they are being collected."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Draft:
    """Features before they are put on the spread's scale."""

    guess: Any
    spread: Any
    effect: Any = 0.0
    """The part of the guess that is due to the date's place in the season."""
    levels: list[Any] = field(default_factory=list)
    """Blocks of other guesses, which are compared with `guess`."""
    amounts: list[Any] = field(default_factory=list)
    """Blocks in the target's units."""
    shares: list[Any] = field(default_factory=list)
    """Blocks that have no unit."""
