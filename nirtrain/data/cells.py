"""Columns of cells, as tables and label files hold them, and when two spellings are one value."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.errors import InputError

ALWAYS_GAPS = frozenset({"", "?", "nan", "n/a", "#n/a", "<na>", "\\n"})
# Among numbers these mean "missing", but among words each may be a real value.
GAPS = ALWAYS_GAPS | {
    "na",
    "n.a",
    "none",
    "null",
    "nil",
    "nat",
    "#nv",
    "-",
    "--",
    "\u2013",
    "\u2014",
    ".",
}

_DECIMAL = re.compile(r"(?:\+|(-))?0*(\d+)(?:(?:\.|,(?!\d{3}$))(\d*?)0*)?")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u00ad")) | {0x2019: "'", 0x2212: "-"}


def fold(word: str) -> str:
    """What spellings of one value share: `Yes`, `yes ` and `yes.`; or `1` and `1.0`."""
    word = " ".join(unicodedata.normalize("NFKC", word).translate(_INVISIBLE).casefold().split())
    if number := _DECIMAL.fullmatch(word):
        sign, whole, fraction = number.groups("")
        return f"{sign}{whole}.{fraction}".rstrip(".")
    return word.rstrip(". ") or word


def number_name(number: float) -> str:
    return np.format_float_positional(number + 0.0, trim="-")


def natural_order(key: str) -> tuple[bool, float, str]:
    """Sorts numbers by value, and before words."""
    is_number = bool(_DECIMAL.fullmatch(key))
    return not is_number, float(key.replace(",", ".")) if is_number else 0.0, key


@dataclass(frozen=True)
class Column:
    """Each cell is a number, a word, or both: `$5` keeps its spelling beside its value."""

    name: str
    numbers: NDArray[np.float64]
    """NaN where the cell is not a number."""

    codes: NDArray[np.int32]
    """Indices into `words`; -1 where the cell is only a number."""

    words: list[str]
    """Distinct spellings. A blank cell is the empty word."""

    unit: str = ""
    """What followed each number, such as `kg`."""

    @staticmethod
    def of_numbers(name: str, numbers: NDArray[np.float64]) -> "Column":
        return Column(name, numbers, np.broadcast_to(np.int32(-1), len(numbers)), [])

    @staticmethod
    def of_words(name: str, codes: NDArray[np.int32], words: list[str]) -> "Column":
        return Column(name, np.broadcast_to(np.nan, len(codes)), codes, words)

    @staticmethod
    def joined(parts: Sequence["Column"]) -> "Column":
        if len(parts) == 1:
            return parts[0]
        words = list(dict.fromkeys(word for part in parts for word in part.words))
        index = {word: code for code, word in enumerate(words)}
        codes = [part.per_cell([index[word] for word in part.words], -1) for part in parts]
        numbers = np.concatenate([part.numbers for part in parts])
        return Column(parts[0].name, numbers, np.concatenate(codes), words, parts[0].unit)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def has_numbers(self) -> bool:
        return not np.isnan(self.numbers).all()

    def take(self, rows: NDArray[np.int64]) -> "Column":
        return replace(self, numbers=_take(self.numbers, rows), codes=_take(self.codes, rows))

    def per_cell(self, per_word: Sequence[int], otherwise: int) -> NDArray[np.int32]:
        return np.array([*per_word, otherwise], np.int32).take(self.codes)

    def spelt(self) -> "Column":
        """The same column with a word for every cell."""
        bare = self.codes < 0
        if not bare.any():
            return self
        values, inverse = np.unique(self.numbers[bare], return_inverse=True)
        codes = self.codes.copy()
        codes[bare] = inverse + len(self.words)
        return replace(self, codes=codes, words=self.words + list(map(number_name, values)))

    def counts(self) -> NDArray[np.int64]:
        """How many cells have each word."""
        return np.bincount(self.codes + 1, minlength=len(self.words) + 1)[1:]

    def other_words(self) -> dict[int, int]:
        """The code and the count of each word that is not a number."""
        if not self.words:
            return {}
        counts = np.bincount(self.codes[np.isnan(self.numbers)], minlength=len(self.words))
        used = np.flatnonzero(counts)
        return dict(zip(used.tolist(), counts[used].tolist(), strict=True))

    def first_row(self, codes: Sequence[int]) -> int:
        return int(np.isin(self.codes, codes).argmax())


def _take(values: NDArray[Any], rows: NDArray[np.int64]) -> NDArray[Any]:
    is_constant = values.strides == (0,)
    return np.broadcast_to(values[0], len(rows)) if is_constant else values.take(rows)


@dataclass(frozen=True)
class Frame:
    """Columns of one length, and where they came from."""

    origin: str
    columns: list[Column]
    locate: Callable[[int], str]
    """A row's place, for an error: the file and the line."""

    gap_words: frozenset[str] = ALWAYS_GAPS
    """Folded words that mean "missing" even among other words."""

    named: bool = True
    """False when the file has no header."""

    notes: list[str] = field(default_factory=list)

    @staticmethod
    def joined(parts: Sequence["Frame"]) -> "Frame":
        """One frame below another; all have the same columns."""
        starts = np.cumsum([0, *map(len, parts)])
        locators = [part.locate for part in parts]

        def locate(row: int) -> str:
            index = int(np.searchsorted(starts, row, "right")) - 1
            return locators[index](row - int(starts[index]))

        pieces = zip(*(part.columns for part in parts), strict=True)
        return replace(
            parts[0],
            columns=[Column.joined(column) for column in pieces],
            locate=locate,
            gap_words=frozenset().union(*(part.gap_words for part in parts)),
            notes=[note for part in parts for note in part.notes],
        )

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def short_name(self) -> str:
        return PurePath(self.origin).name

    def take(self, rows: NDArray[np.int64]) -> "Frame":
        return replace(
            self,
            columns=[column.take(rows) for column in self.columns],
            locate=lambda row: self.locate(int(rows[row])),
        )

    def reject(self, column: Column, row: int, problem: str) -> InputError:
        code = column.codes[row]
        cell = column.words[code] if code >= 0 else number_name(column.numbers[row])
        cell = " ".join(cell.split())
        shown = cell if len(cell) <= 40 else cell[:37] + "..."
        return InputError(f'{self.locate(row)}: "{shown}" in column "{column.name}" {problem}')
