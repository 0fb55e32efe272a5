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
from nirtrain.data.examples import parse_inputs, rows_left_out
from nirtrain.data.parser import Notation, Parser
from nirtrain.data.read.names import option_column
from nirtrain.data.read.sources import open_parts
from nirtrain.data.read.table import Table
from nirtrain.data.roles import input_columns
from nirtrain.data.schema import Schema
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
    """What to print beside each prediction: file names, or cells to keep."""
    strays: Strays = field(default_factory=list)


@dataclass(frozen=True)
class Unlabelled:
    schema: Schema
    config: DataConfig
    progress: Progress
    keep: Sequence[str] = ()
    binds: bool = False
    """Whether the config's reading keys were given for this very source."""
    unfamiliar: Unfamiliar = field(default_factory=Unfamiliar)
    """Complete once every piece has been read."""

    def pieces(self, source: Source) -> Iterator[Piece]:
        for table in open_parts(source, None, self.config, self.schema, self.binds):
            yield from self._pieces(table)
            for note in table.said():
                self.progress.say(note)

    def _pieces(self, table: Table) -> Iterator[Piece]:
        schema, inputs = self.schema, input_columns(table, self.schema)
        if self.keep and not table.has_cells:
            raise InputError(f"--keep copies a table's column, but {table.origin} is not a table")
        kept = [option_column(table, key, "--keep") for key in self.keep]
        frames = table.frames([*inputs, *kept], keep_blank=True)
        head = next(frames)
        notation = None
        if table.is_file:
            own = replace(head, columns=head.columns[: len(inputs)])
            notation = Notation(own, lambda: islice(table.frames(inputs, keep_blank=True), 1, None))

        def parse(frame: Frame) -> tuple[list[NDArray[Any]], list[Column]]:
            values = parse_inputs(schema, Parser(table, frame, self.config, notation))
            return values, frame.columns[len(inputs) :]

        if table.tensor is None:
            parsed = ahead(parse, self._cut(chain([head], frames)), len(inputs))
        else:
            parsed = map(parse, self._tensors(Frame.joined([head, *frames]), bool(kept)))
        for values, given in parsed:
            encoded, beside = schema.encode(values, table.origin, self.unfamiliar)
            yield Piece(encoded, beside, given, self.unfamiliar.take_strays(len(encoded)))

    def _cut(self, frames: Any) -> Iterator[Frame]:
        widest = max(math.prod(self.schema.shape), sum(head.outputs for head in self.schema.heads))
        step = max(1, min(MOST_ROWS, MOST_VALUES // widest))
        for frame in frames:
            starts = range(0, len(frame), step)
            yield from (frame.take(slice(at, at + step)) if starts[1:] else frame for at in starts)

    def _tensors(self, frame: Frame, has_kept: bool) -> Iterator[Frame]:
        """Pictures are decoded, and unless other columns are kept, their names are."""
        with self.progress.task("predicting", len(frame)) as advance:
            for piece in self._cut([frame]):
                if piece.columns[0].holds == "pictures":
                    from nirtrain.data.kinds.picture import decoded

                    given = [] if has_kept else [_printable(piece.columns[0])]
                    piece = replace(piece, columns=[*piece.columns, *given])
                    piece, is_sound = decoded(
                        piece, self.config, self.schema.tensor, advance, False
                    )
                    for note in rows_left_out(piece, is_sound, "with an unreadable picture"):
                        self.progress.say(note)
                else:
                    advance(len(piece))
                yield piece


def _printable(files: Column) -> Column:
    """With only its own words, since whoever writes a piece goes through all of them."""
    names = list(map(file_text, files.texts()))
    return Column.of_words(files.name, np.arange(len(names), dtype=np.int32), names)
