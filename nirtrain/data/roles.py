"""The columns that say how a table's rows are split and weighed: `group`, `time` and `weight`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig
from nirtrain.data.cells import TIMES, Column, Frame
from nirtrain.data.columns.dates import looks_dated
from nirtrain.data.columns.kinds import Interpreter
from nirtrain.data.words import ALWAYS_GAPS, fold

ROLES = ("group", "time", "weight")


@dataclass(frozen=True)
class Roles:
    group: NDArray[np.int64] | None = None
    time: NDArray[np.float64] | None = None
    weight: NDArray[np.float32] | None = None


def read_roles(frame: Frame, columns: Mapping[str, int], config: DataConfig) -> Roles:
    """`columns` has the index in `frame` of each role that is filled."""
    reader = Interpreter(frame, config)
    found: dict[str, Any] = {}
    for role, index in columns.items():
        column = frame.columns[index]
        if role == "group":
            found[role] = _groups(reader.category(column))
            continue
        is_dated = role == "time" and (column.holds in TIMES or looks_dated(column.sample))
        values = ((is_dated and reader.dates(column)) or reader.numbers(column)).values
        if (bad := ~(values >= 0) if role == "weight" else np.isnan(values)).any():
            wanted = "a number from 0 up" if role == "weight" else "a date or a number"
            problem = f"is not {wanted}, as data.{role} needs; fill it in, or remove the row"
            raise frame.reject(column, int(bad.argmax()), problem)
        if role == "weight" and not values.any():
            raise frame.reject(column, 0, "is zero, like every other weight; correct data.weight")
        found[role] = values.astype(np.float32) if role == "weight" else values
    return Roles(**found)


def _groups(column: Column) -> NDArray[np.int64]:
    """A row with no value is a group of its own."""
    indices = dict.fromkeys(ALWAYS_GAPS, -1)
    groups = column.per_cell([indices.setdefault(fold(w), len(indices)) for w in column.words], -1)
    return np.where(groups < 0, len(indices) + np.arange(len(groups)), groups)
