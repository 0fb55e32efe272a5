"""Finding the header and the first row of a table, below any notes, in a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from nirtrain.data.cells import Holds
from nirtrain.data.limits import MOST_COLUMNS
from nirtrain.data.read.body import PLAIN_NUMBER, Body, is_value
from nirtrain.data.words import name_key
from nirtrain.errors import DoubtError, InputError

HEAD_ROWS = 300


class Record(NamedTuple):
    line: int
    last_line: int
    cells: list[str]
    is_closed: bool = True
    """False if a stray quote has made one cell of several lines."""

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def extent(self) -> int:
        """The number of cells, up to the last that is not blank."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1].strip()), 0)


@dataclass(frozen=True)
class Expectation:
    """The facts about a table that are known before it is read."""

    names: Sequence[str]
    header: bool | int | None
    forced: bool
    """Whether keys such as `data.header` were given for this file, and not for another."""

    usually_named: bool = True
    encoding: str | None = None
    words: Collection[str] = ()
    """The categories that training had, in folded spelling. A line with one is a row."""

    @cached_property
    def _keys(self) -> set[str]:
        return {name_key(name) for name in self.names if not is_value(name)}

    def found_in(self, cells: Sequence[str]) -> int:
        """Return how many of the names a line has, or 0 if that is too few for a header."""
        wanted = self._keys
        if not wanted or set(self.names) <= set(cells):
            return len(wanted)
        found = wanted.intersection(
            name_key(cell) for cell in cells if not PLAIN_NUMBER.fullmatch(cell)
        )
        is_enough = 2 * len(found) >= min(len(wanted), len(cells))
        return len(found) if is_enough else 0


@dataclass(frozen=True)
class Layout:
    names: list[str]
    header: list[str]
    """The header's cells as they are written. It is empty if the columns have no names."""

    skip: int
    """The number of lines above the first row."""

    holds: Sequence[Holds]
    notes: list[str] = field(default_factory=list)


def usual_length(rows: Sequence[Record]) -> int:
    """Return the commonest number of cells in the later rows. The first ones may be notes."""
    lengths = Counter(len(row.cells) for row in rows[len(rows) // 2 if len(rows) > 20 else 0 :])
    return max(lengths, key=lambda length: (lengths[length], length), default=1)


def find_layout(rows: list[Record], where: str, expected: Expectation) -> Layout:
    """Find the header and the first row of data, given the first rows that are not blank."""
    if not rows:
        raise InputError(f"{where}: the file has no data in its first {HEAD_ROWS} lines")
    usual = usual_length(rows)
    width = max(row.extent for row in rows if len(row.cells) == usual)
    body = Body([row.cells for row in rows if len(row.cells) >= width], width, expected.words)
    at = _header_index(rows, width, body, where, expected)
    if at is None:
        at = next((i for i, row in enumerate(rows) if not _is_aside(row, usual, body)), 0)
        header = []
        cells = [""] * width
        under = []
        skip = rows[at].line - 1
    else:
        header = rows[at].cells
        cells = _names_in(rows[at], width)
        below = rows[at + 1 :]
        if len(header) < width and not _start_with_row_names(below):
            cells = header
        cells = cells[: max(width, Record(0, 0, cells).extent)]
        under = _second_headers(below, body, expected)
        skip = rows[at + len(under)].last_line
    notes = _skipped(rows[:at], "above the table") + _skipped(under, "under the header")
    if header and not expected.usually_named:
        notes += _skipped([rows[at]], "as a header")
    return Layout(column_names(cells, where), header, skip, ["text"] * len(cells), notes)


def _second_headers(below: list[Record], body: Body, expected: Expectation) -> list[Record]:
    """Return up to three rows under the header that are no data. The last row is always data."""

    def is_no_data(row: Record) -> bool:
        return body.is_second_header(row.cells, is_described=expected.forced)

    return list(takewhile(is_no_data, below[:-1][:3]))


def _names_in(row: Record, width: int) -> list[str]:
    """Return a header's names. NumPy puts a # before them, and R omits the first column's name."""
    has_hash = row.cells[0] == "#" and len(row.cells) > width
    cells = row.cells[1:] if has_hash else row.cells
    return ["", *cells] if len(cells) == width - 1 else cells


def _header_index(
    rows: list[Record], width: int, body: Body, where: str, expected: Expectation
) -> int | None:
    stated = expected.header if expected.forced else None
    if stated is False:
        return None
    if stated is not None and stated is not True:
        at = next((i for i, row in enumerate(rows) if row.line == stated), None)
        if at is None:
            raise InputError(f"{where}: data.header names line {stated}, which holds no names")
        return at
    full = [
        i for i, row in enumerate(rows) if 2 * row.filled > width and len(row.cells) >= width - 1
    ]

    def is_remark(at: int) -> bool:
        return rows[at].cells[0].startswith("#") or len(rows[at].cells) != width

    # The first line with the expected names is the header, unless it is a comment just above one.
    # A later line must look like a header too, since a row may have a name such as y as a value.
    at = next((i for i in full if expected.found_in(rows[i].cells)), None)
    if at is not None:
        later = (i for i in full if at < i <= at + 5 and not is_remark(i) and is_remark(at))
        named = (i for i in later if expected.found_in(rows[i].cells))
        return next((i for i in named if body.is_header(rows[i].cells)), at)
    if set(rows[0].cells) >= set(expected.names) != set() or expected.found_in(rows[0].cells):
        return 0
    # Several lines may look like names: a note, groups of columns, the names, and their units.
    candidates: list[tuple[bool, bool, int, int]] = []
    data_rows = 0
    for at in full:
        cells = _names_in(rows[at], width)
        if body.is_header(cells):
            stands_apart = at + 1 < len(rows) and rows[at + 1].line > rows[at].last_line + 1
            candidates.append((is_remark(at), stands_apart, -len(set(cells) - {""}), at))
        else:
            data_rows += 1
            if data_rows > (1 if candidates else 5):
                break
    at = min(candidates)[-1] if candidates else (full or [0])[0]
    cells = rows[at].cells
    found = body.compare(cells)
    is_like_data = found["alike"] or found["missing"] or any(map(is_value, cells))
    # Where training had no header, one word above numbers is as likely to be a mistake.
    if stated or (candidates and (expected.usually_named or found["name"] > 1)):
        return at
    if expected.usually_named and expected.header and (found["name"] or not found["alike"]):
        return at
    if not candidates and (not expected.usually_named or expected.header is False):
        return None
    is_counted = width > 2 and cells[:width] == list(map(str, range(width)))
    if candidates or found["name"] or is_counted or (not is_like_data and len(rows) > 1 < width):
        raise DoubtError(
            f"{where}:{rows[at].line}: this line could be column names or a row of data; set "
            "data.header to true or false",
            [{"header": True}] if not is_like_data and body.are_new(cells) else [],
        )
    return None if is_like_data else at


def _start_with_row_names(rows: Sequence[Record]) -> bool:
    """Return whether the rows begin with R's row names, which are words or row numbers."""
    first = [row.cells[0] for row in rows]
    # Not 1,234 split at its comma: what follows would have three digits in every row.
    grouped = all(re.fullmatch(r"\d{1,3},\d{3}(\.\d*)?", ",".join(r.cells[:2])) for r in rows)
    counted = first == [str(number) for number in range(1, len(first) + 1)]
    return len(set(first)) == len(first) and ((counted and len(first) > 3) or not grouped)


def _is_aside(row: Record, usual: int, body: Body) -> bool:
    """Return whether a line above a table with no header is a title or a comment."""
    is_remark = row.cells[0].startswith(("#", "sep="))
    is_title = row.filled == 1 < usual and not is_value(row.cells[0])
    if len(row.cells) == usual:
        return (is_remark or (is_title and usual > 2)) and body.is_header(row.cells)
    return is_title or is_remark


def _skipped(rows: Sequence[Record], place: str) -> list[str]:
    if not rows:
        return []
    lines = f"line {rows[0].line}" if len(rows) == 1 else f"lines {rows[0].line} to {rows[-1].line}"
    start = " ".join(" ".join(rows[0].cells).split())
    if len(start) > 30:
        start = f"{start[:30]}..."
    return [f'skipped {lines}, {place}: "{start}"']


def column_names(header: Sequence[str], where: object = "inputs") -> list[str]:
    """Return tidy, distinct names: a blank is `column 3`, and a second `age` is `age (2)`."""
    if len(header) > MOST_COLUMNS:
        raise InputError(
            f"{where}: {len(header):,} columns is past the limit of {MOST_COLUMNS:,}; save such "
            "wide data as .npy"
        )
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        # NumPy's savetxt writes the header as a comment.
        text = cell.removeprefix("# ") if position == 1 else cell
        stem = " ".join(text.split()) or f"column {position}"
        name = stem
        copy = 1
        while name in names:
            copy += 1
            name = f"{stem} ({copy})"
        names[name] = None
    return list(names)
