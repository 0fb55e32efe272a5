"""Turning the values of a table's columns into the model's features, with each kind's encoder."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.kinds.protocol import ColumnKind, KindEncoder
from nirtrain.data.limits import check_memory
from nirtrain.data.statistics import BLOCK_VALUES
from nirtrain.data.threads import each
from nirtrain.data.unfamiliar import Unfamiliar

FEWEST_IN_BLOCK = 256


class Part(NamedTuple):
    """All the columns of one kind."""

    encoder: KindEncoder[Any]
    positions: list[int]
    """The positions of those columns among the table's."""


class Encoder:
    """An encoder that puts the features of all kinds side by side, in the order of the columns."""

    def __init__(self, columns: Sequence[ColumnKind]) -> None:
        by_kind: dict[type[ColumnKind], list[int]] = {}
        for at, column in enumerate(columns):
            by_kind.setdefault(type(column), []).append(at)

        starts = np.cumsum([0, *(column.width for column in columns)]).tolist()
        self.width: int = starts[-1]
        self.parts: list[Part] = []
        places = []
        for kind, positions in by_kind.items():
            encoder = kind.encoder([columns[at] for at in positions])
            self.parts.append(Part(encoder, positions))
            places += [starts[positions[at]] + place for at, place in encoder.layout()]
        self._order = np.argsort(places)

    def encode(
        self, columns: Sequence[NDArray[Any]], where: str, found: Unfamiliar | None = None
    ) -> NDArray[np.float32]:
        """Return a table's features, as (rows, 1, 1, width)."""
        rows = len(columns[0])
        check_memory(where, 4 * rows * self.width, "list some columns under data.ignore")
        features = np.empty((rows, self.width), np.float32)
        # A block at a time, so that turning columns into rows happens in cache.
        step = max(FEWEST_IN_BLOCK, BLOCK_VALUES // self.width)

        def fill(start: int) -> Unfamiliar | None:
            block = slice(start, start + step)
            counted = found.for_block(len(features[block])) if found else None
            stacks = [
                encoder.stack([columns[at][block] for at in positions])
                for encoder, positions in self.parts
            ]
            features[block] = self.features(stacks, counted).T
            return counted

        for counted in each(fill, range(0, rows, step), rows):
            if found and counted:
                found.add(counted)
        return features.reshape(rows, 1, 1, self.width)

    def features(self, stacks: Sequence[Any], found: Unfamiliar | None = None) -> Any:
        """Return (width, samples), given each part's stacked values: arrays or ONNX symbols."""
        blocks = []
        for part, stacked in zip(self.parts, stacks, strict=True):
            blocks += part.encoder.features(stacked, found)
        return np.concatenate(blocks, dtype=np.float32).take(self._order, 0)
