"""The fast path for one row as a dict. Only the cells that need parsing become columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig
from nirtrain.data.kinds.protocol import ColumnKind
from nirtrain.data.parser import Parser
from nirtrain.data.read.objects import memory_table
from nirtrain.data.schema import Schema
from nirtrain.data.unfamiliar import Unfamiliar

Unread = tuple[ColumnKind, list[Any], int]
"""A column whose cell needs parsing, and the list and the position that its value goes to."""


class RowReader:
    def __init__(self, schema: Schema, config: DataConfig) -> None:
        self._config = config
        self._encoder = schema.encoder
        self._kinds = [part.encoder for part in schema.encoder.parts]
        self._names = {column.name for column in schema.columns}

    def features(self, row: dict[Any, Any], found: Unfamiliar) -> NDArray[np.float32] | None:
        """Return the row's features, or None unless it has one value under each exact name."""
        if not row.keys() >= self._names:
            return None
        read = []
        unread: list[Unread] = []
        for kind in self._kinds:
            values, positions = kind.read_row(row, self._config)
            read.append((kind, values))
            for at in positions:
                unread.append((kind.columns[at], values, at))
        if unread and not self._parse(row, unread):
            return None
        found.rows += 1
        stacks = [kind.stack(values) for kind, values in read]
        features: NDArray[np.float32] = self._encoder.features(stacks, found)
        return features.reshape(1, 1, 1, -1)

    def _parse(self, row: dict[Any, Any], unread: list[Unread]) -> bool:
        """Put those cells' values in their places. Return False if a cell holds several values."""
        cells = {column.name: row[column.name] for column, _, _ in unread}
        if any(hasattr(cell, "__len__") and not isinstance(cell, str) for cell in cells.values()):
            return False
        table = memory_table(cells, "inputs")
        frame = next(table.pieces())
        parser = Parser(table, frame, self._config)
        for (column, values, at), cell in zip(unread, frame.columns, strict=True):
            values[at] = column.parse(cell, parser)[0]
        return True
