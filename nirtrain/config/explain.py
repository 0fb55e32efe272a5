"""Pydantic's errors, put in the config's own terms: where, what, and what to do."""

import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from nirtrain.config import advice
from nirtrain.config.expected import Expected, as_keyword, is_null, keys_of
from nirtrain.config.section import ConflictError, Section
from nirtrain.config.shapes import example_of
from nirtrain.config.tree import Node, Problem, Unquoted, shortened
from nirtrain.errors import Key

MOST_EXPLAINED = 200
MOST_KEYS_LISTED = 5
BOUNDS = {
    "greater_than": "above",
    "greater_than_equal": "at least",
    "less_than": "below",
    "less_than_equal": "at most",
}
SCALARS: dict[object, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    Path: "a path",
}


@dataclass(frozen=True)
class _Spot:
    key: Key
    node: Node
    expected: Expected

    def step(self, part: str | int) -> "_Spot | None":
        child = self.node.child(part)
        if not child:
            return None
        return _Spot((*self.key, part), child, self.expected.child(self.node, part))

    def problem(self, message: str, *below: str | int) -> Problem:
        return Problem(self.node.nearest(below).place, (*self.key, *below), message)

    @property
    def given(self) -> list[str]:
        """The keys of the mapping that was written here."""
        return list(self.node.value) if isinstance(self.node.value, dict) else []

    def with_example(self, message: str) -> str:
        """Add a line in the right shape to the message, if there is one for this section."""
        chosen = self.node.child("type") if self.expected.types else None
        example = example_of(self.key, as_keyword(chosen.text or "") if chosen else None)
        return f"{message}. For example: `{example}`" if example else message


def explain(failure: ValidationError, tree: Node, expected: Expected) -> list[Problem]:
    root = _Spot((), tree, expected)
    problems: dict[Key, Problem] = {}
    for error in failure.errors(include_url=False)[:MOST_EXPLAINED]:
        if error["type"] == "default_factory_not_called":
            continue
        if problem := _problem(error, root):
            # A key that takes several forms fails once for each; the first to get past the
            # type check says the most.
            problems.setdefault(problem.key, problem)
            if error["type"] in BOUNDS:
                problems[problem.key] = problem
    return list(problems.values())


def _locate(location: Key, root: _Spot) -> _Spot:
    """Follow Pydantic's path, which also names the member of each union that it passes."""
    spot = root
    parts = iter(location)
    for part in parts:
        if child := spot.step(part):
            spot = child
            if spot.expected.types:
                next(parts, None)
    return spot


def _problem(error: ErrorDetails, root: _Spot) -> Problem | None:
    kind = error["type"]
    location = error["loc"]
    context = error.get("ctx", {})
    if kind == "extra_forbidden":
        return _unknown_key(_locate(location[:-1], root), str(location[-1]), root)
    if kind == "missing":
        return _missing(_locate(location[:-1], root), location[-1])
    spot = _locate(location, root)
    if kind == "value_error":
        cause = context["error"]
        return spot.problem(str(cause), *(cause.key if isinstance(cause, ConflictError) else ()))
    if kind.startswith("union_tag") and isinstance(spot.node.value, dict):
        return _bad_type(spot)
    if kind in BOUNDS:
        (bound,) = context.values()
        bound = f"{bound:g}" if isinstance(bound, float) else f"{bound:,}"
        return spot.problem(f"must be {BOUNDS[kind]} {bound}, not {_shown(spot.node)}")
    if kind == "finite_number":
        return spot.problem(f"must be a finite number, not {_shown(spot.node)}")
    if kind.endswith(("too_short", "too_long")):
        limit = context.get("min_length") or context["max_length"]
        unit = "character" if kind.startswith("string") else "item"
        units = unit if limit == 1 else f"{unit}s"
        return spot.problem(f"needs at {'least' if 'short' in kind else 'most'} {limit} {units}")
    message = _wrong_form(spot.node, spot.expected)
    if hint := _spelling_hint(spot.node, spot.expected):
        return spot.problem(f"{message}; {hint}")
    return spot.problem(spot.with_example(message))


def _unknown_key(spot: _Spot, name: str, root: _Spot) -> Problem | None:
    section = spot.expected.section(spot.node)
    assert section
    if "type" in spot.given and "schedule" in keys_of(section):
        return spot.problem(spot.with_example("a schedule's type and keys go under `schedule`"))
    if hint := advice.for_key(name, section, spot.given, spot.expected):
        return spot.problem(f"unknown key; {hint}", name)
    if spot.key and _lacks_a_key(spot, section) and name in _stray_keys(spot, section):
        return None  # the section is in another shape, which the missing key's message shows
    return spot.problem(f"unknown key; {_likeliest_key(name, spot, section, root)}", name)


def _likeliest_key(name: str, spot: _Spot, section: type[Section], root: _Spot) -> str:
    """Return a hint that names a key of another section, or else one of this section."""
    top_key = str(spot.key[0]) if spot.key else ""
    free = advice.free_keys(section, spot.given)
    place = advice.usual_place(name, top_key, root.expected)
    if not place:
        # A name that is in use at its only other place was not meant for that place.
        home = advice.home(name, root.expected)
        place = home if home and not _is_set(home, root.node) else None
    if place:
        parent, _, last_part = place.rpartition(".")
        # A change of an explicit schedule has a `size` of its own, which is the nearer.
        if parent == top_key and last_part in free and len(spot.key) > 1:
            return f'did you mean "{last_part}"?'
        if spot.key and not parent:
            return f"did you mean {place}, at the top level?"
        return f"did you mean {place}?"
    if match := advice.nearest(name, free):
        return f'did you mean "{match}"?'
    known = [key for key in keys_of(section) if key != "type"]
    return advice.choose_from(name, known) if known else "this type has no other keys"


def _is_set(dotted_key: str, tree: Node) -> bool:
    node: Node | None = tree
    for part in dotted_key.split("."):
        node = node.child(part) if node else None
    return node is not None


def _lacks_a_key(spot: _Spot, section: type[Section]) -> bool:
    """Return whether the section has one of its required keys in no spelling."""
    free = advice.free_keys(section, spot.given)
    required = [key for key in free if section.model_fields[key].is_required()]
    return not all(_is_misspelt(key, spot, section) for key in required)


def _is_misspelt(key: str, spot: _Spot, section: type[Section]) -> bool:
    free = advice.free_keys(section, spot.given)
    return any(advice.nearest(name, free) == key for name in _unknown_keys(spot, section))


def _unknown_keys(spot: _Spot, section: type[Section]) -> list[str]:
    return [name for name in spot.given if name not in keys_of(section)]


def _stray_keys(spot: _Spot, section: type[Section]) -> list[str]:
    """Return the unknown keys that stand for no key of the section, and get no other advice."""
    free = advice.free_keys(section, spot.given)
    return [
        name
        for name in _unknown_keys(spot, section)
        if not advice.nearest(name, free)
        and not advice.for_key(name, section, spot.given, spot.expected)
    ]


def _missing(spot: _Spot, name: str | int) -> Problem | None:
    section = spot.expected.section(spot.node)
    if not (section and isinstance(name, str) and isinstance(spot.node.value, dict)):
        return spot.problem("has too few items")
    if _is_misspelt(name, spot, section):
        return None  # it is there, misspelt, and that is reported
    description = section.model_fields[name].description or ""
    meaning = description[:1].lower() + description[1:].partition(". ")[0].removesuffix(".")
    message = f"is missing; add it ({meaning})" if meaning else "is missing; add it"
    stray = _stray_keys(spot, section)
    if stray and spot.key:
        message += f" in place of {shortened(', '.join(stray))}"
    return spot.problem(spot.with_example(message), name)


def _bad_type(spot: _Spot) -> Problem:
    types = spot.expected.types
    if chosen := spot.node.child("type"):
        name = _shown(chosen).strip('"')
        message = advice.for_type(name, spot.expected)
        example = example_of(spot.key)
        if example and name[:1].isdigit():
            message = f"needs a type, not just a number. For example: `{example}`"
        return Problem(chosen.place, spot.key, message)
    for name in spot.given:
        if name in types or name.startswith("type:"):
            message = f"needs a type; write {{type: {name.removeprefix('type:')}, ...}}"
            return spot.problem(spot.with_example(message))
        if advice.nearest(name, ["type"]):
            return spot.problem('unknown key; did you mean "type"?', name)
    return spot.problem(spot.with_example(f"needs a `type`; choose from {', '.join(types)}"))


def _wrong_form(node: Node, expected: Expected) -> str:
    forms = [name for scalar, name in SCALARS.items() if scalar in expected.scalars]
    forms += [f'"{word}"' for word in expected.words]
    if expected.shorthand:
        forms.append("a name" if expected.types else "a number")
    if expected.item:
        forms.append("a list in [brackets]")
    if expected.types:
        forms.append("a mapping with a `type`")
    elif expected.sections:
        keys = list(keys_of(expected.sections[0]))
        more = " and others" if len(keys) > MOST_KEYS_LISTED else ""
        forms.append(f"a mapping with keys from {', '.join(keys[:MOST_KEYS_LISTED])}{more}")
    wanted = " or ".join(filter(None, [", ".join(forms[:-1]), forms[-1]]))
    if is_null(node):
        return f"has no value; give it {wanted}"
    return f"must be {wanted}, not {_shown(node)}"


def _spelling_hint(node: Node, expected: Expected) -> str | None:
    text = node.text or ""
    if match := advice.nearest(text, expected.words):
        return f'did you mean "{match}"?'
    if expected.scalars & {int, float, bool}:
        if isinstance(node.value, str) and re.fullmatch(r"[-+\d.e]+|true|false", text):
            return "remove the quotes"
        if re.fullmatch(r"[\d.]+,[\d,.]+", text):
            return "write numbers without commas, as in 0.5 or 1000"
    return None


def _shown(node: Node) -> str:
    match node.value:
        case dict():
            return "a mapping"
        case list():
            return "a list"
        case Unquoted(text):
            return shortened(text)
        case str(text):
            return f'"{shortened(text)}"'
        case value:
            return shortened(repr(value))
