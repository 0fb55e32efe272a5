"""A config before validation: a tree of values, each of which knows where it was written."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from nirtrain.errors import InputError, Key

MOST_VALUES = 20_000
DEEPEST = 32
MOST_SHOWN = 50

# PyYAML reads 1e-3 as text, and dicts that are passed to us often come from it.
EXPONENT_FORM = re.compile(r"[-+]?[\d.]+[eE][-+]?\d+")


@dataclass(frozen=True)
class Place:
    """A line of a file, a `--set` option, or nowhere. Relative paths start from `folder`."""

    source: str = ""
    line: int = 0
    folder: Path = field(default_factory=Path)

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source


@dataclass(frozen=True)
class Unquoted:
    """YAML text whose meaning depends on its key: `no` is false, or the name of a column."""

    text: str


@dataclass(frozen=True)
class Node:
    """A value and its place. The value is a dict or list of nodes, `Unquoted`, or a plain value."""

    value: object
    place: Place

    def child(self, part: str | int) -> "Node | None":
        found: Node | None = None
        if isinstance(self.value, dict):
            found = self.value.get(part)
        elif isinstance(self.value, list) and isinstance(part, int) and part < len(self.value):
            found = self.value[part]
        return found

    def nearest(self, key: Key) -> "Node":
        """Return the node at `key`, or the last one on the way there."""
        child = self.child(key[0]) if key else None
        return child.nearest(key[1:]) if child else self

    @property
    def text(self) -> str | None:
        if isinstance(self.value, Unquoted):
            return self.value.text
        return self.value if isinstance(self.value, str) else None


@dataclass(frozen=True)
class Problem:
    place: Place
    key: Key
    message: str

    def __str__(self) -> str:
        key = ".".join(shortened(str(part)) for part in self.key)
        line = ": ".join(filter(None, [str(self.place), key, self.message]))
        return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


class ConfigError(InputError):
    """Everything that is wrong with a config, a line each."""

    def __init__(self, problems: list[Problem]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        ordered = sorted(self.problems, key=lambda problem: problem.place.line or float("inf"))
        lines = list(dict.fromkeys(map(str, ordered)))
        if len(lines) > MOST_SHOWN:
            lines[MOST_SHOWN:] = ["and more; fix these first"]
        return "\n".join(lines)


def shortened(text: str, length: int = 60) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def check_size(values: int, depth: int, place: Place) -> None:
    if values > MOST_VALUES:
        problem = f"the config holds over {MOST_VALUES:,} values, counting each use of an alias"
        raise ConfigError([Problem(place, (), f"{problem}; remove some")])
    if depth > DEEPEST:
        problem = f"the config is nested over {DEEPEST} levels deep; flatten it"
        raise ConfigError([Problem(place, (), problem)])


def from_python(config: object) -> Node:
    """Return the tree of a config that was built in Python."""
    place = Place()
    values = 0

    def build(value: object, depth: int) -> Node:
        nonlocal values
        values += 1
        check_size(values, depth, place)
        if isinstance(value, BaseModel):
            value = value.model_dump()
        if isinstance(value, Mapping):
            value = {str(key): build(item, depth + 1) for key, item in value.items()}
        elif isinstance(value, list | tuple):
            value = [build(item, depth + 1) for item in value]
        elif isinstance(value, str) and EXPONENT_FORM.fullmatch(value):
            value = Unquoted(value)
        elif getattr(value, "shape", None) == () and hasattr(value, "item"):
            value = value.item()  # a NumPy number
        return Node(value, place)

    return build(config, 0)
