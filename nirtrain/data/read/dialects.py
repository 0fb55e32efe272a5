"""Cutting lines of text into cells: by a delimiter, by position, or as ARFF."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise, takewhile
from typing import Any

from nirtrain.data.cells import Holds
from nirtrain.data.read.layout import Expectation, Layout, Record, column_names, usual_length
from nirtrain.data.read.quotes import has_stray_quotes, with_stray_quotes_as_text
from nirtrain.errors import InputError

# In order of preference: a decimal comma or a list inside a cell is commoner than a stray tab.
DELIMITERS = "\t;|,"
_ATTRIBUTE = re.compile(r"""(?i)\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))\s*(.*)""")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    """The character between cells. A space stands for any run of spaces."""

    quote: str = '"'
    escape: str | None = None
    """The escape character. Only ARFF has one, so it also means that % begins a comment."""

    cuts: tuple[int, ...] = ()
    """The positions that are blank in every line, if aligned columns have spaces in their cells."""

    def records(self, lines: Iterable[str], first: int = 1) -> Iterator[Record]:
        if self.cuts:
            yield from (Record(n, n, self._cut(line)) for n, line in enumerate(lines, first))
            return
        if self.delimiter == " ":
            lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
        if self.escape:
            lines = ("\n" if line.lstrip().startswith("%") else line for line in lines)
        options: dict[str, Any] = {"quotechar": self.quote, "escapechar": self.escape}
        parse = partial(csv.reader, delimiter=self.delimiter, skipinitialspace=True, **options)
        lines = list(lines)
        reader = parse(lines)
        done = 0
        limit = csv.field_size_limit(2**30)
        try:
            for cells in reader:
                cells = cells or [""]
                record_lines = lines[done : reader.line_num]
                has_break = len(record_lines) > 1 or cells[-1].endswith(("\n", "\r"))
                is_closed = not has_break or _is_valid(parse(record_lines, strict=True))
                yield Record(first + done, first + reader.line_num - 1, cells, is_closed)
                done = reader.line_num
        finally:
            csv.field_size_limit(limit)

    def filled_records(self, lines: Iterable[str]) -> list[Record]:
        stripped = (
            Record(r.line, r.last_line, list(map(str.strip, r.cells))) for r in self.records(lines)
        )
        return [record for record in stripped if record.filled]

    def _cut(self, line: str) -> list[str]:
        if any(line[cut : cut + 1].strip() for cut in self.cuts):
            return [line.strip()]
        return [line[start:stop].strip() for start, stop in pairwise((0, *self.cuts, None))]


def _is_valid(strict_reader: Iterable[list[str]]) -> bool:
    """Return whether lines follow RFC 4180 strictly, as rows joined by stray quotes seldom do."""
    try:
        return bool(list(strict_reader))
    except csv.Error:
        return False


def find_dialect(head: Sequence[str], stated: str | None, expected: Expectation) -> Dialect:
    """Return the dialect that finds the expected names, and cuts the most lines alike."""
    if stated and expected.forced:
        return Dialect(stated)
    if named := re.fullmatch(r'"?sep=(.)"?\s*', head[0]):
        return Dialect(named[1])
    remarks = len(list(takewhile(lambda line: line.startswith("#"), head[:-1])))
    lines = head[max(remarks - 1, 0) :][: max(8, 200_000 // max(map(len, head)))]
    text = "".join(lines)

    def score(dialect: Dialect) -> tuple[int, float]:
        readings = [lines]
        if has_stray_quotes(text, dialect.delimiter):
            readings.append([with_stray_quotes_as_text(line, dialect.delimiter) for line in lines])
        return max(score_of_lines(dialect, reading) for reading in readings)

    def score_of_lines(dialect: Dialect, lines: Sequence[str]) -> tuple[int, float]:
        rows = dialect.filled_records(lines)
        width = usual_length(rows)
        full = (row.cells for row in rows if len(row.cells) >= width - 1)
        names = max(map(expected.found_in, islice(full, 8)), default=0)
        alike = sum(len(row.cells) == width for row in rows)
        share = alike / max(len(rows), 1) if width > 1 or names else 0
        # Cells hold spaces far more often than spaces stand between them.
        return names, share * (0.7 if dialect.delimiter == " " else 1)

    dialects = [*map(Dialect, (stated or "") + DELIMITERS), Dialect(" ")]
    if cuts := _blank_positions(lines):
        dialects.append(Dialect(" ", cuts=cuts))
    best = max((d for d in dialects if d is dialects[0] or d.delimiter in text), key=score)
    # Take this for one column of values such as `New York`, unless a header says otherwise.
    is_prose = best.delimiter == " " and len(expected.names) == 2 and not score(best)[0]
    return dialects[0] if is_prose else best


def _blank_positions(lines: Sequence[str]) -> tuple[int, ...]:
    """Return the position of the blank before each aligned column but the first.

    The top fifth of the lines may be a title, and so counts only where it is aligned too.
    """
    rows = [line.rstrip() for line in lines[len(lines) // 5 :] if line.strip()]
    if len(rows) < 3 or not any("  " in row for row in rows):
        return ()
    width = max(map(len, rows))
    for above in reversed(lines[: len(lines) // 5]):
        if not above.strip() or "  " not in above:
            break
        rows.append(above.rstrip())
    used = {at for row in rows for at, character in enumerate(row) if character != " "}
    return tuple(at for at in range(min(used), width) if at not in used and at + 1 in used)


def read_arff_header(lines: Iterator[str], where: str) -> tuple[Dialect, Layout]:
    """Read the header of Weka's ARFF format, which declares some columns to be categories."""
    names: list[str] = []
    holds: list[Holds] = []
    quote = "'"
    for number, line in enumerate(lines, 1):
        if attribute := _ATTRIBUTE.match(line):
            quote = '"' if '"' in line and "'" not in line else quote
            names.append(attribute[1] or attribute[2] or attribute[3])
            holds.append("categories" if attribute[4].startswith("{") else "text")
        elif line.strip().lower() == "@data" and names:
            if any(row.lstrip().startswith("{") for row in lines):
                raise InputError(
                    f"{where}: sparse ARFF cannot be read; save it as dense ARFF or as CSV"
                )
            layout = Layout(column_names(names, where), names, number, holds)
            return Dialect(",", quote, "\\"), layout
    raise InputError(f"{where}: this ARFF file has no @attribute or no @data; save it again")
