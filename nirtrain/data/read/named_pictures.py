"""Finding the pictures that a table's column names, with or without their suffix."""

import os
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from nirtrain.data.cells import Column, Frame
from nirtrain.data.read.listing import PICTURES, READABLE, subfolders
from nirtrain.data.read.table import Table
from nirtrain.errors import InputError

SUFFIXES = sorted(READABLE | {suffix.upper() for suffix in READABLE})
MOST_FOLDERS = 200
FIRST_COLUMNS = 3
WHOLE_FLOAT = re.compile(r"^(\d+)\.0$")
"""As pandas saves ids that once had a gap among them."""

SPLIT_WORD = re.compile("train|test|val")


def picture_column(table: Table, stated: Path | None) -> int | None:
    """The column that names a picture near the table for each row, if there is one."""
    frame = next(table.frames(range(len(table.names))))
    folders = [stated] if stated else _near(table)
    for index, column in enumerate(frame.columns):
        names = _names(column.take(slice(20)))
        # In a wide table, bare numbers that match some pictures' names are a coincidence.
        is_id = (len(table.names) if names[0].isdigit() else index + 1) <= FIRST_COLUMNS
        has_suffix = names[0].lower().endswith(PICTURES)
        is_likely = (is_id or has_suffix) and len(set(names)) > 0.75 * len(names)
        # Beside labels alone, file names can be nothing else, wherever the files have gone.
        if is_likely and ((has_suffix and len(table.names) == 2) or _holders(names, folders)):
            return index
    return None


def picture_folder(table: Table, column: Column, stated: Path | None, binds: bool) -> Path:
    """Training and test pictures often share their names, so `stated` binds only its own table."""
    if stated and binds:
        return stated
    names, near = _names(column.take(slice(20))), _near(table)
    found = _holders(names, [*near, *([stated] if stated else [])])
    split = SPLIT_WORD.findall(Path(table.origin).name.lower())[:1]
    namesakes = [
        folder
        for folder in found
        if split and split[0] in SPLIT_WORD.findall(str(folder).removeprefix(str(near[0])).lower())
    ]
    if len(found) > 1 and len(namesakes) != 1:
        raise InputError(
            f"{table.origin}: both {found[0]} and {found[1]} have pictures of these names; set "
            "data.picture_folder, or put the folder's name before each"
        )
    if not found:
        raise InputError(
            f'{table.origin}: found no picture "{names[0]}" beside the table, or in a folder '
            "there; set data.picture_folder"
        )
    return (namesakes or found)[0]


def picture_paths(frame: Frame, column: Column, folders: Sequence[Path]) -> list[str]:
    paths, suffix = [], ""
    for row, (name, folder) in enumerate(zip(_names(column), folders, strict=True)):
        if not (path := _find(folder, name, suffix)):
            raise frame.reject(column, row, f"is no picture in {folder}; correct it, or remove it")
        paths.append(path)
        suffix = path[path.rfind(".") :]
    return paths


def _names(column: Column) -> list[str]:
    return [WHOLE_FLOAT.sub(r"\1", text.strip()) for text in column.texts()]


def _find(folder: Path, name: str, likely: str = "") -> str | None:
    """Windows has its own slashes, and a Mac spells accents another way."""
    endings = [""] if name.lower().endswith(PICTURES) else [likely] * bool(likely) + SUFFIXES
    spellings = (unicodedata.normalize(form, name.replace("\\", "/")) for form in ("NFC", "NFD"))
    paths = (
        os.path.join(folder, spelling + ending)  # noqa: PTH118 - Path is slow, and raises for a long name
        for spelling in dict.fromkeys([name, *spellings])
        for ending in endings
    )
    return next(filter(os.path.isfile, paths), None) if name else None


def _near(table: Table) -> list[Path]:
    """The table's folder, and two levels below it."""
    folders = [Path(table.origin).absolute().parent]
    for folder in islice(folders, MOST_FOLDERS):
        with suppress(InputError):
            if len(folder.parts) < len(folders[0].parts) + 2:
                folders += subfolders(folder)
    return folders[:MOST_FOLDERS]


def _holders(names: Sequence[str], folders: Sequence[Path]) -> list[Path]:
    """Those that have most of the pictures. With absolute names, any one of them will do."""
    found: dict[Path, Path] = {}
    for folder in folders:
        if any(_find(folder, name) for name in names[:3]):
            paths = [path for name in names if (path := _find(folder, name))]
            if len(paths) > len(names) / 2:
                found.setdefault(Path(paths[0]).resolve(), folder)
    return list(found.values())
