"""What the features of a table or an array stand for."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Fields:
    """By the feature's place. Any other feature is a flag: it has two values."""

    numbers: Mapping[int, int] = field(default_factory=dict)
    """At most how many different values each has."""

    categories: Mapping[int, int] = field(default_factory=dict)
    """How many values each has. The feature counts them from 1, and is 0 for any other."""

    classes: int | None = None
    """The target's, or None if it is a number."""
