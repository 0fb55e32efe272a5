"""Applies the overrides of `--set KEY=VALUE`."""

import re

import yaml

from nirtrain.config.document import LOADER, parse
from nirtrain.config.expected import Expected, expand, is_null
from nirtrain.config.tree import (
    ConfigError,
    Node,
    Place,
    Problem,
    Unquoted,
    check_size,
    shortened,
)
from nirtrain.errors import Key

INDEX = re.compile(r"-?[0-9]{1,9}")
RIVALS: dict[Key, str] = {("steps",): "epochs", ("epochs",): "steps"}
"""Setting one of these keys removes the other."""


def split_key(text: str) -> Key:
    """Split a dotted key. `model.layers.0.units` and `model.layers[0].units` are the same."""
    parts = re.sub(r"\[(-?\d+)\]", r".\1", text.strip()).split(".")
    return tuple(int(part) if INDEX.fullmatch(part) else part for part in parts)


def split_values(text: str, place: Place, key: Key) -> list[str]:
    """Return the items of the YAML list `[text]`, each as it was typed."""
    listed = f"[{text}]"
    parse(listed, place, key)  # refuses what is malformed or past the limits
    root = yaml.compose(listed, LOADER)
    assert root
    return [listed[item.start_mark.index : item.end_mark.index] for item in root.value]


def apply(root: Node, option: str, override: str, expected: Expected, notes: list[str]) -> Node:
    """Return the expanded tree `root` with one value replaced."""
    name, equals, text = override.partition("=")
    place = Place(f"{option} {shortened(override)}")
    key = split_key(name)
    if not equals or "" in key:
        raise ConfigError([Problem(place, (), "write KEY=VALUE, as in --set lr.base=0.01")])
    check_size(0, len(key), place)

    # Only what looks like YAML is parsed, so that `a #1.csv` or `|` needs no second set of quotes.
    text = text.strip(" ")
    value = Node(Unquoted(text), place)
    if text.startswith(("[", "{", '"', "'")):
        value, problems = parse(text, place, key)
        if problems:
            raise ConfigError(problems)

    changed = expand(_replaced(root, key, 0, value), expected)
    rival = RIVALS.get(key)
    if rival and not is_null(value) and isinstance(changed.value, dict):
        changed.value.pop(rival, None)
    before = root.child(key[0])
    after = changed.child(key[0])
    if before and after and len(key) == 1 and isinstance(value.value, Unquoted):
        shorthand = expected.child(root, key[0]).shorthand
        if shorthand and shorthand.key != "type" and isinstance(before.value, dict):
            lost = [f"{key[0]}.{name}" for name in before.value if name != shorthand.key]
            if lost:
                notes.append(
                    f"{place} replaces the whole section, dropping {', '.join(lost)}; "
                    f"to change only the number, set {key[0]}.{shorthand.key}"
                )
    return changed


def _replaced(node: Node | None, key: Key, depth: int, value: Node) -> Node:
    if depth == len(key):
        return value
    part = key[depth]

    def refuse(problem: str) -> ConfigError:
        return ConfigError([Problem(value.place, key[:depth], problem)])

    if node and isinstance(node.value, list):
        items = list(node.value)
        if not (isinstance(part, int) and -len(items) <= part < len(items)):
            raise refuse(f"has no item {part}; it is a list of {len(items)}, counted from 0")
        items[part] = _replaced(items[part], key, depth + 1, value)
        return Node(items, node.place)
    if isinstance(part, int):
        raise refuse(f"has no item {part}; to give it a list, set it whole, as in [a, b]")
    if node is None or is_null(node):
        node = Node({}, value.place)
    if not isinstance(node.value, dict):
        raise refuse(f"is a single value, so it has no key {part}; set it whole")
    entry = _replaced(node.child(part), key, depth + 1, value)
    return Node(node.value | {part: entry}, node.place)
