"""Columns of cells as a source holds them, before anything is decided about their meaning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import PurePath
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nirtrain.errors import InputError

Holds = Literal[
    "text", "strings", "categories", "booleans", "integers", "floats",
    "dates", "instants", "durations", "lists", "pictures", "tensors",
]  # fmt: skip
"""The type that a source gives a column. `text` is a text file's, which has none; `instants` are
dates with a time zone."""

TIMES = ("dates", "instants", "durations")
SAMPLE = 100
EXACT_INTEGERS = 2**53
"""Larger integers are held as words, since a float would lose their last digits."""
Rows = NDArray[np.int64] | slice


class Column:
    """A column of cells. Each is a value, which the source typed, or a word, which is text.

    A blank cell is the empty word. Each different word is stored once, and cells refer to it by its
    index, which is called a code.
    """

    original: Any = None
    """The Arrow array of a typed source, kept so that the column can be written out unchanged."""

    def __init__(
        self,
        name: str,
        values: NDArray[np.floating[Any]],
        codes: NDArray[np.int32],
        words: list[str],
        holds: Holds,
    ) -> None:
        self.name = name
        self.values = values
        """Numbers, or seconds for times; NaN where the cell is a word."""
        self._spelling = codes, words
        self.holds = holds

    @staticmethod
    def of_values(name: str, values: NDArray[np.floating[Any]], holds: Holds) -> "Column":
        is_missing = np.isnan(values)
        if is_missing.any():
            return Column(name, values, is_missing.astype(np.int32) - 1, [""], holds)
        return Column(name, values, repeated(np.int32(-1), len(values)), [], holds)

    @staticmethod
    def of_words(
        name: str, codes: NDArray[np.int32], words: list[str], holds: Holds = "text"
    ) -> "Column":
        return Column(name, repeated(np.nan, len(codes)), codes, words, holds)

    @staticmethod
    def of_categories(values: "Column", codes: NDArray[Any]) -> "Column":
        """Return a column whose `codes` are indices into `values`. A code of -1 is blank."""
        words = [*values.texts(), ""]
        return Column.of_words(
            values.name, codes.astype(np.int32) % len(words), words, "categories"
        )

    @property
    def codes(self) -> NDArray[np.int32]:
        """Each cell's index into `words`, or -1 if the cell is a value."""
        return self._spelling[0]

    @property
    def words(self) -> list[str]:
        return self._spelling[1]

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Rows) -> "Column":
        values = take(self.values, rows)
        codes = take(self.codes, rows)
        return Column(self.name, values, codes, self.words, self.holds)

    def followed_by(self, others: Sequence["Column"]) -> "Column":
        parts = [self, *others]
        typed = {part.holds for part in parts if (part.codes < 0).any()}
        if len(typed) > 1 and typed != {"integers", "floats"}:
            parts = [part.as_words() for part in parts]
        words = list(dict.fromkeys(word for part in parts for word in part.words))
        index = {word: code for code, word in enumerate(words)}
        codes = [part.per_cell([index[word] for word in part.words], -1) for part in parts]
        values = np.concatenate([part.values for part in parts])
        return Column(
            self.name, values, np.concatenate(codes), words, min(typed, default=self.holds)
        )

    def with_plain_cells(self, kind: Literal[".", ",", "iso"]) -> "Column":
        """Return the column with plain numbers or ISO dates as values, where that is quicker.

        `kind` is the numbers' decimal mark, or "iso". Only a large text column gains by it.
        """
        return self

    def per_cell(self, per_word: Sequence[int], otherwise: int) -> NDArray[np.int32]:
        return np.array([*per_word, otherwise], np.int32).take(self.codes)

    def filled(self, per_word: Sequence[float] | NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the values, with the given number in place of each word."""
        if not self.words:
            return self.values.astype(np.float64, copy=False)
        return np.where(self.codes < 0, self.values, np.append(per_word, np.nan).take(self.codes))

    def as_words(self) -> "Column":
        """Return the column with every cell as a word."""
        bare = self.codes < 0
        if not bare.any():
            return self
        values, inverse = np.unique(self.values[bare], return_inverse=True)
        codes = self.codes.copy()
        codes[bare] = inverse + len(self.words)
        words = self.words + [value_name(value, self.holds) for value in values]
        column = Column.of_words(self.name, codes, words, self.holds)
        column.original = self.original
        return column

    def texts(self) -> list[str]:
        """Return each cell as text."""
        column = self.as_words()
        return [column.words[code] for code in column.codes.tolist()]

    def counts(self) -> list[int]:
        """Return how many cells have each word."""
        if not self.words:
            return []
        return list(np.bincount(self.codes + 1, minlength=len(self.words) + 1)[1:].tolist())

    @cached_property
    def sample(self) -> list[str]:
        """The words of some cells that are not blank, from all over the column."""
        codes = self.codes[:: len(self) // SAMPLE + 1].tolist() if self.words else []
        words = (self.words[code].strip() for code in codes if code >= 0)
        return list(filter(None, words))

    def blanks(self) -> NDArray[np.bool_]:
        return self.where([not word.strip() for word in self.words])

    def where(self, per_word: Any, typed: bool = False) -> NDArray[np.bool_]:
        """Return for each cell the flag of its word, or `typed` if the cell is a value."""
        return self.per_cell(per_word, typed).astype(bool)

    def may_hold(self, characters: str) -> bool:
        """Return whether any of the characters may be in some word."""
        text = "".join(self.words)
        return any(character in text for character in characters)

    def first_row(self, codes: Sequence[int]) -> int:
        return int(np.isin(self.codes, codes).argmax())

    def cell(self, row: int) -> str:
        code = int(self.codes[row])
        return self.words[code] if code >= 0 else value_name(self.values[row], self.holds)


class ZonedColumn(Column):
    """Dates with a time zone. The values are in UTC."""

    def __init__(self, instants: Column, zones: NDArray[np.object_]) -> None:
        super().__init__(instants.name, instants.values, instants.codes, instants.words, "instants")
        self.zones = zones
        """Each cell's zone: a `tzinfo`, or a name such as Europe/Vienna or +01:00."""

    def take(self, rows: Rows) -> "ZonedColumn":
        return ZonedColumn(super().take(rows), take(self.zones, rows))

    def followed_by(self, others: Sequence[Column]) -> Column:
        joined = super().followed_by(others)
        zones = [part.zones for part in (self, *others) if isinstance(part, ZonedColumn)]
        return ZonedColumn(joined, np.concatenate(zones)) if len(zones) > len(others) else joined


class TensorColumn(Column):
    """An array with a sample for each cell: (cells, height, width, channels)."""

    def __init__(self, name: str, array: NDArray[Any], channels_first: bool = False) -> None:
        super().__init__(name, repeated(np.nan, len(array)), np.empty(0, np.int32), [], "tensors")
        self.array = array
        self.channels_first = channels_first

    def take(self, rows: Rows) -> "TensorColumn":
        return TensorColumn(self.name, self.array[rows], self.channels_first)

    def followed_by(self, others: Sequence[Column]) -> "TensorColumn":
        arrays = [part.array for part in (self, *others) if isinstance(part, TensorColumn)]
        return TensorColumn(self.name, np.concatenate(arrays), self.channels_first)


class PictureColumn(Column):
    """The names of picture files, each with the folder that it is looked for in, or None."""

    def __init__(self, names: Column, folders: NDArray[np.object_]) -> None:
        names = names.as_words()
        super().__init__(names.name, names.values, names.codes, names.words, "pictures")
        self.names = names
        self.folders = folders

    @staticmethod
    def of_paths(paths: Sequence[str]) -> "PictureColumn":
        names = Column.of_words("file", np.arange(len(paths), dtype=np.int32), list(paths))
        return PictureColumn(names, repeated(None, len(paths)))

    def take(self, rows: Rows) -> "PictureColumn":
        return PictureColumn(self.names.take(rows), self.folders[rows])

    def followed_by(self, others: Sequence[Column]) -> "PictureColumn":
        folders = [part.folders for part in (self, *others) if isinstance(part, PictureColumn)]
        return PictureColumn(self.names.followed_by(others), np.concatenate(folders))


def value_name(value: Any, holds: Holds = "floats") -> str:
    """Return a value as text, with the fewest digits for its type: a float32 0.1 is "0.1"."""
    if holds in ("dates", "instants"):
        moment = str(np.datetime64(round(value), "s")).replace("T", " ")
        return f"{moment}Z" if holds == "instants" else moment.removesuffix(" 00:00:00")
    if holds == "durations":
        minutes, seconds = divmod(abs(round(value)), 60)
        sign = "-" if value < 0 else ""
        return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return np.format_float_positional(value + 0, trim="-")


@lru_cache(16, typed=True)
def repeated(value: Any, count: int) -> NDArray[Any]:
    """Return a read-only array of one value. It takes no memory, and columns can share it."""
    return np.broadcast_to(value, count)


def take(values: NDArray[Any], rows: Rows) -> NDArray[Any]:
    if isinstance(rows, slice):
        return values[rows]
    is_constant = values.strides == (0,)
    return np.broadcast_to(values[0], len(rows)) if is_constant else values.take(rows)


@dataclass(frozen=True)
class Frame:
    """Columns of one length, and where they came from."""

    origin: str
    columns: list[Column]
    locate: Callable[[int], str]
    """A function that gives a row's place for an error message, such as its file and line."""

    @staticmethod
    def joined(parts: Sequence["Frame"]) -> "Frame":
        """Return the frames one below another. They must have the same columns."""
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *map(len, parts)])
        locators = [part.locate for part in parts]

        def locate(row: int) -> str:
            index = int(np.searchsorted(starts, row, "right")) - 1
            return locators[index](row - int(starts[index]))

        pieces = zip(*(part.columns for part in parts), strict=True)
        columns = [first.followed_by(others) for first, *others in pieces]
        return Frame(parts[0].origin, columns, locate)

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def short_name(self) -> str:
        return PurePath(self.origin).name

    def take(self, rows: Rows) -> "Frame":
        chosen = range(len(self))[rows] if isinstance(rows, slice) else rows
        locate = self.locate  # so that the new frame does not keep this one's columns alive
        columns = [column.take(rows) for column in self.columns]
        for taken, column in zip(columns, self.columns, strict=True):
            if column.original is not None and isinstance(rows, slice):
                taken.original = column.original[rows]
        return replace(self, columns=columns, locate=lambda row: locate(int(chosen[row])))

    def reject(self, column: Column, row: int, problem: str) -> InputError:
        cell = " ".join(column.cell(row).split())
        shown = cell if len(cell) <= 40 else cell[:37] + "..."
        return InputError(f'{self.locate(row)}: "{shown}" in column "{column.name}" {problem}')
