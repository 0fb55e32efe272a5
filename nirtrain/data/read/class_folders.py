"""Pictures that are labelled by the folders they are in."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nirtrain.data.cells import Column, Frame
from nirtrain.data.read.listing import Split, pictures, split_folders, subfolders
from nirtrain.errors import InputError


def list_class_folders(roots: Sequence[Path], split: Split) -> tuple[Frame, list[str], list[str]]:
    """A frame of the labels, the pictures' paths, and notes on what was left out."""
    paths: list[str] = []
    names: dict[str, int] = {}
    codes: list[int] = []
    notes = []
    for root in roots:
        folder = _split_folder(root, split)
        if loose := pictures(folder, deep=False):
            notes.append(f"{folder.name}: left out {_counted(loose)} in no class folder")
        if split == "train" and folder != root:
            notes += _unused_folders(root)
        for class_folder in subfolders(folder):
            if found := pictures(class_folder):
                name = os.fsencode(class_folder.name).decode(errors="replace")
                name = unicodedata.normalize("NFC", name)  # a Mac spells accents another way
                paths += found
                codes += [names.setdefault(name, len(names))] * len(found)
    if not paths:
        raise _no_classes(roots[0])
    labels = Column.of_words("label", np.array(codes, np.int32), list(names))
    return Frame(str(roots[0]), [labels], paths.__getitem__), paths, notes


def _unused_folders(root: Path) -> list[str]:
    """A note for each folder of pictures beside the splits, such as an unlabelled `test/`."""
    used = {root / path.relative_to(root).parts[0] for path in split_folders(root).values()}
    return [
        f"{root.name}: left out {_counted(found)} in {folder.name}/, which is not a split with "
        "class folders"
        for folder in subfolders(root)
        if folder not in used and (found := pictures(folder))
    ]


def _counted(paths: Sequence[str]) -> str:
    return f"{len(paths):,} picture{'s' * (len(paths) > 1)}"


def _split_folder(root: Path, split: Split) -> Path:
    if not root.is_dir():
        raise _no_classes(root)
    held = split_folders(root)
    order: tuple[Split, ...] = (split, "test", "validation", "train")
    return next((held[name] for name in order if name in held), root)


def _no_classes(root: Path) -> InputError:
    return InputError(
        f"{root}: found no class folders with pictures; give a folder laid out like cat/1.jpg, "
        "dog/2.jpg, or a table of file names and labels. `nirtrain init` finds the array files "
        "in a folder, and `nirtrain predict` takes pictures that have no labels"
    )
