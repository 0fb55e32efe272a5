"""Delimited text, workbooks and Parquet, each offered to DuckDB as rows of cells."""

import glob
import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path
from typing import Protocol, TextIO

from nirtrain.config.data import DataConfig
from nirtrain.data.files import CHUNK, first_bytes
from nirtrain.data.limits import MOST_COLUMNS, check_expansion
from nirtrain.data.tables import text
from nirtrain.data.tables.layout import (
    Expectation,
    Layout,
    column_names,
    find_layout,
    records,
    sniff_delimiter,
)
from nirtrain.data.tables.sql import Connection, literal
from nirtrain.errors import InputError

HEAD_LINES = 300
LONGEST_LINE = 2_000_000
MOST_REJECTS = 1_000_000


class Format(Protocol):
    layout: Layout
    delimiter: str
    newline: str
    """What a line break inside a cell was in the file."""

    relation: str
    """SQL for the rows, with columns c0, c1 and so on."""

    notes: list[str]

    def check_read(self, database: Connection) -> None:
        """Account for whatever the read passed over."""

    def locate(self, row: int) -> str: ...


def open_format(
    path: Path, database: Connection, scratch: Path, config: DataConfig, expected: Expectation
) -> Format:
    start = first_bytes(path, 64)
    if start.startswith(b"PAR1"):
        return Parquet(path, database)
    if start.startswith(text.WORKBOOK_STARTS):
        content, sheet = text.read_workbook(path, config.sheet, expected.forced)
        table = Delimited(path, lambda: io.StringIO(content), database, scratch, ",", expected)
        if sheet:
            table.notes.append(f'read the largest sheet, "{sheet}"; data.sheet picks another')
        return table
    if (
        start.lstrip()
        .lower()
        .startswith((b'{"', b'[{"', b"{\n", b"[\n", b"<!doctype", b"<html", b"<?xml"))
    ):
        raise InputError(f"{path}: holds JSON or markup; save the table as CSV, Parquet or xlsx")
    encoding = text.find_encoding(path, config.encoding, expected.forced)
    return Delimited(
        path, lambda: text.open_text(path, encoding), database, scratch, config.delimiter, expected
    )


class Parquet:
    delimiter = ","
    newline = "\n"

    def __init__(self, path: Path, database: Connection) -> None:
        self.path = path
        self.notes: list[str] = []
        # An absolute path is never a URL, and escaped it is never a pattern.
        file = literal(glob.escape(str(path.absolute())))
        source = f"read_parquet({file}, hive_partitioning = false)"
        database.execute("SET TimeZone = 'UTC'")
        head = database.execute(f"SELECT COLUMNS(*)::VARCHAR FROM {source} LIMIT {HEAD_LINES}")
        names = column_names([column[0] for column in head.description])
        sample = [[cell or "" for cell in row] for row in head.fetchall()]
        if len(names) > MOST_COLUMNS:
            raise InputError(
                f"{path}: {len(names):,} columns is past the limit of {MOST_COLUMNS:,}"
            )
        self.layout = Layout(names, named=True, titles=0, skip=0, sample=sample)
        self.relation = f"{source} AS file({', '.join(f'c{i}' for i in range(len(names)))})"

    def check_read(self, database: Connection) -> None:
        pass

    def locate(self, row: int) -> str:
        return f"{self.path}, row {row + 1}"


class Delimited:
    """DuckDB reads a copy of the rows alone, in UTF-8 and with one kind of line end."""

    def __init__(
        self,
        path: Path,
        open_text: Callable[[], AbstractContextManager[TextIO]],
        database: Connection,
        scratch: Path,
        delimiter: str | None,
        expected: Expectation,
    ) -> None:
        self.path = path
        self.open_text = open_text
        self._lines: list[int] = []
        self.copy = scratch / "rows.csv"
        with open_text() as file:
            head = self._head(file)
            if delimiter and (expected.forced or delimiter in head[-1]):
                self.delimiter = delimiter
            else:
                self.delimiter = sniff_delimiter(database, head, scratch / "head.csv")
            rows = list(records(head, self.delimiter))
            if not rows:
                raise InputError(f"{path}: the file has no data in its first {len(head)} lines")
            self.layout = find_layout(rows, str(path), expected)
            with self.copy.open("w", encoding="utf-8", newline="") as copy:
                copy.writelines(head[self.layout.skip :])
                size = 0
                while chunk := file.read(CHUNK):
                    check_expansion(path, size := size + len(chunk))
                    copy.write(_clean(chunk))
            self.newline = "\r\n" if file.newlines == "\r\n" else "\n"
        titles = self.layout.titles
        self.notes = [f"skipped {titles} line{'s' * (titles > 1)} above the table"] * bool(titles)
        columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(len(self.layout.names)))
        self.relation = (
            f"read_csv({literal(glob.escape(str(self.copy)))}, columns = {{{columns}}}, "
            f"delim = {literal(self.delimiter)}, quote = '\"', escape = '\"', new_line = '\\n', "
            "auto_detect = false, header = false, comment = '', hive_partitioning = false, "
            f"max_line_size = {LONGEST_LINE}, buffer_size = {4 * LONGEST_LINE}, "
            f"store_rejects = true, rejects_limit = {MOST_REJECTS})"
        )

    def _head(self, file: TextIO) -> list[str]:
        lines: list[str] = []
        size = 0
        while line := file.readline(LONGEST_LINE):
            if len(line) == LONGEST_LINE:
                raise InputError(
                    f"{self.path}:{len(lines) + 1}: the line is past the limit of "
                    f"{LONGEST_LINE:,} characters; check that this is a table"
                )
            if line.count("\0") * 3 > len(line) > 3:
                raise text.undecodable(self.path)
            lines.append(_clean(line).lstrip("\ufeff"))
            size += len(line)
            if len(lines) >= (HEAD_LINES if size < CHUNK // 4 else 40):
                break
        if not "".join(lines).strip():
            raise InputError(f"{self.path}: the file is empty")
        return lines

    def check_read(self, database: Connection) -> None:
        """A line that does not fit is an error, unless it is blank, a comment or a footnote."""
        rejects = database.execute(
            "SELECT line_byte_position, any_value(error_type), any_value(csv_line), count(*) "
            "FROM reject_errors GROUP BY 1 ORDER BY 1"
        ).fetchall()
        if sum(reject[3] for reject in rejects) >= MOST_REJECTS:
            raise self._misfit(*rejects[0][:3])
        remarks = 0
        for position, kind, line, _ in rejects:
            line = (line or "").strip("\n")
            if not line.replace(self.delimiter, "").strip():
                continue
            if "\n" in line or not (line.startswith("#") or self._is_footnote(position, line)):
                raise self._misfit(position, kind, line)
            remarks += 1
        if remarks:
            self.notes.append(f"skipped {remarks} line{'s' * (remarks > 1)} of remarks")

    def _is_footnote(self, position: int, line: str) -> bool:
        with self.copy.open("rb") as copy:
            copy.seek(position)
            rest = copy.read(4096)
        # One word or number alone is more likely a row that was cut short.
        worded = " " in line.strip() or not any(map(str.isalnum, line))
        return worded and len(rest) < 4096 and self.delimiter.encode() not in rest

    def _misfit(self, position: int, kind: str, line: str) -> InputError:
        with self.copy.open("rb") as copy:
            # The position is one past the line's start, or on the blank lines above it.
            before = sum(chunk.count(b"\n") for chunk in _chunks(copy, position - 1))
            after = copy.read(CHUNK)
        number = self.layout.skip + before + len(after) - len(after.lstrip(b"\n")) + 1
        where = f"{self.path}:{number}"
        if "COLUMNS" not in kind:
            return InputError(
                f"{where}: a quote is not closed, or the line is too long; write a quote inside a "
                'cell twice, as in "5"" wide"'
            )
        found = max((len(row.cells) for row in records([line.strip()], self.delimiter)), default=1)
        return InputError(
            f"{where}: this row has {found} cell{'s' * (found > 1)}, but the table has "
            f"{len(self.layout.names)} columns; correct the row, putting quotes round any cell "
            f"that holds {self.delimiter!r}, or set data.delimiter"
        )

    def locate(self, row: int) -> str:
        width, skip = len(self.layout.names), self.layout.skip
        if row >= len(self._lines):
            with self.open_text() as file:
                rows = records(map(_clean, islice(file, skip, None)), self.delimiter)
                lines = (skip + r.line for r in rows if r.extent <= width <= len(r.cells))
                self._lines = list(islice(lines, row + 1))
        known = row < len(self._lines)
        return f"{self.path}:{self._lines[row]}" if known else f"{self.path}, row {row + 1}"


def _clean(text: str) -> str:
    """Without the NUL padding and the end-of-file mark of old exporters."""
    return (text.replace("\0", "") if "\0" in text else text).removesuffix("\x1a")


def _chunks(file: io.BufferedReader, size: int) -> Iterator[bytes]:
    while size > 0 and (chunk := file.read(min(size, CHUNK))):
        size -= len(chunk)
        yield chunk
