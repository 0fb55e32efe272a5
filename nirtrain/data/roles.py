"""Finding a table's inputs and targets, and the columns that group, order and weight its rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig
from nirtrain.data.cells import TIMES, Column
from nirtrain.data.kinds.base import Parsed
from nirtrain.data.kinds.date import Date
from nirtrain.data.kinds.infer import infer_number
from nirtrain.data.kinds.registry import BY_CONFIG_KEY
from nirtrain.data.parser import Parser
from nirtrain.data.read import names
from nirtrain.data.read.dates import looks_dated, may_end_in_years
from nirtrain.data.read.table import Table
from nirtrain.data.schema import Schema
from nirtrain.data.series.checks import check_forecast
from nirtrain.data.words import ALWAYS_MISSING, fold
from nirtrain.errors import InputError, Key, SettingError

ROLES = ("group", "time", "weight")
SCORING_ROLES = {
    "weight": "all rows get the same weight",
    "group": "the standard errors treat its rows as independent",
}
"""The roles that scores use, and what follows if the scored data lacks the column."""
KINDS = (*BY_CONFIG_KEY, "tags")
"""The keys that overrule a column's kind."""


@dataclass(frozen=True)
class Roles:
    """The positions of a table's columns, by role. A column of tensors is the first input."""

    inputs: list[int]
    targets: list[int]
    others: dict[str, int]
    """The position of the column for each of `ROLES` that the config sets."""
    listed: dict[int, str] = field(default_factory=dict)
    """The key of `data` that names a column, by the column's position."""
    series: list[int] = field(default_factory=list)
    """The positions of `data.series` in a training table."""


def training_roles(table: Table, config: DataConfig, schema: Schema | None) -> Roles:
    """Return the roles of a training table's columns. A `schema`, if given, decides the inputs."""
    for key in (*ROLES, "pictures"):
        if not table.has_cells and getattr(config, key) is not None:
            raise SettingError(
                ("data", key), "names a table's column, but the data is not a table; remove it"
            )
    targets = _targets(table, config, schema)
    others = {role: at for role in ROLES for at in _configured(table, config, role)}
    for role, at in others.items():
        if at in targets:
            raise SettingError(("data", role), "names the target; name another column")
    # Where several keys name a column, the later line wins.
    listed = {at: role for role, at in others.items() if role == "time"}
    listed |= {at: key for key in KINDS for at in _configured(table, config, key)}
    listed |= dict.fromkeys(_configured(table, config, "ignore"), "ignore")
    listed |= {at: role for role, at in others.items() if role != "time"}
    unread = {at for at in listed if listed[at] in ("ignore", "group", "weight")}
    series = series_columns(table, config)
    check_forecast(config, schema, targets, others, series)
    if config.horizon:
        unread -= {others["time"], *series}
    if config.horizon and table.tensor is not None:
        raise SettingError(("data", "horizon"), "cannot forecast from pictures; remove it")
    if schema:
        inputs = input_columns(table, schema)
    elif table.tensor is not None:
        beside = {
            *_configured(table, config, "beside"),
            *(at for at in listed if listed[at] == "text"),
        }
        inputs = [table.tensor, *sorted(beside - {table.tensor, *targets, *unread})]
    else:
        inputs = sorted(set(range(len(table.names))) - {*targets, *unread})
    if set(inputs) & set(targets):
        problem = "the model that this run starts from reads that column as an input"
        raise SettingError(
            ("data", "target"), problem if schema else "is the column of pictures; name the labels"
        )
    return Roles(inputs, targets, others, listed, series)


def series_columns(table: Table, config: DataConfig) -> list[int]:
    return list(dict.fromkeys(_configured(table, config, "series")))


def later_roles(table: Table, config: DataConfig, schema: Schema) -> Roles:
    """Return the roles of the columns in a table that a trained model is scored on."""
    found = _found(table, schema)
    targets = list(table.targets) or [found.get(name, -1) for name in schema.sources]
    if -1 in targets:
        raise InputError(
            f'{table.origin}: has no column "{list(schema.sources)[targets.index(-1)]}" to score '
            "against; for a file without the target, use `nirtrain predict`"
        )
    others = {}
    for role, consequence in SCORING_ROLES.items():
        stated = getattr(config, role)
        at = None if stated is None else names.find_column(schema.names, stated)
        if at is not None and schema.names[at] in found:
            others[role] = found[schema.names[at]]
        elif at is not None and table.has_cells:
            table.note(f'has no column "{schema.names[at]}", so {consequence}')
    return Roles(input_columns(table, schema), targets, others)


def input_columns(table: Table, schema: Schema) -> list[int]:
    """Return the position in the table of each of the schema's inputs."""
    positions = named_columns(table, schema, schema.source_names)
    return positions if table.tensor is None else [table.tensor, *positions]


def named_columns(table: Table, schema: Schema, wanted: list[str]) -> list[int]:
    """Return where a later table has some of the training data's columns."""
    found = _found(table, schema) if wanted else {}
    names.require(table, list(dict.fromkeys(wanted)), found)
    return [found[name] for name in wanted]


def _found(table: Table, schema: Schema) -> dict[str, int]:
    """Return the position of each training column that the table has, by its name in training."""
    inputs = [name for name in schema.names if name not in schema.sources]
    layouts = inputs, list(dict.fromkeys(schema.source_names))
    return names.line_up(table, schema.names, schema.named, *layouts) if table.has_cells else {}


def _configured(table: Table, config: DataConfig, key: str) -> list[int]:
    """Return the positions of the columns that a key of `data` names."""
    stated = getattr(config, key)
    if stated is None or not table.has_cells:
        return []
    places: dict[Key, Any] = {(key,): stated}
    if isinstance(stated, list):
        places = {(key, at): name for at, name in enumerate(stated)}
    elif isinstance(stated, dict):
        places = {(key, name): name for name in stated}
    return [names.configured_column(table.names, places[at], at, table.origin) for at in places]


def _targets(table: Table, config: DataConfig, schema: Schema | None) -> list[int]:
    if table.targets:
        return list(table.targets)
    if len(table.names) < 2:
        raise InputError(
            f"{table.origin}: reads as one column, but training needs inputs and a target; if it "
            "has more, set data.delimiter to the character between them"
        )
    if config.targets:
        named = [*_configured(table, config, "target"), *_configured(table, config, "tags")]
        return list(dict.fromkeys(named))
    if schema:
        found = _found(table, schema)
        if found.keys() >= schema.sources.keys():
            return [found[name] for name in schema.sources]
    problem = f"name the column to predict, one of {names.listed(table.names)}"
    raise SettingError(("data", "target"), problem)


def groups_in(column: Column) -> NDArray[np.int64]:
    """Return a number for each row's group. A row with no value is a group by itself."""
    cells = column.as_words()
    indices = dict.fromkeys(ALWAYS_MISSING, -1)
    per_word = [indices.setdefault(fold(word), len(indices)) for word in cells.words]
    groups = cells.per_cell(per_word, -1)
    return np.where(groups < 0, len(indices) + np.arange(len(groups)), groups)


def times_in(column: Column, parser: Parser) -> NDArray[np.float64]:
    """Return the numbers by which `data.time` puts the rows in order."""
    numeric = _configured(parser.table, parser.config, "numeric")
    is_numeric = column.name in [parser.table.names[at] for at in numeric]
    is_dated = column.holds in TIMES or looks_dated(column.sample)
    is_dated = is_dated or (not is_numeric and parser.holds_bare_dates(column))
    dates = Date.infer(column, parser) if is_dated else None
    if not (dates or parser.holds_numbers(column)):
        problem = "is not a date or a number, as data.time needs; write the dates like 2023-01-31"
        parser.refuse(column, ~column.blanks(), problem)
    values = (dates or infer_number(column, parser)).values
    problem = "is not a date or a number, as data.time needs; fill it in, or remove the row"
    parser.refuse(column, np.isnan(values), problem)
    if not dates and not is_numeric and may_end_in_years(values):
        raise parser.error(
            column,
            0,
            "may be a date with the year last, which as a number would sort in the wrong order; "
            "write the dates like 2023-01-31, or list the column under data.numeric",
        )
    return np.asarray(values)


def local_dates(column: Column, parser: Parser) -> Parsed[Date] | None:
    """Return the dates of a table of series, or None if the column holds no dates or years."""
    listed = [parser.table.names[at] for at in _configured(parser.table, parser.config, "dates")]
    return Date.infer_local(column, parser, is_listed=column.name in listed)


def weights_in(column: Column, parser: Parser) -> NDArray[np.float32]:
    """Return each row's weight. A missing one is NaN, which is allowed in a row with no target."""
    values = infer_number(column, parser).values
    if not np.any(values):
        raise parser.error(column, 0, "is zero, like every other weight; correct data.weight")
    return np.asarray(values, np.float32)
