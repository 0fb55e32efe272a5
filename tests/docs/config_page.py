"""The config reference, from the JSON Schema. `python -m tests.docs.config_page` rewrites it."""

import json
from collections.abc import Iterator
from pathlib import Path

from nirtrain.config.schema import json_schema

PAGE = Path(__file__).parents[2] / "docs/reference/config.md"
OPENING = """\
<!-- Generated from nirtrain/config/ by `python -m tests.docs.config_page`. -->

# Config keys

This page lists every key of a config. Only `data.train`, `model.layers`, and `epochs` or `steps`
are required. A table also needs `data.target`:

```yaml
epochs: 10
data:
  train: orders.csv
  target: returned
model:
  layers: [{type: dense, units: 64}, relu, dense]
```

A heading such as `lr.schedule` means the key `schedule` inside the section `lr`. Where a table has
types in bold, choose one with `type` and add the keys below it, as in `{type: dense, units: 64}`.
[The config file](config-file.md) explains the syntax.
[Your first model](../guides/first-model.md) builds a config step by step.

## Top-level keys

"""
FORMS = {"ArrayPair": " as a pair of files", "InMemory": " from Python"}
"""What a heading adds where one key can hold either of several sections."""


def nodes(schema) -> Iterator[dict]:
    """A value's schema, and those of its alternatives and items."""
    yield schema
    inner = [schema.get("items"), schema.get("additionalProperties")]
    for part in *schema.get("anyOf", ()), *schema.get("oneOf", ()), *inner:
        if isinstance(part, dict):
            yield from nodes(part)


def words(schema) -> list[str]:
    return [
        word for node in nodes(schema) for word in node.get("enum", [node.get("const")]) if word
    ]


def section_names(schema) -> list[str]:
    return [node["$ref"].rpartition("/")[2] for node in nodes(schema) if "$ref" in node]


def prose(schema) -> str:
    return " ".join(schema["description"].split())


def code(value) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def default(key, section) -> str:
    if key in section.get("required", ()):
        return "required"
    value = section["properties"][key].get("default")
    if isinstance(value, dict):  # A section's defaults are in its own table.
        value = value.get("type")
    return "" if value in (None, []) else code(value)


def meaning(field) -> str:
    """The description, and the words that the key takes unless it names them all."""
    text, choices = prose(field), [] if section_names(field) else words(field)
    if all(word in text for word in choices):
        return text
    return f"{text} Takes {', '.join(map(code, choices))}."


def table(titles, rows) -> str:
    lines = [titles, ["---"] * len(titles), *rows]
    cells = ([f"{cell} ".lstrip().replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {'| '.join(line)}|" for line in cells)


def key_rows(section) -> list[list[str]]:
    fields = section["properties"].items()
    return [[code(key), default(key, section), meaning(f)] for key, f in fields if key != "type"]


def type_rows(section, earlier) -> Iterator[list[str]]:
    """Keys that are just as in an `earlier` type share a row."""
    names = ", ".join(map(code, words(section["properties"]["type"])))
    yield [f"**{names}**", "", prose(section)]
    rows, above = key_rows(section), [row for other in earlier for row in key_rows(other)]
    if len(same := [row for row in rows if row in above]) > 1:
        rows = [row for row in rows if row not in same]
        rows.append([", ".join(row[0] for row in same), "", "As above."])
    yield from rows


def tables(path, sections, unlisted) -> Iterator[str]:
    """The table of the key at `path`, which holds one of `sections`; then those of their keys."""
    if typed := [section for section in sections if "type" in section["properties"]]:
        rows = [row for at, each in enumerate(typed) for row in type_rows(each, typed[:at])]
        yield f"## `{path}`\n\n" + table(["**Type**, and its keys", "Default", "Meaning"], rows)
    for section in sections:
        if section not in typed:
            form = FORMS.get(section.get("title"), "")
            heading = f"## `{path}`{form}\n\n{prose(section)}\n\n" if path else ""
            yield heading + table(["Key", "Default", "Meaning"], key_rows(section))
        for key, field in section["properties"].items():
            inner = [unlisted.pop(name) for name in section_names(field) if name in unlisted]
            yield from tables(f"{path}.{key}".lstrip("."), inner, unlisted)


def page() -> str:
    schema = json_schema()
    unlisted = dict(schema["$defs"])
    text = OPENING + "\n\n".join(tables("", [schema], unlisted)) + "\n"
    assert not unlisted, f"no table shows {', '.join(unlisted)}"
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
