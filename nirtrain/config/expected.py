"""What type of value each key expects, and how a tree is read with that knowledge."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin, get_type_hints
from unicodedata import normalize

from nirtrain.config.formulas import Formula
from nirtrain.config.section import Section, Shorthand
from nirtrain.config.tree import Node, Unquoted

NULLS = {"", "~", "null", "Null", "NULL"}
BOOLEANS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)
NON_FINITE = {".nan", ".inf", "+.inf", "-.inf"}


@dataclass
class Expected:
    """An annotation, flattened into the forms that it accepts."""

    scalars: set[object] = field(default_factory=set)
    words: list[str] = field(default_factory=list)
    sections: list[type[Section]] = field(default_factory=list)
    item: "Expected | None" = None
    shorthand: Shorthand | None = None
    takes_plugins: bool = False

    def add(self, annotation: object) -> "Expected":
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin is Annotated:
            self.add(arguments[0])
            self.shorthand = next((a for a in arguments if isinstance(a, Shorthand)), None)
        elif origin in (Union, UnionType):
            for argument in arguments:
                self.add(argument)
        elif origin is Literal:
            self.words += arguments
        elif origin in (list, tuple):
            self.item = Expected().add(arguments[0])
        elif isinstance(annotation, type) and issubclass(annotation, Formula):
            self.sections += annotation.sections()
            self.takes_plugins = True
        elif isinstance(annotation, type) and issubclass(annotation, Section):
            self.sections.append(annotation)
        else:
            self.scalars.add(annotation)
        return self

    @property
    def types(self) -> dict[str, type[Section]]:
        """The sections that can be chosen here, by their `type`."""
        typed = [section for section in self.sections if "type" in keys_of(section)]
        return {name: section for section in typed for name in keys_of(section)["type"].words}

    def section(self, node: Node) -> type[Section] | None:
        """Return the section that the mapping at `node` stands for."""
        if types := self.types:
            chosen = node.child("type")
            return types.get(as_keyword(chosen.text or "")) if chosen else None
        return self.sections[0] if self.sections else None

    def child(self, node: Node, part: str | int) -> "Expected":
        if isinstance(part, int):
            return self.item or Expected()
        section = self.section(node)
        return keys_of(section).get(part, Expected()) if section else Expected()


@cache
def keys_of(section: type[Section]) -> dict[str, Expected]:
    hints = get_type_hints(section, include_extras=True)
    return {name: Expected().add(hints[name]) for name in section.model_fields}


def as_keyword(text: str) -> str:
    """Return the text in lower case, since `SGD` and `ReLU` can mean only one thing."""
    return normalize("NFKC", text).lower()


def is_null(node: Node) -> bool:
    return node.value is None or (isinstance(node.value, Unquoted) and node.value.text in NULLS)


def expand(node: Node, expected: Expected) -> Node:
    """Return the tree with its shorthands written out, and without `schedule: null` and the
    like.
    """
    if isinstance(node.value, list):
        item = expected.item or Expected()
        return Node([expand(child, item) for child in node.value], node.place)
    if isinstance(node.value, dict):
        entries = {}
        for name, child in node.value.items():
            wanted = expected.child(node, name)
            if not (is_null(child) and wanted.types):
                entries[name] = expand(child, wanted)
        return Node(entries, node.place)
    if expected.shorthand and not is_null(node):
        return Node({expected.shorthand.key: node}, node.place)
    return node


def read(node: Node, expected: Expected) -> object:
    """Return plain values that are ready for validation, with absolute paths."""
    value = node.value
    if isinstance(value, list):
        return [read(child, expected.item or Expected()) for child in value]
    if isinstance(value, dict):
        return {name: read(child, expected.child(node, name)) for name, child in value.items()}
    word = as_keyword(node.text or "")
    if str not in expected.scalars and word in expected.words:
        return word
    if isinstance(value, Unquoted):
        value = _meaning(value.text, expected.scalars)
    if Path in expected.scalars and isinstance(value, str | os.PathLike):
        path = _absolute(os.fsdecode(value), node.place.folder)
        # Where a name may stand for a folder, it is a name unless that folder exists.
        is_name = str in expected.scalars and not (path and os.path.isdir(path))  # noqa: PTH112
        return os.fsdecode(value) if is_name else path
    return value


def _meaning(text: str, scalars: set[object]) -> object:
    """Return what unquoted text means to a key that accepts the types in `scalars`."""
    if {str, int} <= scalars and text:  # a column's name, or its position
        is_position = text.isascii() and text.isdigit() and text[0] != "0" and len(text) < 10
        return int(text) if is_position else text
    if text in NULLS and not (text == "~" and Path in scalars and NoneType not in scalars):
        return None
    if scalars & {str, Path} and float not in scalars:
        return text
    if text.lower() in BOOLEANS:
        return BOOLEANS[text.lower()]
    number = text.replace(".", "") if text.lower() in NON_FINITE else text
    for convert in int, float:
        with suppress(ValueError):
            return convert(number)
    return text


def _absolute(text: str, folder: Path) -> Path | None:
    if not text or "\0" in text:
        return None
    path = folder / os.path.expanduser(text)  # noqa: PTH111 (Path's raises for a file named ~x)
    if path.name == "..":
        return Path(os.path.realpath(path))
    # A link keeps its own name, because the suffix says what the file is.
    return Path(os.path.realpath(path.parent), path.name)
