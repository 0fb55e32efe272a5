"""Data to predict on, parsed and encoded as in training, a bounded piece at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig, Source
from nirtrain.data.cells import Column, Frame
from nirtrain.data.inputs import parse_inputs, rows_left_out
from nirtrain.data.parser import Notation, Parser
from nirtrain.data.read.names import option_column
from nirtrain.data.read.sources import open_parts
from nirtrain.data.read.table import Table
from nirtrain.data.roles import input_columns
from nirtrain.data.schema import Schema
from nirtrain.data.series.own_columns import with_own_columns
from nirtrain.data.threads import ahead
from nirtrain.data.unfamiliar import Strays, Unfamiliar
from nirtrain.errors import InputError
from nirtrain.printable import file_text
from nirtrain.progress import Progress

MOST_ROWS = 2**16
MOST_VALUES = 2**23


@dataclass(frozen=True)
class Piece:
    inputs: NDArray[Any]
    beside: NDArray[np.float32] | None
    columns: list[Column]
    """The columns to print beside the predictions: file names, or the cells that were kept."""
    strays: Strays = field(default_factory=list)


@dataclass(frozen=True)
class Unlabelled:
    schema: Schema
    config: DataConfig
    progress: Progress
    keep: Sequence[str] = ()
    binds: bool = False
    """Whether keys such as `data.header` were given for this source, and not for another."""
    unfamiliar: Unfamiliar = field(default_factory=Unfamiliar)
    """Counts of what training never saw. They are complete once every piece has been read."""

    def pieces(self, source: Source) -> Iterator[Piece]:
        for table in open_parts(source, None, self.config, self.schema, self.binds):
            yield from self._pieces(with_own_columns(table, self.schema.history, self.config))
            for note in table.said():
                self.progress.say(note)

    def _pieces(self, table: Table) -> Iterator[Piece]:
        schema = self.schema
        inputs = input_columns(table, schema)
        if self.keep and not table.has_cells:
            raise InputError(f"--keep copies a table's column, but {table.origin} is not a table")
        kept = [option_column(table, key, "--keep") for key in self.keep]
        frames = table.frames([*inputs, *kept], keep_blank=True)
        head = next(frames)
        notation = None
        if table.is_file:
            first_inputs = replace(head, columns=head.columns[: len(inputs)])
            notation = Notation(
                first_inputs, lambda: islice(table.frames(inputs, keep_blank=True), 1, None)
            )

        def parse(frame: Frame) -> tuple[list[NDArray[Any]], list[Column]]:
            values = parse_inputs(schema, Parser(table, frame, self.config, notation))
            return values, frame.columns[len(inputs) :]

        if table.tensor is None:
            parsed = ahead(parse, self._cut(chain([head], frames)), len(inputs))
        else:
            parsed = map(parse, self._tensors(Frame.joined([head, *frames]), has_kept=bool(kept)))
        for values, given in parsed:
            encoded, beside = schema.encode(values, table.origin, self.unfamiliar)
            yield Piece(encoded, beside, given, self.unfamiliar.take_strays(len(encoded)))

    def _cut(self, frames: Any) -> Iterator[Frame]:
        widest = max(math.prod(self.schema.shape), sum(head.outputs for head in self.schema.heads))
        step = max(1, min(MOST_ROWS, MOST_VALUES // widest))
        for frame in frames:
            for start in range(0, len(frame), step):
                yield frame.take(slice(start, start + step)) if len(frame) > step else frame

    def _tensors(self, frame: Frame, *, has_kept: bool) -> Iterator[Frame]:
        """Yield pieces with their pictures decoded. Unless columns are kept, add the file names."""
        with self.progress.task("predicting", len(frame)) as advance:
            for piece in self._cut([frame]):
                if piece.columns[0].holds == "pictures":
                    from nirtrain.data.kinds.picture import decoded

                    given = [] if has_kept else [_printable(piece.columns[0])]
                    piece = replace(piece, columns=[*piece.columns, *given])
                    piece, is_readable = decoded(
                        piece, self.config, self.schema.tensor, advance, cached=False
                    )
                    for note in rows_left_out(piece, is_readable, "with an unreadable picture"):
                        self.progress.say(note)
                else:
                    advance(len(piece))
                yield piece


def _printable(files: Column) -> Column:
    """Return file names as printable text, in a column that has only this piece's words.

    The writer of a piece goes through all of a column's words.
    """
    names = list(map(file_text, files.texts()))
    return Column.of_words(files.name, np.arange(len(names), dtype=np.int32), names)
