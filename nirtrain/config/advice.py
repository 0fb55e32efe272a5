"""What to tell somebody who wrote a name that the config does not know."""

import re
from collections.abc import Collection
from difflib import get_close_matches

from nirtrain.config import habits
from nirtrain.config.expected import Expected, as_keyword, keys_of
from nirtrain.config.section import Section


def nearest(name: str, known: Collection[str]) -> str | None:
    close = get_close_matches(as_keyword(name[:100]), known, n=1, cutoff=0.65)
    return _synonym(name, known) or next(iter(close), None)


def choose_from(name: str, known: Collection[str]) -> str:
    if match := nearest(name, known):
        return f'did you mean "{match}"?'
    return f"choose from {', '.join(known)}"


def for_type(name: str, expected: Expected) -> str:
    if "dense" in expected.types and (advice := _advice(name, habits.LAYER_ADVICE)):
        return advice
    return f'unknown type "{name}"; {choose_from(name, expected.types)}'


def for_key(name: str, section: type[Section], siblings: Expected, root: Expected) -> str:
    """`siblings` holds the other sections that could have been chosen in this one's place."""
    if any(char.isspace() and char != " " for char in name):
        return "it holds an invisible character; retype the line with ordinary spaces"
    if re.match(r"\w+[:=]", name):
        return "write a colon and a space between a key and its value"
    if name.isdigit():
        return "if this is the end of a number, write the number without a comma"
    known = list(keys_of(section))
    if not _synonym(name, known):
        if owners := [kind for kind, other in siblings.types.items() if name in keys_of(other)]:
            return f"it belongs to type {' or '.join(owners)}"
        if advice := _advice(name, habits.KEY_ADVICE):
            return advice
        places = (ours for ours, theirs in habits.OTHER_PLACES.items() if _is_among(name, theirs))
        if name != "type" and (home := next(places, None) or _home(name, root)):
            is_top = "." not in home and section not in root.sections
            return f"did you mean {home}{', at the top level' * is_top}?"
    return choose_from(name, [key for key in known if key != "type"] or known)


def _synonym(name: str, known: Collection[str]) -> str | None:
    return next((k for k in known if _is_among(name, f"{k} {habits.OTHER_NAMES.get(k, '')}")), None)


def _advice(name: str, table: dict[str, str]) -> str | None:
    return next((advice for names, advice in table.items() if _is_among(name, names)), None)


def _is_among(name: str, names: str) -> bool:
    return _stem(name) in map(_stem, names.split())


def _stem(name: str) -> str:
    return re.sub(r"[\W_]|(?<=[a-z0-9])(2d|loss|lr)$", "", as_keyword(name[:100]))


def _home(name: str, root: Expected) -> str | None:
    """The shallowest dotted key that ends in `name`."""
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
