"""Pictures that are labelled by the folders they are in."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nirtrain.data.cells import Column, Frame
from nirtrain.data.read.listing import Split, pictures, split_folders, subfolders
from nirtrain.data.read.masks import masks_among
from nirtrain.errors import DoubtError, InputError

NO_CLASSES = (
    "found no class folders with pictures; give a folder laid out like cat/1.jpg, dog/2.jpg, or a "
    "table of file names and labels. `nirtrain init` finds the array files in a folder, and "
    "`nirtrain predict` takes pictures that have no labels"
)


def list_class_folders(
    roots: Sequence[Path], split: Split, skip_masks: bool | None = False
) -> tuple[Frame, list[str], list[str]]:
    """Return a frame of the labels, the pictures' paths, and notes on what was left out.

    If `skip_masks` is None, a mask among the pictures raises a `DoubtError`.
    """
    paths: list[str] = []
    names: dict[str, int] = {}
    codes: list[int] = []
    notes = []
    for root in roots:
        if not root.is_dir():
            raise InputError(f"{root}: {NO_CLASSES}")
        splits = split_folders(root)
        folder = splits.get(split) or [root, *splits.values()][-1]  # else test, if there is one
        notes += _left_out(folder, pictures(folder, deep=False), "in no class folder")
        for other in subfolders(root) if split == "train" and splits else []:
            if not any(path.is_relative_to(other) for path in splits.values()):
                where = f"in {other.name}/, which is not a split with class folders"
                notes += _left_out(root, pictures(other), where)
        all_masks: list[str] = []
        for class_folder in subfolders(folder):
            found = pictures(class_folder)
            masks = _masks_to_skip(found, skip_masks)
            all_masks += masks
            found = [path for path in found if path not in masks]
            if found:
                name = os.fsencode(class_folder.name).decode(errors="replace")
                name = unicodedata.normalize("NFC", name)  # a Mac spells accents another way
                paths += found
                codes += [names.setdefault(name, len(names))] * len(found)
        notes += _left_out(folder, all_masks, "as masks of other pictures")
    if not paths:
        raise InputError(f"{roots[0]}: {NO_CLASSES}")
    labels = Column.of_words("label", np.array(codes, np.int32), list(names))
    return Frame(str(roots[0]), [labels], paths.__getitem__), paths, notes


def _masks_to_skip(paths: Sequence[str], skip_masks: bool | None) -> set[str]:
    masks = [] if skip_masks is False else masks_among(paths)
    if masks and skip_masks is None:
        raise DoubtError(
            f"{masks[0]}: looks like the mask of another picture, as it has that picture's name "
            "and few colours; move the masks away, or set data.skip_masks to true or false",
            [{"skip_masks": True}],
        )
    return set(masks)


def _left_out(folder: Path, paths: Sequence[str], where: str) -> list[str]:
    if not paths:
        return []
    noun = "picture" if len(paths) == 1 else "pictures"
    return [f"{folder.name}: left out {len(paths):,} {noun} {where}"]
