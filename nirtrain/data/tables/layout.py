"""Where a table lies in a text file: the delimiter, any title above it, and the header."""

import csv
import glob
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nirtrain.data.cells import GAPS
from nirtrain.data.limits import MOST_COLUMNS
from nirtrain.data.tables.notation import is_number
from nirtrain.data.tables.sql import Connection, SqlError, literal
from nirtrain.errors import InputError

_DATE_LIKE = re.compile(r"\d+[-/.]\d+[-/.]\d+")


@dataclass(frozen=True)
class Record:
    line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def extent(self) -> int:
        """The number of cells, up to the last that is not blank."""
        return next(i for i in range(len(self.cells), 0, -1) if self.cells[i - 1])


@dataclass(frozen=True)
class Expectation:
    """What is known of the table beforehand."""

    names: Sequence[str]
    header: bool | None
    forced: bool
    usually_named: bool = True
    categories: frozenset[str] = frozenset()
    """Folded values from training: a last row that starts with one is no row of totals."""


@dataclass(frozen=True)
class Layout:
    names: list[str]
    named: bool
    titles: int
    """Lines with text that lie above the table."""

    skip: int
    """All lines above the first row."""

    sample: list[list[str]]


def name_key(name: str) -> str:
    """What `Bill Length` and `bill_length` share."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def records(lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    """The rows that are not blank, with their line numbers. Too slow for more than a look."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    limit = csv.field_size_limit(2**30)
    try:
        line = 1
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield Record(line, reader.line_num, cells)
            line = reader.line_num + 1
    finally:
        csv.field_size_limit(limit)


def sniff_delimiter(database: Connection, head: Sequence[str], scratch: Path) -> str:
    if stated := re.fullmatch(r'"?sep=(.)"?\n', head[0]):
        return stated[1]
    # Decimal commas would pass for delimiters, so the sniffer sees them as points.
    lines = [
        line.replace(",", ".")
        if re.search("[;\t]", line) and not re.search(r"\D,|,\D", line)
        else line
        for line in head[:100]
    ]
    if len(lines[-1]) > 2000:
        lines = [line[:2000].rstrip("\n") + "\n" for line in lines[:20]]
    scratch.write_text("".join(lines), "utf-8")
    # Padding keeps a title or a ragged row from deciding the matter.
    options = "all_varchar = true, null_padding = true, ignore_errors = true, comment = ''"
    try:
        query = f"SELECT Delimiter FROM sniff_csv({literal(glob.escape(str(scratch)))}, {options})"
        return str(database.execute(query).fetchall()[0][0])
    except SqlError:
        return ","


def find_layout(rows: list[Record], where: str, expected: Expectation) -> Layout:
    lengths = Counter(len(row.cells) for row in rows)
    usual = max(lengths, key=lambda length: (lengths[length], length))
    width = max(row.extent for row in rows if len(row.cells) == usual)
    if width > MOST_COLUMNS:
        raise InputError(
            f"{where}: {width:,} columns is past the limit of {MOST_COLUMNS:,}; save such wide "
            "data as .npy"
        )

    def is_aside(row: Record) -> bool:
        """Not of the table's shape."""
        return len(row.cells) != usual and (
            row.filled == 1 < width or row.cells[0].startswith(("#", "sep="))
        )

    def is_sparse(row: Record) -> bool:
        return is_aside(row) or 2 * row.filled <= width or len(row.cells) < width - 1

    def header_at(start: int) -> list[str] | None:
        cells = rows[start].cells
        body = [row.cells for row in rows[start + 1 :] if len(row.cells) >= width]
        # R writes no name above its column of row names.
        if len(cells) == width - 1 and len({row[0] for row in body}) == len(body):
            cells = ["", *cells]
        return cells if _is_header(cells, body, f"{where}:{rows[start].line}", expected) else None

    # Sparse rows are a title only above a header; otherwise they are data.
    start = next((i for i, row in enumerate(rows) if not is_sparse(row)), 0)
    first = next((i for i, row in enumerate(rows) if not is_aside(row)), 0)
    header = header_at(start)
    if header is None and start != first:
        start, header = first, header_at(first)
    body = rows[start + (header is not None) :]
    if header is not None:
        width = max(width, Record(0, 0, header).extent) if len(header) >= width else len(header)
    return Layout(
        names=column_names([*(header or ()), *[""] * width][:width]),
        named=header is not None,
        titles=start,
        skip=rows[start].last_line if header is not None else rows[start].line - 1,
        sample=[row.cells[:width] for row in body if len(row.cells) >= width],
    )


def _is_header(first: list[str], body: list[list[str]], where: str, expected: Expectation) -> bool:
    if expected.header is not None and expected.forced:
        return expected.header
    wanted = {name_key(name) for name in expected.names if not is_number(name)}
    if wanted and 2 * len(wanted & set(map(name_key, first))) >= min(len(wanted), len(first)):
        return True
    # pandas names columns 0, 1, 2 and so on when it has no better names.
    counted = [cell for cell in first if cell]
    if len(counted) > 3 and counted[:-1] == [str(i) for i in range(len(counted) - 1)]:
        return True

    above_values = novel = like_values = 0
    for cell, column in zip(first, zip(*body[:100], strict=False), strict=False):
        below = [other for other in column if other.casefold() not in GAPS]
        if cell.casefold() in GAPS or not below:
            continue
        if sum(map(_is_value, below[:20])) >= 0.7 * len(below[:20]):
            like_values += _is_value(cell)
            above_values += not _is_value(cell)
        elif cell in below:
            like_values += 1
        elif len(set(below)) * 3 <= len(below):
            novel += 1
    if above_values > like_values or (novel > like_values and not any(map(_is_value, first))):
        return True
    if not expected.usually_named:
        return False
    if expected.header is not None and (above_values or not like_values):
        return expected.header
    if above_values:
        raise InputError(
            f"{where}: this line could be column names or a row of data; set data.header to true "
            "or false"
        )
    return not like_values and not any(map(_is_value, first))


def _is_value(cell: str) -> bool:
    return is_number(cell) or bool(_DATE_LIKE.match(cell))


def column_names(header: Sequence[str]) -> list[str]:
    """Tidy and distinct: a blank name is `column 3`, and a second `age` is `age (2)`."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        # NumPy's savetxt writes the header as a comment.
        stem = " ".join(cell.removeprefix("# " * (position == 1)).split()) or f"column {position}"
        name, copy = stem, 1
        while name in names:
            copy += 1
            name = f"{stem} ({copy})"
        names[name] = None
    return list(names)
