"""Rows, NumPy's arrays and data frames as columns, keeping their types."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.cells import EXACT_INTEGERS, Column, Frame
from nirtrain.data.read.layout import column_names
from nirtrain.data.read.table import Table
from nirtrain.data.read.values import is_list, of_objects
from nirtrain.errors import InputError

TO_ARROW = "to_pylist", "to_arrow", "__arrow_array__", "tz"
NOT_FOR_ARROW = re.compile(r"Null|interval|(?!Enum).*(Object|Int128)")
"""Types of Polars and pandas that Arrow lacks, or keeps only as their inner parts."""


def memory_table(data: Any, where: str) -> Table:
    """Open a data frame, a dict of columns, a structured array, or rows as dicts or lists."""
    given, parts = _names_and_parts(data, where)
    names = column_names([""] * len(parts) if given is None else list(map(str, given)))
    columns = list(map(column_of, names, parts))
    if len(set(map(len, columns))) > 1:
        raise InputError(f"{where}: the columns differ in length; give None for a missing value")
    if not columns or not len(columns[0]):
        raise InputError(f"{where}: holds no rows")
    frame = Frame(where, columns, lambda row: f"{where}, index {row}")
    table = Table(where, names, named=given is not None, pieces=[frame].__iter__, is_file=False)
    if not are_records(data) or min(map(len, data)) == len(names):
        return table
    lacking = ([key not in row for row in data] for key in given or ())
    pairs = zip(names, lacking, strict=True)
    return replace(table, absent={name: rows.index(True) for name, rows in pairs if any(rows)})


def are_records(data: Any) -> bool:
    return isinstance(data, Sequence) and bool(data) and all(isinstance(r, Mapping) for r in data)


def has_named_columns(data: Any) -> bool:
    return isinstance(data, dict) or hasattr(type(data), "columns") or hasattr(type(data), "schema")


def labelled_table(data: Any, labels: Any) -> Table:
    """Open rows in memory. If `labels` are given, they become the last columns."""
    table = memory_table(data, "inputs")
    if labels is None:
        return table
    if not has_named_columns(labels):
        is_table = getattr(labels, "shape", ())[1:] == (1,)
        labels = {getattr(labels, "name", None) or "label": labels[:, 0] if is_table else labels}
    given, parts = _names_and_parts(labels, "labels")
    frame = next(table.pieces())
    names = column_names([*table.names, *map(str, given or ())])
    for column in map(column_of, names[len(table.names) :], parts):
        check_count(len(frame), len(column), "inputs", "labels")
        frame.columns.append(column)
    return replace(table, names=names, targets=range(len(table.names), len(names)))


def check_count(samples: int, labels: int, inputs_name: str, labels_name: str) -> None:
    if samples != labels:
        raise InputError(
            f"{inputs_name} holds {samples:,} samples, but {labels_name} holds {labels:,} labels; "
            "check that the two belong together"
        )


def _names_and_parts(data: Any, where: str) -> tuple[list[Any] | None, list[Any]]:
    if hasattr(type(data), "collect"):  # Polars' LazyFrame
        data = data.collect()
    if hasattr(data, "to_dict") and getattr(data, "ndim", None) == 1:  # one row of a data frame
        data = data.to_dict()
    if isinstance(data, Mapping) or hasattr(data, "iloc"):
        pairs = list(data.items())
        return [name for name, _ in pairs], [part for _, part in pairs]
    if hasattr(data, "get_columns"):  # Polars, some of whose types Arrow lacks
        return data.columns, data.get_columns()
    if hasattr(data, "__arrow_c_stream__"):
        import pyarrow as pa

        table = pa.table(data)
        return table.column_names, table.columns
    if are_records(data):
        names = list(dict.fromkeys(chain.from_iterable(data)))
        return names, [[row.get(name) for row in data] for name in names]
    if fields := getattr(getattr(data, "dtype", None), "names", None):
        return list(fields), [np.atleast_1d(data)[name] for name in fields]
    cells = np.atleast_2d(data if isinstance(data, np.ndarray) else np.asarray(data, object))
    if cells.ndim != 2 or (cells.dtype == object and cells.size and all(map(is_list, cells.flat))):
        raise InputError(f"{where}: the model takes a table; give rows that are all of one length")
    return None, list(cells.T)


def column_of(name: str, part: Any) -> Column:
    """Return the column of an array of any library, of a list, or of one value."""
    dtype = getattr(part, "dtype", None)
    if isinstance(dtype, np.dtype):
        return _of_array(name, np.atleast_1d(part))
    if hasattr(dtype, "na_value"):  # one of pandas' own types
        part = getattr(part, "array", part)
        if hasattr(part, "categories"):
            return Column.of_categories(column_of(name, part.categories), part.codes)
        if hasattr(part, "to_timestamp"):
            return column_of(name, part.to_timestamp())
    if not hasattr(part, "__array__"):
        return of_objects(name, part if isinstance(part, list | tuple | range) else [part])
    if NOT_FOR_ARROW.match(str(dtype)):
        return of_objects(name, list(part))
    if any(hasattr(part, way) for way in TO_ARROW):
        from nirtrain.data.read.arrow import typed_column

        return typed_column(name, part)
    return column_of(name, np.asarray(part))


def _of_array(name: str, array: NDArray[Any]) -> Column:
    kind = array.dtype.kind if array.ndim == 1 else "O"
    if kind in "Mm":
        if np.datetime_data(array.dtype)[0] in ("Y", "M"):
            array = array.astype(f"{kind}8[s]")  # as a span, a month has the average length
        since = array - np.datetime64(0, "s") if kind == "M" else array
        seconds = np.ma.filled(since / np.timedelta64(1, "s"), np.nan)
        return Column.of_values(name, seconds, "dates" if kind == "M" else "durations")
    if kind in "fiu":
        is_short = kind == "f" and array.itemsize <= 8
        values = np.ma.filled(array if is_short else array.astype(float), np.nan)
        if kind == "f" or not (np.abs(values) >= EXACT_INTEGERS).any():
            return Column.of_values(name, values, "floats" if kind == "f" else "integers")
    return of_objects(name, array.tolist())
