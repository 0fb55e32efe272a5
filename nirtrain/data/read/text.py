"""A table in a text file. Arrow parses it a block at a time; irregular lines are tidied first."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from csv import writer
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from nirtrain.config.data import DataConfig
from nirtrain.data.cells import Frame
from nirtrain.data.limits import check_expansion
from nirtrain.data.read.arrow import TextColumn
from nirtrain.data.read.dialects import find_dialect, read_arff_header
from nirtrain.data.read.encodings import find_encoding
from nirtrain.data.read.files import CHUNK, first_bytes, unpacked
from nirtrain.data.read.layout import HEAD_ROWS, Expectation, Record, find_layout
from nirtrain.data.read.quotes import (
    each_line_is_a_row,
    has_stray_quotes,
    is_always_quoted,
    with_stray_quotes_as_text,
)
from nirtrain.data.read.table import FOOTNOTE, Table
from nirtrain.data.threads import ahead
from nirtrain.errors import InputError

BLOCK = 2**22
"""The number of characters read at once. A wide table reads more, as each column takes time."""

LONGEST_LINE = 2_000_000
FEWEST_SWALLOWED_ROWS = 3

_ARFF = re.compile(r"(?i)(?:\s|%.*\n)*@relation")
_BINARY = re.compile(rb"\0{4}|[\x01-\x08].*[\x01-\x08]", re.DOTALL)
"""Matches the start of a tar, Feather, SQLite or pickle file, and hardly any text."""

_PROSE = re.compile(r"^\W+$| ")
"""A pattern for a footnote. One word or number alone is more likely a row that was cut short."""


class TextFile:
    def __init__(self, path: Path, config: DataConfig, expected: Expectation) -> None:
        self._path = path
        self._encoding = find_encoding(path, config.encoding, expected)
        head = self._head()
        self._may_have_stray_quotes = False
        self._has_noted_swallowed_rows = False
        if path.name.lower().endswith((".arff", ".arff.gz")) or _ARFF.match("".join(head)):
            with self._open() as file:
                self._dialect, layout = read_arff_header(file, str(path))
        else:
            self._dialect = find_dialect(head, config.delimiter, expected)
            # The search for stray quotes is slow in a file that is full of quotes.
            self._may_have_stray_quotes = not is_always_quoted(head, self._dialect.delimiter)
            head = [self._with_quotes_settled(line) for line in head]
            layout = find_layout(self._dialect.filled_records(head), str(path), expected)
        self._layout = layout
        self._width = len(layout.names)
        self._header_line = "".join(head[layout.skip - 1 : layout.skip]).strip().encode()
        self.table = Table(
            origin=str(path),
            names=layout.names,
            named=bool(layout.header),
            pieces=self._pieces,
            notes=layout.notes,
            typed_by_hand=True,
            delimiter=self._dialect.delimiter,
            encoding=self._encoding,
            words=expected.words,
        )

    @contextmanager
    def _open(self) -> Iterator[io.TextIOWrapper]:
        try:
            with (
                unpacked(self._path) as file,
                io.TextIOWrapper(file, self._encoding, newline="") as text,
            ):
                yield text
        except UnicodeError:
            with unpacked(self._path) as file:
                lines = io.TextIOWrapper(file, self._encoding, "replace")
                line = next((n for n, text in enumerate(lines, 1) if "\ufffd" in text), 1)
            raise self._undecodable(line) from None

    def _undecodable(self, line: int) -> InputError:
        if self._encoding == "utf-8" and _BINARY.search(first_bytes(self._path, 512)):
            return InputError(
                f"{self._path}: not a kind of file that nirtrain reads; unpack it, or save the "
                "table as CSV in UTF-8, as Parquet or as xlsx"
            )
        return InputError(
            f"{self._path}:{line}: not text in {self._encoding.replace('_', '-')}; if the line is "
            "correct, set data.encoding to the file's encoding, such as cp1252, or save it as UTF-8"
        )

    def _head(self) -> list[str]:
        lines: list[str] = []
        size = remarks = 0
        with self._open() as file:
            while len(lines) < (HEAD_ROWS + remarks if size < CHUNK // 4 else 40):
                line = file.readline(LONGEST_LINE)
                if not line:
                    break
                self._check_length(line, len(lines) + 1)
                if line.count("\0") * 3 > len(line) > 3:
                    raise self._undecodable(len(lines) + 1)
                lines.append(_clean(line))
                size += len(line)
                if line.startswith("#"):
                    remarks += 2
        if not "".join(lines).strip():
            raise InputError(f"{self._path}: the file is empty")
        return lines

    def _with_quotes_settled(self, text: str) -> str:
        """Return whole lines as valid CSV, if the file's stray quote marks are part of its text."""
        delimiter = self._dialect.delimiter
        has_strays = self._may_have_stray_quotes and has_stray_quotes(text, delimiter)
        if has_strays and self._quotes_are_text:
            return with_stray_quotes_as_text(text, delimiter)
        return text

    @cached_property
    def _quotes_are_text(self) -> bool:
        """Whether stray quotes are text. The whole file decides, so that all blocks agree."""
        delimiter = self._dialect.delimiter
        widths = Counter(line.count(delimiter) + 1 for line in self._head() if delimiter in line)
        if not widths:
            return False
        [(width, _)] = widths.most_common(1)
        with self._open() as file:
            lines = iter(partial(file.readline, LONGEST_LINE), "")
            return each_line_is_a_row(map(_clean, lines), delimiter, width)

    def _check_length(self, line: str, number: int) -> None:
        if len(line) >= LONGEST_LINE:
            raise InputError(
                f"{self._path}:{number}: the line is past the limit of {LONGEST_LINE:,} "
                "characters; check that this is a table"
            )

    def _blocks(self) -> Iterator[tuple[range, bytes]]:
        """Yield blocks of whole rows in UTF-8, each with the numbers of its lines."""
        line = self._layout.skip + 1
        size = 0
        quote = self._dialect.quote
        times = max(1, min(self._width // 32, 4), min(self._width // 250, 32))
        with self._open() as file:
            for _ in range(self._layout.skip):
                file.readline()
            while block := file.read(BLOCK * times):
                rest = [file.readline(LONGEST_LINE)]
                quotes = (block.count(quote) if quote in block else 0) + rest[0].count(quote)
                # Past the longest row the quote was a stray one, and no cell is open.
                room = LONGEST_LINE
                while quotes % 2 and room > 0 and rest[-1]:
                    rest.append(file.readline(LONGEST_LINE))
                    quotes += rest[-1].count(quote)
                    room -= len(rest[-1])
                data = self._with_quotes_settled(_clean(block + "".join(rest))).encode()
                lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
                lines = lines or data.count(b"\r")
                self._check_length(max(rest, key=len), line + lines)
                size += len(block)
                check_expansion(self._path, size)
                unended = 0 if data.endswith((b"\n", b"\r")) else 1
                yield range(line, line + lines + unended), data
                line += lines

    def _pieces(self) -> Iterator[Frame]:
        footnotes: list[Record] = []
        parsed = ahead(lambda b: (*b, self._as_it_is(*b)), self._blocks(), self._width)
        for lines, block, frame in parsed:
            yield frame if frame and not footnotes else self._tidied(lines, block, footnotes)

    def _frame(self, table: pa.Table, lines: Sequence[int]) -> Frame:
        columns = map(TextColumn, self._layout.names, table.columns, self._layout.holds)
        return Frame(str(self._path), list(columns), lambda row: f"{self._path}:{lines[row]}")

    def _as_it_is(self, lines: Sequence[int], block: bytes) -> Frame | None:
        """Parse a block with Arrow alone. Return None unless each line is a plain row or empty."""
        delimiter = self._dialect.delimiter
        header = self._header_line
        spaced_quote = b'"' in block and f'{delimiter} "'.encode() in block
        is_odd = delimiter == " " or self._dialect.escape or not delimiter.isascii()
        if is_odd or spaced_quote or (header and header in block):
            return None
        try:
            table = _parsed(block, delimiter, max(self._width, len(self._layout.header)))
        except pa.ArrowInvalid:
            return None
        if len(table) != len(lines):
            lines = [at for at, line in enumerate(block.splitlines(), lines[0]) if line]
        # Arrow would not notice that a cell of several lines began with a stray quote.
        last = (cell or "" for cell in table[-1][-1:].to_pylist())
        has_breaks = len(table) != len(lines) or "".join(last).endswith(("\n", "\r"))
        has_more = any(extra.null_count < len(extra) for extra in table.columns[self._width :])
        return None if has_breaks or has_more else self._frame(table, lines)

    def _tidied(self, lines: range, block: bytes, footnotes: list[Record]) -> Frame:
        """Parse an irregular block: pick out its rows, and write them again as plain CSV."""
        records = self._dialect.records(io.StringIO(block.decode(), newline=""), lines.start)
        rows = [record for record in records if self._is_row(record, footnotes)]
        cells = ([""] * self._width, *(row.cells[: self._width] for row in rows))
        text = io.StringIO()
        writer(text).writerows(cells)
        table = _parsed(text.getvalue().encode(), ",", self._width)[1:]
        return self._frame(table, [row.line for row in rows])

    def _is_row(self, record: Record, footnotes: list[Record]) -> bool:
        """Return whether a record is a row.

        One that does not fit is an error, unless it is blank, a comment, a footnote or the header.
        """
        cells = record.cells
        first = cells[0].strip()
        if not record.is_closed and len(cells[-1]) >= LONGEST_LINE // 2:
            raise InputError(
                f"{self._path}:{record.line}: a quoted cell runs past the limit of "
                f"{LONGEST_LINE:,} characters; shorten the cell, or add its closing quote"
            )
        if not record.is_closed:
            raise InputError(
                f"{self._path}:{record.line}: a quote is not closed; write a quote inside a cell "
                'twice, as in "5"" wide"'
            )
        fits = len(cells) >= self._width >= record.extent
        may_be_remark = record.line == record.last_line and not fits
        if self._width > 1 and [cell.strip() for cell in cells] == self._layout.header:
            self.table.note("skipped the header where it is repeated")
        elif fits and not footnotes:
            self._note_swallowed_rows(record)
            return True
        elif may_be_remark and first.startswith("#"):
            self.table.note("skipped comment lines, which begin with #")
        elif may_be_remark and (FOOTNOTE.match(first) or (not cells[1:] and _PROSE.search(first))):
            footnotes.append(record)
            self.table.note(f"skipped line {record.line}, below the table")
        elif record.extent:
            # What seemed to be a footnote was a faulty row, if more rows follow it.
            misfit = footnotes[0] if footnotes else record
            found = f"{len(misfit.cells)} cells" if len(misfit.cells) > 1 else "1 cell"
            raise InputError(
                f"{self._path}:{misfit.line}: this row has {found}, but the table "
                f"has {self._width} columns; correct the row, with quotes around any cell that "
                f"holds {self._dialect.delimiter!r}, or set data.delimiter"
            )
        return False

    def _note_swallowed_rows(self, record: Record) -> None:
        """Note the first cell whose lines look like rows. Two stray quotes can make valid CSV."""
        is_long = record.last_line - record.line >= FEWEST_SWALLOWED_ROWS
        if not is_long or self._width == 1 or self._has_noted_swallowed_rows:
            return
        delimiter = self._dialect.delimiter
        lines = delimiter.join(record.cells).splitlines()
        if all(line.count(delimiter) == self._width - 1 for line in lines):
            self._has_noted_swallowed_rows = True
            self.table.note(
                f"read lines {record.line} to {record.last_line} as one row, because quotes join "
                "them; if they are separate rows, remove those quotes"
            )


def _parsed(block: bytes, delimiter: str, width: int) -> pa.Table:
    """Parse CSV into columns of strings. In a table of one column, an empty line is a row."""
    names = list(map(str, range(width)))
    size = max(len(block) // 2 + 1, 4 * LONGEST_LINE)
    size = min(size, len(block) + 1)  # Arrow allocates a whole block, however short the text is
    return csv.read_csv(
        pa.BufferReader(block),
        csv.ReadOptions(column_names=names, block_size=size, use_threads=len(block) > size),
        csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=b'"' in block, ignore_empty_lines=width > 1
        ),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )


def _clean(text: str) -> str:
    """Remove byte-order marks, and the NUL padding and end-of-file mark of old programs."""
    text = text.replace("\0", "") if "\0" in text else text  # looking is far quicker
    return text.replace("\ufeff", "").removesuffix("\x1a")
