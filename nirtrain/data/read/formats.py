"""Opening a table by what its file holds: Parquet, a workbook, or text."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from nirtrain.config.data import DataConfig
from nirtrain.data.cells import Column, Frame
from nirtrain.data.limits import MOST_SHEET_CELLS, check_expansion
from nirtrain.data.read.files import (
    ZIP_START,
    files_in,
    first_bytes,
    is_compressed,
    open_zip,
    reading,
)
from nirtrain.data.read.layout import HEAD_ROWS, Expectation, Record, column_names, find_layout
from nirtrain.data.read.listing import table_parts
from nirtrain.data.read.names import listed
from nirtrain.data.read.table import Table
from nirtrain.data.read.values import of_objects
from nirtrain.errors import InputError

PIECE_CELLS = 2**22
PARQUET_START = b"PAR1"
WORKBOOK_STARTS = (ZIP_START, b"\xd0\xcf\x11\xe0")
MARKUP_STARTS = (b'{"', b'[{"', b"{\n", b"[\n", b"<!doctype", b"<html", b"<?xml")


def open_table(path: Path, config: DataConfig, expected: Expectation) -> Table:
    if path.is_dir():
        return _folder(path, config, expected)
    start = first_bytes(path, 64)
    if start.startswith((PARQUET_START, *WORKBOOK_STARTS)) and is_compressed(path):
        raise InputError(f"{path}: holds a Parquet file, a workbook or an archive; unpack it first")
    if start.startswith(PARQUET_START):
        return _parquet(path)
    if start.startswith(WORKBOOK_STARTS):
        return _workbook(path, config.sheet, expected)
    if start.lstrip().lower().startswith(MARKUP_STARTS):
        raise InputError(f"{path}: holds JSON or markup; save the table as CSV, Parquet or xlsx")
    from nirtrain.data.read.text import TextFile

    return TextFile(path, config, expected).table


def _folder(root: Path, config: DataConfig, expected: Expectation) -> Table:
    """Open the parts of one table. A folder called `year=2024` adds a column to its parts."""
    parts: list[tuple[Table, dict[str, str]]] = []
    for path in table_parts(root):
        folders = (name.partition("=") for name in path.relative_to(root).parts[:-1])
        keys = {unquote(key): unquote(value) for key, is_key, value in folders if is_key}
        parts.append((open_table(path, config, expected), keys))
    first, first_keys = parts[0]
    names = list(dict.fromkeys([*first.names, *first_keys]))
    for table, keys in parts:
        if {*table.names, *keys} != set(names):
            raise InputError(
                f"{table.origin}: its columns differ from those of {first.origin}; "
                "keep the parts of one table in a folder of their own"
            )

    def pieces() -> Iterator[Frame]:
        for table, keys in parts:
            for frame in table.pieces():
                found = dict(zip(table.names, frame.columns, strict=True))
                for name, value in keys.items():
                    word = "" if value == "__HIVE_DEFAULT_PARTITION__" else value
                    same = Column.of_words(name, np.zeros(len(frame), np.int32), [word])
                    found.setdefault(name, same)
                yield Frame(str(root), [found[name] for name in names], frame.locate)

    notes = [f"read {len(parts):,} parts", *dict.fromkeys(n for t, _ in parts for n in t.notes)]
    return replace(first, origin=str(root), names=names, pieces=pieces, notes=notes)


def _parquet(path: Path) -> Table:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    from nirtrain.data.read.arrow import typed_column

    def piece(batch: Any, start: int) -> Frame:
        columns = list(map(typed_column, names, batch.columns, batch.schema))
        return Frame(str(path), columns, lambda row: f"{path}, row {start + row + 1}")

    def read() -> Iterator[Any]:
        """Yield the column names, and then each piece of the table."""
        try:
            with reading(path), pa.OSFile(str(path)) as source:
                file = ParquetFile(source, coerce_int96_timestamp_unit="us")
                start = 0
                yield file.schema_arrow.names
                for batch in file.iter_batches(max(PIECE_CELLS // max(len(names), 1), 1000)):
                    yield piece(batch, start)
                    start += len(batch)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{path}: cannot be read as a table: {cause}") from None

    names = column_names(next(read()), path)
    return Table(str(path), names, named=True, pieces=lambda: islice(read(), 1, None))


def _workbook(path: Path, stated: str | None, expected: Expectation) -> Table:
    cells, top, notes = _sheet(path, stated, expected.forced)
    head = enumerate(cells[:HEAD_ROWS], top + 1)
    shown = (Record(at, at, [str(cell).strip() for cell in row]) for at, row in head)
    layout = find_layout([record for record in shown if record.filled], str(path), expected)
    # Empty rows are skipped, as blank lines are. In a lone column, they are missing values.
    numbered = enumerate(cells[layout.skip - top :], layout.skip + 1)
    rows = {at: row for at, row in numbered if len(row) == 1 or any(cell != "" for cell in row)}
    lines = list(rows)
    body = list(zip(*rows.values(), strict=True))
    empty = lines[-1] - lines[0] + 1 - len(lines) if lines else 0
    if empty:
        notes.append(f"skipped {empty:,} empty {'rows' if empty > 1 else 'row'}")
    for position, column in enumerate(body[len(layout.names) :], len(layout.names) + 1):
        if any(cell != "" for cell in column):
            layout.names.append(f"column {position}")
    columns = list(map(of_objects, layout.names, body))
    frames = [Frame(str(path), columns, lambda row: f"{path}:{lines[row]}")] if body else []
    return Table(
        origin=str(path),
        names=layout.names,
        named=bool(layout.header),
        pieces=frames.__iter__,
        notes=notes + layout.notes,
        typed_by_hand=True,
        words=expected.words,
    )


def _sheet(path: Path, stated: str | None, forced: bool) -> tuple[list[list[Any]], int, list[str]]:
    """Return a sheet's cells, the number of empty rows above them, and notes.

    The sheet is the stated one, or else the largest that is visible.
    """
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    _check_workbook(path)
    try:
        with reading(path), path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if stated and forced and stated not in book.sheet_names:
            raise InputError(
                f'{path}: has no sheet "{stated}"; set data.sheet to one of '
                + ", ".join(book.sheet_names)
            )
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        names = [stated] if stated and stated in book.sheet_names else names
        merges = path.suffix.lower() != ".ods"
        loaded = (book.get_sheet_by_name(name, load_merged_cells=merges) for name in names)
        sheets = [sheet for sheet in loaded if sheet.height]
    except CalamineError as error:
        raise InputError(
            f"{path}: cannot be read as a workbook ({error}); if it is an archive, unpack it"
        ) from None
    if not sheets:
        raise InputError(f"{path}: the file is empty")
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=True)
    top, left = sheet.start or (0, 0)
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        # A cell merged down a column holds its value for each of those rows.
        if first >= top and 0 <= column - left < sheet.width:
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    # A workbook stores the class 3 as 3.0.
    rows = [[int(c) if type(c) is float and c.is_integer() else c for c in row] for row in rows]
    note = f'read the largest sheet, "{sheet.name}"; data.sheet picks another'
    return rows, top, [note] if len(sheets) > 1 else []


def _check_workbook(path: Path) -> None:
    """Refuse an archive that is no workbook, and a workbook that is past the limits."""
    if not zipfile.is_zipfile(path):
        return
    with open_zip(path) as archive:
        files = [member.filename for member in files_in(archive)]
        if not any(name == "content.xml" or name.startswith("xl/") for name in files):
            raise InputError(
                f"{path}: this archive holds {len(files):,} files ({listed(files)}); unpack it, "
                "and name the table or the folder of pictures"
            )
        check_expansion(path, sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if not name.startswith("xl/worksheets/sheet"):
                continue
            with archive.open(name) as sheet:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            if corner:
                width = sum((c - 64) * 26**i for i, c in enumerate(reversed(corner[1])))
                if width * int(corner[2]) > MOST_SHEET_CELLS:
                    raise InputError(
                        f"{path}: a sheet reaches to cell {(corner[1] + corner[2]).decode()}, past "
                        f"the limit of {MOST_SHEET_CELLS:,} cells; delete stray cells, or save "
                        "it as CSV"
                    )
