"""One row as a dict, as a service gets it. Only the cells that need interpreting become columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig
from nirtrain.data.parser import Parser
from nirtrain.data.read.objects import memory_table
from nirtrain.data.schema import Schema
from nirtrain.data.unfamiliar import Unfamiliar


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
        values = [kind.read_row(row, self._config) for kind in self._kinds]
        for of_kind in values:
            if None in of_kind and not self._parse_the_rest(row, values):
                return None
        stacks = [kind.stack(of_kind) for kind, of_kind in zip(self._kinds, values, strict=True)]
        found.rows += 1
        features: NDArray[np.float32] = self._encoder.features(stacks, found)
        return features.reshape(1, 1, 1, -1)

    def _parse_the_rest(self, row: dict[Any, Any], values: list[list[Any]]) -> bool:
        """Fill in each None in `values`. Return False if such a cell holds several values."""
        unread = [
            (kind.columns[at], of_kind, at)
            for kind, of_kind in zip(self._kinds, values, strict=True)
            for at, value in enumerate(of_kind)
            if value is None
        ]
        cells = {column.name: row[column.name] for column, _, _ in unread}
        if any(hasattr(cell, "__len__") and not isinstance(cell, str) for cell in cells.values()):
            return False
        table = memory_table(cells, "inputs")
        frame = next(table.pieces())
        parser = Parser(table, frame, self._config)
        for (column, of_kind, at), cell in zip(unread, frame.columns, strict=True):
            of_kind[at] = column.parse(cell, parser)[0]
        return True
