"""Finding columns in a table: those that the config names, and those that a model reads."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nirtrain.config.data import DataConfig
from nirtrain.data.cells import Column, Frame, fold
from nirtrain.data.preprocessing import Preprocessing, TableEncoding
from nirtrain.data.tables.layout import Expectation, name_key
from nirtrain.data.tables.reader import Table, open_table
from nirtrain.errors import InputError, Key, SettingError


def find_column(names: Sequence[str], key: str | int) -> int | None:
    """By position from 1, by name, or by the one name that differs only in case and spacing."""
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
    return f'has no column "{key}"; its columns are {_listed(names)}'


def configured_column(names: Sequence[str], key: str | int, setting: Key, where: object) -> int:
    if (index := find_column(names, key)) is None:
        raise SettingError(("data", *setting), f"{where} {no_such_column(names, key)}")
    return index


def configured_columns(
    names: Sequence[str], config: DataConfig, setting: str, where: object
) -> set[int]:
    keys = enumerate(getattr(config, setting))
    return {configured_column(names, key, (setting, item), where) for item, key in keys}


def option_column(table: Table, text: str, option: str) -> int:
    """A column named on the command line, where digits are a position unless they are a name."""
    key = int(text) if re.fullmatch("[1-9][0-9]{0,8}", text) and text not in table.names else text
    if (index := find_column(table.names, key)) is None:
        raise InputError(f"{option}: {table.path} {no_such_column(table.names, key)}")
    return index


def expectation(config: DataConfig, known: TableEncoding | None, forced: bool) -> Expectation:
    """The config's reading keys bind its training file; for other files they only break ties."""
    if known is None:
        names = [key for key in [config.target] if isinstance(key, str)]
        return Expectation(names, config.header, forced)
    names = known.names if known.named else []
    values = (v for column in known.columns if column.type == "category" for v in column.values)
    return Expectation(names, config.header, forced, known.named, frozenset(map(fold, values)))


def line_up(
    table: Table, names: Sequence[str], named: bool, target: str, used: Sequence[str] = ()
) -> dict[str, int]:
    """Where the table has each of the training file's columns: by name, else by position."""
    if named and table.named:
        exact = {name: index for index, name in enumerate(table.names)}
        found = {name: exact.get(name) for name in names}
        spare = [name if name not in found else "\0" for name in table.names]
        found |= {name: find_column(spare, name) for name, at in found.items() if at is None}
        return {name: index for name, index in found.items() if index is not None}
    for layout in names, [name for name in names if name != target], used:
        if len(layout) == len(table.names):
            return {name: index for index, name in enumerate(layout)}
    raise InputError(
        f"{table.path}: has {len(table.names)} columns, but the training file had {len(names)}, "
        "counting the target; without names in both files, columns are matched by position"
    )


def model_columns(table: Table, known: Preprocessing) -> tuple[list[int], set[int], int | None]:
    """Where the model's columns are, which of them are categories, and where the target is."""
    assert known.table
    used = [column.name for column in known.table.columns]
    found = line_up(table, known.table.names, known.table.named, known.target, used)
    _require(table, used, found)
    return (
        [found[name] for name in used],
        {found[column.name] for column in known.table.columns if column.type != "number"},
        found.get(known.target),
    )


def _require(table: Table, names: Sequence[str], found: dict[str, int]) -> None:
    if missing := [name for name in names if name not in found]:
        others = f" (nor {_listed(missing[1:])})" if missing[1:] else ""
        raise InputError(
            f'{table.path}: has no column "{missing[0]}"{others}, which the model reads; its '
            f"columns are {_listed(table.names)}"
        )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")


def read_labelled(
    paths: Sequence[Path], config: DataConfig, known: Preprocessing | None, training: bool
) -> tuple[Frame, Column]:
    """Every column if the encoding is yet to be fitted, else the model's and then the target."""
    frames: list[Frame] = []
    target = -1
    for path in paths:
        with open_table(
            path, config, expectation(config, known.table if known else None, training)
        ) as table:
            if known:
                frames.append(_for_model(table, config, known, training))
            else:
                frame, target = _for_fitting(table, config, frames[0] if frames else None)
                frames.append(frame)
    joined = Frame.joined(frames)
    return joined, joined.columns[target]


def _for_fitting(table: Table, config: DataConfig, first: Frame | None) -> tuple[Frame, int]:
    if len(table.names) < 2:
        raise InputError(
            f"{table.path}: reads as one column, but training needs inputs and a target; if it "
            "has more, set data.delimiter to the character between them"
        )
    if config.target is None:
        raise SettingError(
            ("data", "target"), f"name the column to predict, one of {_listed(table.names)}"
        )
    names = [column.name for column in first.columns] if first else table.names
    target = configured_column(names, config.target, ("target",), table.path)
    found = line_up(table, names, first.named if first else table.named, names[target])
    _require(table, names, found)
    indices = [found[name] for name in names]
    spelt = {indices[i] for i in configured_columns(names, config, "categorical", table.path)}
    # Classes keep the file's spelling, which would be a waste for a million distinct numbers.
    few = len(set(table.sample[table.names[indices[target]]])) <= 50
    if config.task == "classification" or (config.task is None and few):
        spelt.add(indices[target])
    table.load(indices, spelt)
    return table.frame(indices), target


def _for_model(table: Table, config: DataConfig, known: Preprocessing, training: bool) -> Frame:
    indices, spelt, target = model_columns(table, known)
    if training and config.target is not None:
        target = configured_column(table.names, config.target, ("target",), table.path)
        if target in indices:
            raise SettingError(
                ("data", "target"),
                "the model that this run starts from reads that column as an input",
            )
    if target is None:
        raise InputError(
            f'{table.path}: has no column "{known.target}" to score against; for a file without '
            "the target, use `nirtrain predict` once the model is trained"
        )
    table.load([*indices, target], spelt | ({target} if known.classes else set()))
    frame = table.frame([*indices, target])
    if training and table.named:
        return frame
    return replace(
        frame, columns=[*frame.columns[:-1], replace(frame.columns[-1], name=known.target)]
    )
