"""A table that is held in Python, written out so that it is read exactly as a file is."""

import csv
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from nirtrain.config.data import DataConfig
from nirtrain.errors import InputError

NAME = "inputs"
PYTHON_GAPS = ("None", "nan", "NaT", "<NA>")


@contextmanager
def as_file(data: Any, config: DataConfig) -> Iterator[tuple[Path, DataConfig]]:
    """The file, and the keys that read it. Messages call it `inputs`."""
    names, rows = _names_and_rows(data)
    if not rows or not len(rows[0]):
        raise InputError(f"{NAME}: holds no rows")
    with tempfile.TemporaryDirectory(prefix="nirtrain-") as scratch:
        path = Path(scratch, NAME)
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerows([] if names is None else [names])
            writer.writerows(map(_cell, row) for row in rows)
        keys = {"delimiter": ",", "decimal": ".", "encoding": "utf-8", "header": names is not None}
        try:
            yield path, config.model_copy(update=keys)
        except InputError as error:
            raise InputError(str(error).replace(str(path), NAME)) from None


def _names_and_rows(data: Any) -> tuple[list[Any] | None, list[Sequence[Any]]]:
    if hasattr(data, "to_dict") and getattr(data, "ndim", None) == 1:  # one row of a data frame
        data = data.to_dict()
    if isinstance(data, Mapping):
        columns = [np.atleast_1d(np.asarray(column, object)) for column in data.values()]
        if len(set(map(len, columns))) > 1:
            raise InputError(f"{NAME}: the columns differ in length; give None for a gap")
        return list(data), list(zip(*columns, strict=True))
    if isinstance(data, Sequence) and data and all(isinstance(row, Mapping) for row in data):
        names = list(dict.fromkeys(name for row in data for name in row))
        return names, [[row.get(name) for name in names] for row in data]
    if fields := getattr(getattr(data, "dtype", None), "names", None):
        return list(fields), np.atleast_1d(data).tolist()
    cells = np.atleast_2d(np.asarray(data, object))
    if cells.ndim != 2 or any(isinstance(cell, list | tuple | np.ndarray) for cell in cells.flat):
        raise InputError(f"{NAME}: the model takes a table; give rows that are all of one length")
    return list(data.columns) if hasattr(data, "columns") else None, cells.tolist()


def _cell(value: Any) -> str:
    """A gap is spelt out, since a last row of blanks would not count."""
    text = str(value)
    is_gap = not text.strip() or (text in PYTHON_GAPS and not isinstance(value, str))
    return "?" if is_gap else text
