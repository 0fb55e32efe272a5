"""An open table of any format, read a piece at a time."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.cells import Frame
from nirtrain.data.limits import check_memory
from nirtrain.data.words import fold
from nirtrain.errors import InputError

TOTALS = {"total", "totals", "grand total", "sum", "average", "mean", "summe", "gesamt", "totale"}
FOOTNOTE = re.compile(r"(?i)\s*(?:sources?:|notes?:|[*#©]|exported |generated )")


@dataclass(frozen=True)
class Table:
    origin: str
    names: list[str]
    named: bool
    """Whether the table has a header."""

    pieces: Callable[[], Iterator[Frame]]
    """A function that yields every row as stored, in pieces. It can be called more than once."""

    notes: list[str] = field(default_factory=list)
    """Notes on what was skipped. Reading the table adds to them."""

    typed_by_hand: bool = False
    """Whether it is text or a sheet, which may have blank rows, totals and footnotes."""

    delimiter: str = ""
    encoding: str = "utf-8"
    words: Collection[str] = ()
    """Words that are known to be data, in folded spelling."""
    has_cells: bool = True
    """Whether it is a real table, and not an array or a folder of pictures."""
    is_file: bool = True
    binds: bool = False
    """Whether keys such as `data.decimal` were given for this table, and not for another."""
    tensor: int | None = None
    """The index of the column of pictures or of arrays."""
    targets: Sequence[int] = ()
    """The indices of the labels, if they came apart from the inputs."""
    absent: Mapping[str, int] = field(default_factory=dict)
    """The index of the first row that lacks each key, if the rows came as dicts."""

    def frames(self, indices: Sequence[int], keep_blank: bool = False) -> Iterator[Frame]:
        """Yield the chosen columns, a piece at a time.

        With `keep_blank`, blank rows above the last filled one stay, so that results line up with
        the file.
        """
        pieces = self._tidied(keep_blank) if self.typed_by_hand else self.pieces()
        rows = 0
        for frame in filter(len, pieces):
            rows += len(frame)
            yield replace(frame, columns=[frame.columns[i] for i in indices])
        if not rows:
            raise InputError(f"{self.origin}: the table has column names but no rows")

    def frame(self, indices: Sequence[int]) -> Frame:
        parts = []
        cells = 0
        for part in self.frames(indices):
            cells += len(part) * len(indices)
            check_memory(self.origin, 24 * cells, "train on part of the rows")
            parts.append(part)
        return Frame.joined(parts)

    def loaded(self) -> "Table":
        """Return the table with all of its rows in memory, so that the file is read only once."""
        frame = self.frame(range(len(self.names)))
        return replace(self, pieces=[frame].__iter__, typed_by_hand=False)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def said(self) -> list[str]:
        """Return the notes as they are shown, each with the name of its table's file."""
        prefix = f"{PurePath(self.origin).name}: " if self.has_cells else ""
        return [prefix + note for note in self.notes]

    def _tidied(self, keep_blank: bool) -> Iterator[Frame]:
        """Yield the pieces without blank rows, and without totals or footnotes at the end.

        A piece is held back until a later one shows that the table does not end with it.
        """
        last: Frame | None = None
        for frame in self.pieces():
            filled = _filled_rows(frame)
            if not keep_blank and len(filled) < len(frame):
                frame = frame.take(filled)
            if last is not None and len(filled) > 10:
                yield last
                last = None
            last = frame if last is None else Frame.joined([last, frame])
        if last is not None:
            yield self._without_ending(last)

    def _without_ending(self, frame: Frame) -> Frame:
        filled = _filled_rows(frame)
        first = frame.columns[0]
        while len(filled) > 2 and len(frame.columns) > 1:
            row = int(filled[-1])
            word = first.cell(row).strip()
            key = fold(word).rstrip(":")
            is_footnote = FOOTNOTE.match(word) and not any(c.cell(row) for c in frame.columns[1:])
            earlier = (piece.columns[0].texts().count(first.cell(row)) for piece in self.pieces())
            is_total = key in TOTALS and sum(earlier) == 1
            is_total = is_total and not any(c.cell(row).isalpha() for c in frame.columns[1:])
            if key in self.words or not (is_footnote or is_total):
                break
            self.note(f'left out the last row, "{word[:40]}"')
            filled = filled[:-1]
        stop = int(filled[-1]) + 1 if len(filled) else 0
        return frame if stop == len(frame) else frame.take(slice(stop))


def _filled_rows(frame: Frame) -> NDArray[np.int64]:
    blank = np.ones(len(frame), bool)
    for column in frame.columns:
        blank &= column.blanks()
        if not blank.any():
            break
    return np.flatnonzero(~blank)
