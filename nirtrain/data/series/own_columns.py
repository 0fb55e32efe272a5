"""The columns that never change within a series. Later tables may omit them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig
from nirtrain.data.cells import Column, Frame
from nirtrain.data.kinds.base import Parsed
from nirtrain.data.kinds.history import History
from nirtrain.data.parser import Parser
from nirtrain.data.read.names import find_column
from nirtrain.data.read.table import Table


def own_cells(
    history: History,
    series: NDArray[np.int32],
    inputs: Sequence[Parsed[Any]],
    columns: Sequence[Column],
) -> dict[str, list[str]]:
    """Return each series' cell in the columns that never change within a series, by their names."""
    examples = np.zeros(len(history.series.array), np.int64)
    examples[series] = np.arange(len(series))
    found = {}
    for parsed, column in zip(inputs, columns, strict=False):
        if not (history.keys and parsed.kind) or parsed.kind.name in history.source_names:
            continue
        values = parsed.values
        if np.array_equal(values, values[examples][series], equal_nan=values.dtype.kind == "f"):
            found[parsed.kind.name] = column.take(examples).texts()
    return found


def with_own_columns(table: Table, history: History | None, config: DataConfig) -> Table:
    """Return a later table, with any of the series' own columns that it lacks."""
    if history is None or not table.named:
        return table
    absent = [name for name in history.own if find_column(table.names, name) is None]
    found = (find_column(table.names, key.name) for key in history.keys)
    positions = [at for at in found if at is not None]
    if not absent or len(positions) < len(history.keys):
        return table

    def pieces() -> Iterator[Frame]:
        for frame in filter(len, table.pieces()):
            keys = [frame.columns[at] for at in positions]
            series = history.series_of(keys, Parser(table, frame, config))
            added = [_of_series(name, history.own[name], series) for name in absent]
            yield replace(frame, columns=[*frame.columns, *added])

    return replace(table, names=[*table.names, *absent], pieces=pieces)


def _of_series(name: str, cells: list[str], series: NDArray[np.int32]) -> Column:
    """Return the cell of each row's series. It is blank for one that training lacked."""
    words = list(dict.fromkeys(["", *cells]))
    code_of = {word: code for code, word in enumerate(words)}
    codes = np.array([*(code_of[cell] for cell in cells), 0], np.int32)
    return Column.of_words(name, codes[np.minimum(series, len(cells))], words)
