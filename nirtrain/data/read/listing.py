"""Listing a folder's splits, classes and pictures, or the parts of a table."""

import os
import re
from itertools import product
from pathlib import Path
from typing import Literal

from nirtrain.data.read.files import reading

Split = Literal["train", "validation", "test"]

SPLIT_NAMES: dict[Split, tuple[str, ...]] = {
    "train": ("train", "training"),
    "validation": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
}
READABLE = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".jp2", ".tga"),
}
# These count as pictures so that they are refused, not passed over.
UNREADABLE = {
    *(".heic", ".heif", ".hif", ".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf"),
    *(".rw2", ".raw", ".dcm", ".exr", ".psd", ".svg"),
}
PICTURES = tuple(READABLE | UNREADABLE)
_PART = re.compile(r"(?i)^part[-.]|\.(?:parquet|parq|pq)$")


def is_picture(path: Path) -> bool:
    return path.name.lower().endswith(PICTURES)


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    with reading(folder), os.scandir(folder) as entries:
        hidden = (".", "__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN")
        return sorted((e for e in entries if not e.name.startswith(hidden)), key=lambda e: e.name)


def subfolders(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in _visible(folder) if entry.is_dir()]


def pictures(folder: Path, *, deep: bool = True, above: tuple[Path, ...] = ()) -> list[str]:
    """Return the pictures in a folder and below it, in the order of their names."""
    real = folder.resolve()
    if real in above:
        return []
    found: list[str] = []
    for entry in _visible(folder):
        if entry.is_dir():
            found += pictures(Path(entry.path), above=(*above, real)) if deep else []
        elif entry.name.lower().endswith(PICTURES):
            found.append(entry.path)
    return found


def split_folders(folder: Path) -> dict[Split, Path]:
    """Return the folders such as `train/` and `test/`, if they are splits and not classes."""
    folders = subfolders(folder)
    # Names that differ only in the word for the split, as `seg_train` and `seg_test` do.
    families: dict[tuple[str, str], dict[Split, Path]] = {("", ""): {}}
    for split, words in SPLIT_NAMES.items():
        for word, path in product(words, folders):
            before, match, after = path.name.lower().partition(word)
            if match:
                families.setdefault((before, after), {})[split] = _unwrapped(path)
    found, *affixed = families.values()
    if "train" not in found:
        found = next((splits for splits in affixed if "train" in splits and len(splits) > 1), found)
    # Beside "bus", a folder of pictures called "train" is a class; beside "test" alone it is not.
    if len(found) == len(folders) > 1 and "train" in found and not subfolders(found["train"]):
        return {"train": found["train"]}
    return {split: path for split, path in found.items() if subfolders(path)}


def _unwrapped(folder: Path) -> Path:
    """Return the inner folder of `train/train/`, which unpacking an archive often gives."""
    inner = folder / folder.name
    return inner if subfolders(folder) == [inner] and subfolders(inner) else folder


def table_parts(folder: Path) -> list[Path]:
    """Return the parts of a table that Spark, Dask or Arrow saved as a folder, or else none."""
    found: list[Path] = []
    for entry in _visible(folder):
        if entry.name.startswith("_"):  # such as _SUCCESS and _metadata
            continue
        if entry.is_dir() and "=" in entry.name:
            found += table_parts(Path(entry.path))
        elif entry.is_dir() or not _PART.search(entry.name):
            return []
        elif entry.stat().st_size:
            found.append(Path(entry.path))
    return sorted(found, key=_part_order)


def _part_order(path: Path) -> str:
    """Return a key that puts part.10 after part.9, and is the same on every system."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.as_posix())
