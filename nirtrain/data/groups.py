"""Recognizing the groups of `data.group` in another file."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.cells import Column
from nirtrain.data.words import ALWAYS_MISSING, bare_number, fold

NO_GROUP = 0
"""The key of a row whose cell is blank. Such a row is a group of its own."""


def group_keys(column: Column) -> NDArray[np.uint64]:
    """Return a 64-bit hash of each row's group, which is the same in every file."""
    cells = column.as_words()
    return np.array([_key(word) for word in cells.words], np.uint64)[cells.codes]


def _key(word: str) -> int:
    name = fold(word)
    if name in ALWAYS_MISSING:
        return NO_GROUP
    # One file may write as 7.0 or 007 the id that another writes as 7.
    name = bare_number(name) or name
    digest = hashlib.blake2b(name.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little")
