"""Finding the pictures that a table's column names, with or without their suffix."""

import os
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice, product
from pathlib import Path
from urllib.parse import unquote

from nirtrain.data.cells import Column, Frame
from nirtrain.data.read.listing import PICTURES, READABLE, subfolders
from nirtrain.data.read.table import Table
from nirtrain.errors import InputError

SUFFIXES = dict.fromkeys([".jpg", ".png", *sorted(READABLE), *sorted(map(str.upper, READABLE))])
MOST_FOLDERS = 200
SPLIT_WORD = re.compile("train|test|val")


def picture_folder(table: Table, column: Column, stated: Path | None, binds: bool) -> Path:
    """Return the folder of the pictures that a column names.

    Training and test pictures often share their names. So `stated` is taken on trust only if
    `binds` says that it was given for this table.
    """
    if stated and binds:
        return stated
    names = file_names(column.take(slice(20)))
    near = folders_near(table)
    found = folders_with(names, [*near, *([stated] if stated else [])])
    split = SPLIT_WORD.search(Path(table.origin).name.lower())
    if len(found) > 1 and split:
        found = [x for x in found if split[0] in str(x).removeprefix(str(near[0])).lower()] or found
    if len(found) == 1:
        return found[0]
    where = f"both {found[0]} and {found[1]} have" if found else "no folder near the table has"
    raise InputError(f'{table.origin}: {where} the picture "{names[0]}"; set data.picture_folder')


def picture_paths(frame: Frame, column: Column, folders: Sequence[Path]) -> list[str]:
    paths: list[str] = []
    origins: dict[str, str] = {}
    for row, (name, folder) in enumerate(zip(file_names(column), folders, strict=True)):
        path, origin = _find(folder, name)
        if not path:
            raise frame.reject(
                column, row, f"is not a picture in {folder}; correct or remove the row"
            )
        if origins.setdefault(path, origin) != origin:
            raise frame.reject(column, row, f"and another path both lead to {path}; correct them")
        paths.append(path)
    return paths


def file_names(column: Column) -> list[str]:
    names = (text.strip().replace("\\", "/") for text in column.texts())
    return [unquote(name.partition("?")[0]) if "://" in name else name for name in names]


def _find(folder: Path, name: str) -> tuple[str, str]:
    """Return the file that the longest ending of `name` names, and the rest of the name.

    Both are empty if there is no such file.
    """
    endings = [""] if name.lower().endswith(PICTURES) else SUFFIXES
    for start in re.finditer("(?:^|(?<=/))(?=.)", name):
        tail = name[start.end() :]
        # A Mac spells accents another way, and pandas adds .0 to ids if some were missing.
        accents = (unicodedata.normalize(form, tail) for form in ("NFC", "NFD"))
        stems = dict.fromkeys([tail, *accents, tail.removesuffix(".0")])
        for stem, ending in product(stems, endings):
            # `Path` is slow, and raises an error for a long name.
            path = os.path.join(folder, stem + ending)  # noqa: PTH118
            if os.path.isfile(path):  # noqa: PTH113
                return path, name[: start.end()]
    return "", ""


def folders_near(table: Table) -> list[Path]:
    """Return the table's folder, and the folders up to two levels below it."""
    folders = [Path(table.origin).absolute().parent]
    for folder in islice(folders, MOST_FOLDERS):
        with suppress(InputError):
            if len(folder.parts) < len(folders[0].parts) + 2:
                folders += subfolders(folder)
    return folders[:MOST_FOLDERS]


def folders_with(names: Sequence[str], folders: Sequence[Path]) -> list[Path]:
    """Return the folders that have most of the pictures, by the longest endings of the names."""
    found: dict[int, dict[Path, Path]] = {}
    for folder in folders:
        hits = (_find(folder, name) for name in names[:3])
        path, origin = next((hit for hit in hits if hit[0]), ("", ""))
        # Training and test pictures often share their names, so test/1.jpg is not train/1.jpg.
        said, here = (set(SPLIT_WORD.findall(Path(x).name.lower())) for x in (origin, folder))
        fits = path and (said <= here or not here)
        if fits and sum(bool(_find(folder, name)[0]) for name in names) > len(names) / 2:
            found.setdefault(origin.count("/"), {}).setdefault(Path(path).resolve(), folder)
    return list(found[min(found)].values()) if found else []
