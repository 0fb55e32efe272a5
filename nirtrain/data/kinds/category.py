"""A column of categories. Its values are indices."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any, ClassVar, Literal, final

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeInt

from nirtrain.config.data import DataConfig
from nirtrain.data.cells import EXACT_INTEGERS, Column
from nirtrain.data.kinds.base import Fitting, Parsed, left_out, missing_summary
from nirtrain.data.kinds.protocol import USUAL_SHARE, ColumnKind, KindEncoder, RowValues, upright
from nirtrain.data.parser import Parser, stated_missing
from nirtrain.data.samples import Fields
from nirtrain.data.unfamiliar import Unfamiliar
from nirtrain.data.words import (
    BOOLEANS,
    MISSING_WORDS,
    Vocabulary,
    bare_number,
    commonest_spellings,
    fold,
)
from nirtrain.graph.onnx_builder import Graph
from nirtrain.graph.onnx_symbol import Symbol

UNSEEN = -1
MOST_ONE_HOT = 12
"""A category of more values is stored as an index, for which the model learns a vector."""
Indices = NDArray[np.int32]
_PLAIN_TYPES = {str, int, bool}


@final
class Category(ColumnKind):
    """A categorical column.

    It is one-hot over its `slots`, unless it is `indexed`. Then it has a single feature: the
    value's position in `values`, counted from 1, or 0 for any other value.
    """

    config_key: ClassVar[str] = "categorical"

    type: Literal["category"] = "category"
    values: list[str]
    """The categories. A missing value is the empty string, and comes first."""
    any_case: bool = False
    """Whether `m` is `M`. In a word, such as `male`, case never counts."""
    indexed: bool = False
    slots: NonNegativeInt = 0
    """The number of one-hot features. An unseen value sets the one after `values`, if any."""

    @property
    def width(self) -> int:
        return 1 if self.indexed else self.slots

    @property
    def feature_roles(self) -> Fields:
        return Fields(categories={0: len(self.values)} if self.indexed else {})

    @property
    def known_words(self) -> Collection[str]:
        return self.values

    @property
    def compared_features(self) -> Sequence[int]:
        return () if self.indexed else range(self.slots)

    def expects_new_values(self, features: NDArray[Any]) -> bool:
        """Return whether many values occur just once, as in a column of names (Good 1953)."""
        if self.indexed:
            counts = np.unique_counts(features).counts
        else:
            counts = np.count_nonzero(features, axis=0)
        return bool(np.count_nonzero(counts == 1) > max(USUAL_SHARE * len(features), 2))

    @property
    def blank(self) -> int:
        """The index of a missing value. It is one past `values` if training had none."""
        return 0 if self.values[0] == "" else len(self.values)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.values, self.any_case)

    @staticmethod
    def of(column: Column, missing_words: Collection[str], exact: bool) -> "Category":
        """Return a column's values. With `exact`, every spelling is a value of its own."""
        names = commonest_spellings(column.words, column.counts(), exact)
        values = list(dict.fromkeys("" if fold(name) in missing_words else name for name in names))
        any_case = not exact and len(set(map(fold, values))) == len(values)
        return Category(name=column.name, values=sorted(values, key=bool), any_case=any_case)

    @classmethod
    def infer_listed(cls, column: Column, parser: Parser) -> Parsed["Category"]:
        return Category.infer(column, parser, is_listed=True)

    @staticmethod
    def infer(column: Column, parser: Parser, is_listed: bool = False) -> Parsed["Category"]:
        cells = column.as_words()
        exact = is_listed or column.holds == "categories"
        kind = Category.of(cells, parser.missing_among_words(cells), exact)
        return Parsed(kind, kind.parse(cells, parser))

    def fit(self, indices: Indices, fitting: Fitting) -> Parsed["Category | None"]:
        counts = np.bincount(indices[fitting.rows], minlength=len(self.values))
        values = [value for value, count in zip(self.values, counts, strict=True) if count]
        if len(values) < 2:
            return left_out("empty" if values == [""] else "constant")
        indexed = len(values) > MOST_ONE_HOT
        kind = Category(
            name=self.name,
            values=values,
            any_case=self.any_case,
            indexed=indexed,
            slots=0 if indexed else len(values),
        )
        names = [value for value in values if value]
        few = len(names) <= 4 and sum(map(len, names)) <= 40
        summary = f"category: {', '.join(names)}" if few else f"category, {len(names):,} values"
        summary += missing_summary(int(np.count_nonzero(indices == self.blank)))
        if values != self.values:
            indices = np.array([kind.index(value) for value in self.values], np.int32)[indices]
        return Parsed(kind, indices, summary)

    def parse(self, column: Column, parser: Parser) -> Indices:
        if column.holds == "floats":
            problem = "has lost its last digits as a float; save the column as text or integers"
            parser.refuse(column, np.abs(column.values) >= EXACT_INTEGERS, problem)
        cells = column.as_words()
        missing_words = parser.missing(self.name)
        return cells.per_cell([self.index(word, missing_words) for word in cells.words], UNSEEN)

    def index(self, word: str, missing_words: Collection[str] = ()) -> int:
        found = self.vocabulary.find(word)
        if found != UNSEEN:
            return found
        key = fold(word)
        return self.blank if key in MISSING_WORDS or key in missing_words else UNSEEN

    def declare(self, graph: Graph) -> Symbol:
        return Symbol.input(graph, self.name, np.object_, (), 'a category; "" if missing')

    def spellings(self, missing_words: Collection[str]) -> dict[str, int]:
        """Return the usual spellings of each category and of a missing value, with indices."""
        cased: dict[str, None] = {}
        for value in (*self.values, *sorted({*MISSING_WORDS, *BOOLEANS, *missing_words}), "NaN"):
            for word in value, fold(value), bare_number(value) or value, f"{value}.0", f"{value}.":
                forms = word, word.lower(), word.upper(), word.title(), word.capitalize()
                cased |= dict.fromkeys(forms)
        words = map("".join, product(("", " "), cased, ("", " ")))
        indices = {word: self.index(word, missing_words) for word in words}
        return {word: index for word, index in indices.items() if index != UNSEEN}

    @classmethod
    def encoder(cls, columns: Sequence["Category"]) -> "CategoryEncoder":
        return CategoryEncoder(columns)


class CategoryEncoder(KindEncoder[Category]):
    """An encoder that gives the indexed columns' features, and then the one-hot columns'."""

    dtype = np.int32

    def __init__(self, columns: Sequence[Category]) -> None:
        super().__init__(columns)
        self._indexed = np.flatnonzero([column.indexed for column in columns])
        self._one_hot = [(at, slot) for at, slot in super().layout() if not columns[at].indexed]
        self._owners = np.array([at for at, _ in self._one_hot], np.intp)
        self._slots = upright((slot for _, slot in self._one_hot), np.int32)
        self._counts = upright((len(column.values) for column in columns), np.int32)
        self._blanks = upright((column.blank for column in columns), np.int32)

    @cached_property
    def _finders(self) -> list[tuple[str, Any]]:
        return [(column.name, column.vocabulary.find) for column in self.columns]

    def read_row(self, row: Mapping[str, Any], config: DataConfig) -> RowValues:
        indices: list[int] = []
        unread = []
        for name, find in self._finders:
            cell = row[name]
            index = find(str(cell)) if type(cell) in _PLAIN_TYPES else UNSEEN
            if index == UNSEEN:
                unread.append(len(indices))
            indices.append(index)
        return indices, unread

    def stack_symbols(self, inputs: Sequence[Symbol], config: DataConfig) -> Any:
        """Look each word up in a list of spellings, since ONNX cannot fold text."""
        indices = []
        for column, words in zip(self.columns, inputs, strict=True):
            spellings = column.spellings(stated_missing(config, column.name))
            indices.append(words.looked_up(spellings, UNSEEN))
        return super().stack_symbols(indices, config)

    def features(self, stacked: Any, found: Unfamiliar | None) -> list[Any]:
        unseen = stacked == UNSEEN
        if found:
            self._count(stacked, unseen, found)
        np.copyto(stacked, self._counts, where=unseen)
        blocks = []
        if len(self._indexed):
            from_one = (stacked + 1) * (stacked < self._counts)
            blocks.append(from_one.take(self._indexed, 0))
        if self._one_hot:
            blocks.append(stacked.take(self._owners, 0) == self._slots)
        return blocks

    def layout(self) -> list[tuple[int, int]]:
        return [(at, 0) for at in self._indexed.tolist()] + self._one_hot

    def _count(self, indices: Indices, unseen: NDArray[np.bool_], found: Unfamiliar) -> None:
        blank = indices == self._blanks
        if not np.count_nonzero(unseen | blank):
            return
        new = unseen.sum(axis=1).tolist()
        missing = blank.sum(axis=1).tolist()
        for at, column in enumerate(self.columns):
            found.cells[column.name, "unseen"] += new[at]
            found.cells[column.name, "missing"] += missing[at]
            if new[at]:
                found.add_strays(column.name, unseen[at])
            if missing[at] and column.blank == len(column.values):
                found.add_strays(column.name, blank[at])
