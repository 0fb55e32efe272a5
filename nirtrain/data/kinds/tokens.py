"""Cutting text into hashed tokens (Weinberger et al. 2009), many cells at a time.

The manual's page on exporting has the same steps for one cell.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from nirtrain.data.kinds.base import Stored
from nirtrain.data.words import LOOKALIKES

BITS = 18
SLOTS = 2 << BITS
"""The first half is for words and pairs of words, and the second for runs of 3 and 4 characters."""
BASE = 0x9E3779B1
_INVERSE = pow(BASE, -1, 2**32)
BLANK = "   "
"""The text that stands for an empty cell."""
_ALPHABETS = range(0xC0, 0x2000)
_WORD = re.compile(r"[0-9a-z\xc0-\u1fff]+|\S")

Texts = NDArray[np.object_]


class Tokenizer(Stored):
    """The rules for cutting a cell into words. A run saves them, so its tokens never change."""

    longest: PositiveInt = 100_000
    """The most characters of a cell that are read."""
    folds: bool = True
    """Whether letters are folded as in a category, and the punctuation of every script is split
    off. Otherwise they are only put in lower case."""

    def spaced(self, cell: str) -> str:
        """Return the cell's words, each between spaces.

        A sign is a word, and so is each character of a script such as Chinese.
        """
        plain = unicodedata.normalize("NFKC", cell[: self.longest])
        if self.folds and not plain.isascii():
            plain = plain.translate(_replacements()).casefold()
        else:
            plain = plain.lower()
        words = _WORD.findall(plain[: self.longest])
        return f" {' '.join(words)} " if words else BLANK


@cache
def _replacements() -> dict[int, str | None]:
    """Return a table that replaces lookalikes, and puts spaces round the signs among letters."""
    signs = (code for code in _ALPHABETS if unicodedata.category(chr(code))[0] in "PS")
    return {code: f" {chr(code)} " for code in signs} | LOOKALIKES


@dataclass(frozen=True)
class Bags:
    """A sparse matrix of ones. None of its rows, the bags, is empty."""

    slots: NDArray[np.integer]
    """The column of each 1, in the order of the rows."""
    owners: NDArray[np.intp]
    """The row of each 1."""
    starts: NDArray[np.intp]
    """The index in `slots` at which each row begins."""

    @staticmethod
    def of(texts: Sequence[str] | Texts) -> "Bags":
        """Return two bags for each spaced text: one of its words, and one of its runs."""
        codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
        cells = np.repeat(np.arange(len(texts)), [len(text) for text in texts])
        # A hash is a polynomial in BASE, so any stretch's comes from two running sums.
        powers = np.full(len(codes), BASE, np.uint32).cumprod(dtype=np.uint32)
        inverses = np.full(len(codes), _INVERSE, np.uint32).cumprod(dtype=np.uint32)
        sums = np.cumulative_sum(codes * powers * BASE, dtype=np.uint32, include_initial=True)

        # A token reaches from one mark to a later one: over words, or over characters.
        spaces = np.flatnonzero(codes == ord(" "))
        places = np.arange(len(codes))
        keys = []
        for half, marks, reach in (0, spaces, 1), (0, spaces, 2), (1, places, 2), (1, places, 3):
            first, last = marks[:-reach], marks[reach:]
            hashes = (sums[last + 1] - sums[first]) * inverses[first] >> 32 - BITS
            owners = cells[first]
            keys.append(((2 * owners + half) << BITS | hashes)[owners == cells[last]])
        ordered = np.sort(np.concatenate(keys))
        ordered = ordered[_firsts(ordered)]
        owners = ordered >> BITS
        return Bags(ordered & SLOTS - 1, owners, _firsts(owners))

    def renumbered(self, places: NDArray[np.int32]) -> "Bags":
        """Return the same bags, with each slot replaced by its entry in `places`."""
        return replace(self, slots=places.take(self.slots))

    def sums(self, values: NDArray[Any], dtype: Any = None) -> NDArray[Any]:
        """Return the sum over each bag of `values`, whose last axis is the slots."""
        return np.add.reduceat(values.take(self.slots, -1), self.starts, -1, dtype)


def pieces(texts: Sequence[str] | Texts, characters: int = 2**17) -> list[slice]:
    """Cut the texts into pieces of about so many characters, so that bags take bounded memory."""
    if len(texts) == 1:
        return [slice(1)]
    starts = _firsts(np.cumsum([len(text) for text in texts]) // characters).tolist()
    return list(map(slice, starts, [*starts[1:], len(texts)]))


def _firsts(ordered: NDArray[Any]) -> NDArray[np.intp]:
    return np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
