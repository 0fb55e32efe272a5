"""Reads YAML into a tree, from the parser's events, so that limits are checked as it grows."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import yaml

from nirtrain.config.tree import ConfigError, Node, Place, Problem, Unquoted, check_size
from nirtrain.errors import Key

LARGEST_FILE = 2**20

LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
NO_BREAK_SPACE = re.compile(r"[^#]*\xa0")
STANDARD_TAGS = {
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")
}


class _Builder:
    def __init__(self, events: Iterator[yaml.Event], place: Place, numbered: bool) -> None:
        self._events = events
        self._place = place
        self._numbered = numbered
        self._anchors: dict[str | None, Node] = {}
        self._values = 0
        self.problems: list[Problem] = []

    def document(self, key: Key) -> Node:
        """Return the one document. Empty ones, such as a stray `---` makes, do not count."""
        root = Node(None, self._place)
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                node = self._node(event, key)
                if node.value != Unquoted(""):
                    if root.value is not None:
                        problem = "a second document starts here; remove the `---` above it"
                        raise self._fatal(node.place, (), problem)
                    root = node
        return root

    def _fatal(self, place: Place, key: Key, problem: str) -> ConfigError:
        return ConfigError([*self.problems, Problem(place, key, problem)])

    def _node(self, event: yaml.NodeEvent, key: Key) -> Node:
        place = self._place
        if self._numbered and event.start_mark:
            place = replace(place, line=event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            anchored = self._anchors.get(event.anchor)
            if not anchored:
                problem = f"*{event.anchor} names no finished anchor; if it is text, quote it"
                raise self._fatal(place, key, problem)
            self._count(anchored.value, len(key), place)
            return anchored
        tag = getattr(event, "tag", None)
        if tag and tag not in STANDARD_TAGS:
            raise self._fatal(place, key, f"the tag {tag} is not supported; write a plain value")

        self._count(None, len(key), place)
        value: object
        if isinstance(event, yaml.ScalarEvent):
            is_text = tag.endswith(":str") if tag else event.style
            value = event.value if is_text else Unquoted(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._node(item, (*key, index)) for index, item in enumerate(self._items())]
        else:
            value = self._mapping(key)
        node = Node(value, place)
        self._anchors[event.anchor] = node
        return node

    def _count(self, value: object, depth: int, place: Place) -> None:
        self._values += 1
        check_size(self._values, depth, place)
        if isinstance(value, dict | list):
            for child in value.values() if isinstance(value, dict) else value:
                self._count(child.value, depth + 1, place)

    def _items(self) -> Iterator[yaml.NodeEvent]:
        """Yield the first event of each item, up to the end of the collection."""
        while isinstance(event := next(self._events), yaml.NodeEvent):
            yield event

    def _mapping(self, key: Key) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        items = self._items()
        for event in items:
            name = self._node(event, (*key, "?"))
            if name.text is None:
                raise self._fatal(name.place, key, "a key must be a name, not a list or mapping")
            node = self._node(next(items), (*key, name.text))
            if name.value == Unquoted("<<"):
                for source in node.value if isinstance(node.value, list) else [node]:
                    if not isinstance(source.value, dict):
                        problem = "`<<` merges only mappings, as in `<<: *name`"
                        raise self._fatal(name.place, key, problem)
                    merged = source.value | merged
            elif first := entries.get(name.text):
                where = f" (first on line {first.place.line})" if first.place.line else ""
                problem = f"is given twice{where}; remove one"
                self.problems.append(Problem(name.place, (*key, name.text), problem))
            else:
                entries[name.text] = Node(node.value, name.place)
        return merged | entries


def _syntax_problem(error: yaml.MarkedYAMLError, text: str, place: Place) -> Problem:
    marks = [mark for mark in (error.context_mark, error.problem_mark) if mark]
    lines = text.splitlines()
    start, end = (min(mark.line, len(lines) - 1) for mark in (marks[0], marks[-1]))
    context = error.context or ""
    problem = error.problem or ""
    if "simple key" in context:
        end = start
    line = lines[end]
    spaced = [number for number in range(end + 1) if NO_BREAK_SPACE.match(lines[number])]
    if "\t" in line[: len(line) - len(line.lstrip())]:
        advice = "indent with spaces, not tabs"
    elif spaced:
        end = spaced[0]
        advice = "retype the no-break space in this line as an ordinary one"
    elif line.startswith("```"):
        advice = "remove the ``` lines that were pasted with it"
    elif "double-quoted" in context or "\\" in line:
        advice = "put text that holds a backslash in single quotes"
    elif "flow" in context or "quoted" in context:
        advice = "check the commas, brackets and quotes"
        advice += f" from line {start + 1} on" if start < end else ""
    else:
        advice = "check the indentation, and that each key ends in a colon and a space"
    return Problem(replace(place, line=end + 1), (), f"not valid YAML: {problem}; {advice}")


def parse(text: str, place: Place, key: Key = ()) -> tuple[Node, list[Problem]]:
    """Return the tree of a file or of `key`'s value, and the problems that were not fatal."""
    builder = _Builder(yaml.parse(text, LOADER), place, numbered=not key)
    try:
        return builder.document(key), builder.problems
    except yaml.MarkedYAMLError as error:
        problem = _syntax_problem(error, text, place)
    except (yaml.YAMLError, UnicodeError):
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, found.start()) + 1 if found else 0
        problem = Problem(replace(place, line=line), (), "holds a control character; remove it")
    raise ConfigError([*builder.problems, replace(problem, place=place) if key else problem])


def read_file(path: Path) -> tuple[Node, list[Problem]]:
    # A pipe, such as /dev/stdin, has no folder of its own.
    place = Place(str(path), folder=path.parent if path.is_file() else Path())
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
        if len(content) <= LARGEST_FILE:
            # These are the encodings that YAML allows.
            is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            return parse(content.decode("utf-16" if is_utf16 else "utf-8-sig"), place)
        problem = "is over 1 MiB, too large for a config; if it is data, run `nirtrain init` on it"
    except UnicodeDecodeError as error:
        place = replace(place, line=content.count(b"\n", 0, error.start) + 1)
        problem = "is not UTF-8 text; a config is a YAML file saved as UTF-8"
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        problem = f"cannot read the config ({reason}); give the path of a YAML file"
    raise ConfigError([Problem(place, (), problem)])
