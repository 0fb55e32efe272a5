"""Python's values as a column, keeping their types."""

import datetime
import json
import numbers
from collections import Counter
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.cells import EXACT_INTEGERS, Column, Holds, ZonedColumn, repeated, value_name


class ListColumn(Column):
    """A column of lists. A cell's word is the JSON list of its items, made only on demand."""

    def __init__(self, name: str, count: int, cells: Callable[[], Sequence[Any]]) -> None:
        self.name = name
        self.holds = "lists"
        self._cells = cells
        self.values = repeated(np.nan, count)

    @cached_property
    def _spelling(self) -> tuple[NDArray[np.int32], list[str]]:  # type: ignore[override]
        words: dict[str, int] = {}
        codes = [words.setdefault(_word(cell), len(words)) for cell in self._cells()]
        return np.array(codes, np.int32), list(words)


def of_objects(name: str, cells: Sequence[Any]) -> Column:
    """Return the column of some Python values. Plain numbers and strings take a fast path."""
    types = set(map(type, cells))
    if types <= {float, int, NoneType}:
        with suppress(OverflowError):
            values = np.array(cells, float)
            if np.fmax.reduce(np.abs(values), initial=np.nan) < EXACT_INTEGERS:
                has_floats = float in types and any(type(c) is float and c == c for c in cells)
                return Column.of_values(name, values, "floats" if has_floats else "integers")
    if str in types and types <= {str, float, NoneType}:
        index = {cell: at for at, cell in enumerate(dict.fromkeys(cells))}
        rows = np.fromiter(map(index.__getitem__, cells), np.int64, len(cells))
        return _cell_by_cell(name, list(index)).take(rows)
    if any(hasattr(kind, "__iter__") for kind in types - {str}) and any(map(is_list, cells)):
        return ListColumn(name, len(cells), lambda: cells)
    return _cell_by_cell(name, cells)


def is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | Set | dict) or bool(getattr(cell, "shape", ()))


def _cell_by_cell(name: str, cells: Sequence[Any]) -> Column:
    """Return a column of the cells' commonest type. A value of another type becomes text."""
    typed = list(map(_typed, cells))
    kinds = Counter(kind for kind, _ in typed if kind)
    if "floats" in kinds:
        kinds["floats"] += kinds.pop("integers", 0)
    with_values = [kind for kind in kinds if kind not in ("strings", "booleans")]
    holds: Holds = max(with_values or kinds, key=kinds.__getitem__, default="strings")
    alike = (holds, "integers") if holds == "floats" else (holds,)
    words: dict[str, int] = {}
    values = [np.nan] * len(typed)
    codes = [-1] * len(typed)
    for row, (kind, cell) in enumerate(typed):
        if isinstance(cell, str) or kind not in alike:
            word = cell if isinstance(cell, str) else value_name(cell, kind or holds)
            codes[row] = words.setdefault(word, len(words))
        else:
            values[row] = cell
    column = Column(name, np.array(values, float), np.array(codes, np.int32), list(words), holds)
    if holds != "instants":
        return column
    return ZonedColumn(column, np.array([getattr(cell, "tzinfo", None) for cell in cells], object))


def _typed(cell: Any) -> tuple[Holds | None, float | str]:
    """Return a cell's type and its number or word. A missing value has no type."""
    if isinstance(cell, str):
        return "strings" if cell else None, cell
    if isinstance(cell, float):
        return ("floats", cell) if cell == cell else (None, "")
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return None, ""
    if isinstance(cell, bool | np.bool_):
        return "booleans", str(cell)
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return _typed(cell.astype(f"{cell.dtype.kind}8[us]").item())
    if isinstance(cell, numbers.Integral):
        return "integers", float(cell) if abs(int(cell)) < EXACT_INTEGERS else str(cell)
    if isinstance(cell, numbers.Real | Decimal):
        return _typed(float(cell))
    if isinstance(cell, datetime.datetime):
        zone = cell.tzinfo or datetime.UTC
        return "instants" if cell.tzinfo else "dates", cell.replace(tzinfo=zone).timestamp()
    if isinstance(cell, datetime.date):
        return _typed(datetime.datetime.combine(cell, datetime.time()))
    if isinstance(cell, datetime.time):
        return "durations", cell.hour * 3600.0 + cell.minute * 60 + cell.second
    if isinstance(cell, datetime.timedelta):
        return "durations", cell.total_seconds()
    if hasattr(cell, "to_timestamp"):  # a period
        return _typed(cell.to_timestamp())
    if hasattr(cell, "__array__") and not isinstance(cell, np.generic):  # a tensor of one value
        return _typed(np.asanyarray(cell).tolist())
    return "strings", cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def _word(cell: Any) -> str:
    if is_list(cell) and not isinstance(cell, dict):
        items = list(map(_word, cell))
        return json.dumps(sorted(items) if isinstance(cell, Set) else items, ensure_ascii=False)
    kind, value = _typed(cell)
    return value if isinstance(value, str) else value_name(value, kind or "floats")
