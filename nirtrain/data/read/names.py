"""Finding columns in a table: those that the config names, and those that a model reads."""

import difflib
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from nirtrain.config.data import DataConfig
from nirtrain.data.read.table import Table
from nirtrain.data.words import fold, name_key
from nirtrain.errors import InputError, Key, SettingError

if TYPE_CHECKING:
    from nirtrain.data.read.layout import Expectation
    from nirtrain.data.schema import Schema


def find_column(names: Sequence[str], key: str | int) -> int | None:
    """Return a column's index, by its position from 1 or its name, or None if it is absent.

    A name may differ in case and spacing, if that fits only one column.
    """
    if isinstance(key, int) and key <= len(names):
        return key - 1
    if str(key) in names:
        return names.index(str(key))
    wanted = name_key(str(key))
    alike = [index for index, name in enumerate(names) if name_key(name) == wanted]
    return alike[0] if len(alike) == 1 else None


def no_such_column(names: Sequence[str], key: str | int) -> str:
    if isinstance(key, int):
        return f"has no column {key}, only {len(names)}"
    if names[-1] == f"column {len(names)}" and names[0] == "column 1":
        return (
            f'has no column "{key}": it reads as {len(names)} columns with no names; give a '
            "position from 1, or set data.header or data.delimiter"
        )
    if close := difflib.get_close_matches(key, names, n=1):
        return f'has no column "{key}"; did you mean "{close[0]}"?'
    return f'has no column "{key}"; its columns are {listed(names)}'


def configured_column(names: Sequence[str], key: str | int, setting: Key, where: object) -> int:
    index = find_column(names, key)
    if index is None:
        raise SettingError(("data", *setting), f"{where} {no_such_column(names, key)}")
    if isinstance(key, int) and str(key) in names and names[index] != str(key):
        problem = f'is the name of one column, and the position of "{names[index]}"'
        raise SettingError(("data", *setting), f"{problem}; write the name, in quotes")
    return index


def option_column(table: Table, text: str, option: str) -> int:
    """Find a column that an option names. Digits are a position, unless they are a name."""
    key = int(text) if re.fullmatch("[1-9][0-9]{0,8}", text) and text not in table.names else text
    index = find_column(table.names, key)
    if index is None:
        raise InputError(f"{option}: {table.origin} {no_such_column(table.names, key)}")
    return index


def expectation(config: DataConfig, schema: "Schema | None", binds: bool) -> "Expectation":
    """Return what the config and the schema say of a table before it is read.

    `binds` says that keys such as `data.header` were given for it. Otherwise they only break ties.
    """
    from nirtrain.data.read.layout import Expectation

    if not (schema and schema.columns):
        keys = config.pictures, *config.targets
        return Expectation([key for key in keys if isinstance(key, str)], config.header, binds)
    used = list(dict.fromkeys(schema.source_names)) if schema.named else []
    words = (column.known_words for column in schema.columns)
    known = {fold(word) for some in words if len(some) < 1000 for word in some if word}
    return Expectation(used, config.header, binds, schema.named, schema.encoding, known)


def line_up(
    table: Table, names: Sequence[str], named: bool, *parts: Sequence[str]
) -> dict[str, int]:
    """Return where the table has each of `names`.

    If either side has no names, columns match by position. The table must then be as wide as
    `names`, or as one of `parts`.
    """
    if named and table.named:
        exact = {name: index for index, name in enumerate(table.names)}
        found = {name: exact.get(name) for name in names}
        spare: dict[str, int | None] = {}
        for index, name in enumerate(table.names):
            if name not in found:
                key = name_key(name)
                spare[key] = None if key in spare else index
        found |= {name: spare.get(name_key(name)) for name, at in found.items() if at is None}
        return {name: index for name, index in found.items() if index is not None}
    for layout in parts if table.targets else (names, *parts):
        if len(layout) == len(table.names) - len(table.targets):
            return {name: index for index, name in enumerate(layout)}
    raise InputError(
        f"{table.origin}: has {len(table.names)} columns, but the training file had {len(names)}, "
        "counting the target; without names in both files, columns are matched by position"
    )


def require(table: Table, names: Sequence[str], found: dict[str, int]) -> None:
    """Refuse a table that lacks any of `names`, given the columns that `line_up` found."""
    missing = [name for name in names if name not in found]
    if missing:
        others = f" (nor {listed(missing[1:])})" if len(missing) > 1 else ""
        raise InputError(
            f'{table.origin}: has no column "{missing[0]}"{others}, which the model reads; its '
            f"columns are {listed(table.names)}"
        )
    if not table.absent:
        return
    for name in names:
        key = table.names[found[name]]
        if key in table.absent:
            raise InputError(
                f'{table.origin}, index {table.absent[key]}: has no key "{key}", which the '
                "model reads; give None if the value is missing"
            )


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")
