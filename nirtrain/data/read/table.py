"""An open table of any format, read a piece at a time."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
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
    """False when there is no header."""

    pieces: Callable[[], Iterator[Frame]]
    """Every row, as the format holds it. It can be read more than once."""

    notes: list[str] = field(default_factory=list)
    """What was skipped; reading adds to them."""

    typed_by_hand: bool = False
    """Text or a sheet, which may have rows that are blank, or totals and footnotes at the end."""

    delimiter: str = ""
    encoding: str = "utf-8"
    target: int | None = None
    """The column of labels that came beside the table."""

    def frames(
        self, indices: Sequence[int], keep_blank: bool = False, values: Collection[str] = ()
    ) -> Iterator[Frame]:
        """The chosen columns, a piece at a time.

        With `keep_blank`, blank rows above the last filled one stay, so that results line up with
        the file. A last row that starts with one of `values` is no row of totals.
        """

        @cache
        def all_words(position: int) -> list[str]:
            columns = (piece.columns[indices[position]] for piece in self.pieces())
            return list(dict.fromkeys(word for column in columns for word in column.words))

        pieces = self._tidied(keep_blank, values) if self.typed_by_hand else self.pieces()
        rows = 0
        for frame in filter(len, pieces):
            rows += len(frame)
            yield replace(frame, columns=[frame.columns[i] for i in indices], all_words=all_words)
        if not rows:
            raise InputError(f"{self.origin}: the table has column names but no rows")

    def frame(self, indices: Sequence[int], values: Collection[str] = ()) -> Frame:
        parts, cells = [], 0
        for part in self.frames(indices, values=values):
            cells += len(part) * len(indices)
            check_memory(self.origin, 24 * cells, "train on part of the rows")
            parts.append(part)
        return replace(Frame.joined(parts), all_words=None)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def said(self) -> list[str]:
        return [f"{PurePath(self.origin).name}: {note}" for note in self.notes]

    def _tidied(self, keep_blank: bool, values: Collection[str]) -> Iterator[Frame]:
        """A piece is held back until a later one shows that the table does not end with it."""
        held: Frame | None = None
        for frame in self.pieces():
            filled = _filled_rows(frame)
            if not keep_blank and len(filled) < len(frame):
                frame = frame.take(filled)
            if held is not None and len(filled) > 10:
                yield held
                held = None
            held = frame if held is None else Frame.joined([held, frame])
        if held is not None:
            yield self._without_ending(held, values)

    def _without_ending(self, frame: Frame, values: Collection[str]) -> Frame:
        filled, first = _filled_rows(frame), frame.columns[0]
        while len(filled) > 2 and len(frame.columns) > 1:
            row = int(filled[-1])
            word = first.cell(row).strip()
            key = fold(word).rstrip(":")
            is_footnote = FOOTNOTE.match(word) and not any(c.cell(row) for c in frame.columns[1:])
            is_total = key in TOTALS and first.counts()[first.codes[row]] == 1
            if key in values or not (is_footnote or is_total):
                break
            self.note(f'left out the last row, "{word[:40]}"')
            filled = filled[:-1]
        stop = int(filled[-1]) + 1 if len(filled) else 0
        return frame if stop == len(frame) else frame.take(slice(stop))


def _filled_rows(frame: Frame) -> NDArray[np.int64]:
    blank = np.ones(len(frame), bool)
    for column in frame.columns:
        if not (blank := blank & column.blanks()).any():
            break
    return np.flatnonzero(~blank)
