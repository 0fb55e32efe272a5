"""What to tell somebody who wrote a name that the config does not know."""

import re
from collections.abc import Collection
from difflib import get_close_matches

from nirtrain.config import habits
from nirtrain.config.expected import Expected, as_keyword, keys_of
from nirtrain.config.section import Section

LONGEST_NAME = 100


def nearest(name: str, known: Collection[str]) -> str | None:
    """Return the known name that `name` stands for in another tool, or is a misspelling of."""
    if synonym := _synonym(name, known):
        return synonym
    close = get_close_matches(as_keyword(name[:LONGEST_NAME]), known, n=1, cutoff=0.65)
    return close[0] if close else None


def choose_from(name: str, known: Collection[str]) -> str:
    if match := nearest(name, known):
        return f'did you mean "{match}"?'
    return f"choose from {', '.join(known)}"


def for_type(name: str, expected: Expected) -> str:
    """Return the message for a `type` that cannot be chosen here."""
    for typical_type, table in habits.TYPE_ADVICE.items():
        advice = _advice(name, table)
        if advice and typical_type in expected.types:
            return advice
    message = f'unknown type "{name}"; {choose_from(name, expected.types)}'
    if not expected.takes_plugins:
        return message
    stop = "" if message.endswith("?") else "."
    return f"{message}{stop} If it is your own, load its file with --plugin, or import it in Python"


def for_key(
    name: str, section: type[Section], given: Collection[str], siblings: Expected
) -> str | None:
    """Return a hint for an unknown key, if something is known about that name.

    `given` are the keys that the section has. `siblings` holds the other sections that could
    have been chosen in this one's place.
    """
    if any(char.isspace() and char != " " for char in name):
        return "it holds an invisible character; retype the line with ordinary spaces"
    if re.match(r"\w+[:=]", name):
        return "write a colon and a space between a key and its value"
    if name.isdigit():
        return "if this is the end of a number, write the number without a comma"
    if synonym := _synonym(name, free_keys(section, given)):
        return f'did you mean "{synonym}"?'
    owners = [kind for kind, other in siblings.types.items() if name in keys_of(other)]
    if owners:
        return f"it belongs to type {' or '.join(owners)}"
    return _advice(name, habits.KEY_ADVICE)


def free_keys(section: type[Section], given: Collection[str]) -> list[str]:
    """Return the keys that an unknown one may stand for: those that are not there already."""
    return [key for key in keys_of(section) if key not in given]


def usual_place(name: str, top_key: str, root: Expected) -> str | None:
    """Return the dotted key that `name`, written somewhere under `top_key`, is known to mean."""
    for ours, theirs in habits.OTHER_PLACES.items():
        if _is_among(name, theirs):
            return ours
    nearby = keys_of(root.sections[0]).get(top_key)
    if nearby and not nearby.types and any(name in keys_of(each) for each in nearby.sections):
        return f"{top_key}.{name}"
    return None


def _synonym(name: str, known: Collection[str]) -> str | None:
    for ours in known:
        if _is_among(name, f"{ours} {habits.OTHER_NAMES.get(ours, '')}"):
            return ours
    return None


def _advice(name: str, table: dict[str, str]) -> str | None:
    for names, advice in table.items():
        if _is_among(name, names):
            return advice
    return None


def _is_among(name: str, names: str) -> bool:
    return _stem(name) in map(_stem, names.split())


def _stem(name: str) -> str:
    """Return the name without case, punctuation, or an ending such as `2d`."""
    return re.sub(r"[\W_]|(?<=[a-z0-9])(2d|loss|lr)$", "", as_keyword(name[:LONGEST_NAME]))


def home(name: str, root: Expected) -> str | None:
    """Return the shallowest dotted key that ends in `name`."""
    if name == "type":
        return None
    level = [("", root)]
    while level:
        level = [
            (f"{path}{key}.", child)
            for path, expected in level
            for section in expected.sections
            for key, child in keys_of(section).items()
        ]
        for path, _ in level:
            if f".{path}".endswith(f".{name}."):
                return path[:-1]
    return None
