"""A table file as text: decoded, or for a workbook written out as CSV."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nirtrain.data.files import CHUNK, open_zip, reading, unpacked
from nirtrain.data.limits import MOST_SHEET_CELLS, check_expansion
from nirtrain.errors import InputError

WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def find_encoding(path: Path, stated: str | None, forced: bool) -> str:
    if stated and forced:
        return stated
    if not (sample := _telling_bytes(path)):
        return "ascii"
    from charset_normalizer import from_bytes

    allowed = ["utf_8", "utf_16", "utf_32", stated or "cp1252"]
    # The library judges text as prose, which "€5,€7" is not: take the first encoding that decodes.
    matches = from_bytes(sample, cp_isolation=allowed, threshold=100)
    if not matches:
        raise undecodable(path)
    return min((match.encoding for match in matches), key=lambda name: not name.startswith("utf"))


def _telling_bytes(path: Path) -> bytes:
    """The file may be gigabytes, and its first accent anywhere: the first part that has one."""
    with unpacked(path) as file:
        while (part := file.read(CHUNK)) and part.isascii():
            check_expansion(path, file.tell())
        # On to a character's end.
        while part[-1:] >= b"\x80" and len(part) < 2 * CHUNK and (more := file.read(1024)):
            part += more
    return part


def undecodable(path: Path) -> InputError:
    return InputError(
        f"{path}: not text in UTF-8, UTF-16 or Windows-1252, nor Parquet or a workbook; if it is "
        "a table, set data.encoding to its encoding, or save it as UTF-8"
    )


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[io.TextIOWrapper]:
    try:
        with unpacked(path) as file, io.TextIOWrapper(file, encoding) as text:
            yield text
    except UnicodeError:
        raise InputError(
            f"{path}: part of the file is not valid {encoding.replace('_', '-')} text; set "
            "data.encoding to its encoding, or save it as UTF-8"
        ) from None


def read_workbook(path: Path, stated: str | None, forced: bool) -> tuple[str, str | None]:
    """A sheet as CSV, and its name if the workbook had others to choose from."""
    from python_calamine import CalamineError, CalamineWorkbook

    _check_workbook_size(path)
    try:
        with reading(path), path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if stated and forced and stated not in book.sheet_names:
            raise InputError(
                f'{path}: has no sheet "{stated}"; set data.sheet to one of '
                + ", ".join(book.sheet_names)
            )
        names = [stated] if stated and stated in book.sheet_names else book.sheet_names
        merges = path.suffix.lower() != ".ods"
        loaded = (book.get_sheet_by_name(name, load_merged_cells=merges) for name in names)
        sheets = [sheet for sheet in loaded if sheet.height]
    except CalamineError as error:
        raise InputError(
            f"{path}: cannot be read as a workbook ({error}); if it is an archive, unpack it"
        ) from None
    if not sheets:
        return "", None
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    rows, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        # A cell merged down a column holds its value for each of those rows.
        if first >= top and 0 <= column - left < sheet.width:
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    # Blank lines above keep line numbers equal to the sheet's row numbers.
    text = io.StringIO()
    text.write("\n" * top)
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue(), sheet.name if len(sheets) > 1 else None


def _cell(value: object) -> object:
    # A workbook stores the class 3 as 3.0.
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _check_workbook_size(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        return
    with open_zip(path) as archive:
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
