"""Pydantic's errors, put in the config's own terms: where, what, and what to do."""

import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from nirtrain.config import advice
from nirtrain.config.expected import Expected, is_null, keys_of
from nirtrain.config.section import ConflictError
from nirtrain.config.tree import Node, Problem, Unquoted, shortened
from nirtrain.errors import Key

MOST_EXPLAINED = 200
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
        if not (child := self.node.child(part)):
            return None
        return _Spot((*self.key, part), child, self.expected.child(self.node, part))

    def problem(self, message: str, *below: str | int) -> Problem:
        return Problem(self.node.nearest(below).place, (*self.key, *below), message)


def explain(failure: ValidationError, tree: Node, expected: Expected) -> list[Problem]:
    root = _Spot((), tree, expected)
    problems: dict[Key, Problem] = {}
    for error in failure.errors(include_url=False)[:MOST_EXPLAINED]:
        if error["type"] != "default_factory_not_called" and (problem := _problem(error, root)):
            # A key that takes several forms fails once for each; the first to get past the
            # type check says the most.
            problems.setdefault(problem.key, problem)
            if error["type"] in BOUNDS:
                problems[problem.key] = problem
    return list(problems.values())


def _locate(location: Key, root: _Spot) -> _Spot:
    """Follow Pydantic's path, which also names the member of each union that it passes."""
    spot, parts = root, iter(location)
    for part in parts:
        if child := spot.step(part):
            spot = child
            if spot.expected.types:
                next(parts, None)
    return spot


def _problem(error: ErrorDetails, root: _Spot) -> Problem | None:
    kind, location, context = error["type"], error["loc"], error.get("ctx", {})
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
        unit = ("character" if kind.startswith("string") else "item") + "s" * (limit != 1)
        return spot.problem(f"needs at {'least' if 'short' in kind else 'most'} {limit} {unit}")
    return spot.problem(_wrong_form(spot.node, spot.expected))


def _unknown_key(spot: _Spot, name: str, root: _Spot) -> Problem:
    section = spot.expected.section(spot.node)
    assert section
    hint = advice.for_key(name, section, spot.expected, root.expected)
    return spot.problem(f"unknown key; {hint}", name)


def _missing(spot: _Spot, name: str | int) -> Problem | None:
    section = spot.expected.section(spot.node)
    if not (section and isinstance(name, str) and isinstance(spot.node.value, dict)):
        return spot.problem("has too few items")
    known = keys_of(section)
    if any(advice.nearest(given, known) == name for given in spot.node.value.keys() - known):
        return None  # it is there, misspelt, and that is reported
    description = section.model_fields[name].description or ""
    return spot.problem(f"is missing; add it ({description[:1].lower()}{description[1:-1]})", name)


def _bad_type(spot: _Spot) -> Problem:
    types = spot.expected.types
    if chosen := spot.node.child("type"):
        name = _shown(chosen).strip('"')
        return Problem(chosen.place, spot.key, advice.for_type(name, spot.expected))
    assert isinstance(spot.node.value, dict)
    for name in spot.node.value:
        if name in types or name.startswith("type:"):
            return spot.problem(f"needs a type; write {{type: {name.removeprefix('type:')}, ...}}")
        if advice.nearest(name, ["type"]):
            return spot.problem('unknown key; did you mean "type"?', name)
    return spot.problem(f"needs a `type`; choose from {', '.join(types)}")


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
        forms.append(f"a mapping with keys from {', '.join(keys_of(expected.sections[0]))}")
    wanted = " or ".join(filter(None, [", ".join(forms[:-1]), forms[-1]]))
    if is_null(node):
        return f"has no value; give it {wanted}"

    message = f"must be {wanted}, not {_shown(node)}"
    text = node.text or ""
    if match := advice.nearest(text, expected.words):
        return f'{message}; did you mean "{match}"?'
    if expected.scalars & {int, float, bool}:
        if isinstance(node.value, str) and re.fullmatch(r"[-+\d.e]+|true|false", text):
            return f"{message}; remove the quotes"
        if re.fullmatch(r"[\d.]+,[\d,.]+", text):
            return f"{message}; write numbers without commas, as in 0.5 or 1000"
    return message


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
