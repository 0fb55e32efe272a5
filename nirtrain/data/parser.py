"""The context for parsing cells: the config, and how the source writes numbers and dates."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig, DateOrder, Mark
from nirtrain.data.cells import SAMPLE, Column, Frame, value_name
from nirtrain.data.read import numbers
from nirtrain.data.read.dates import Written, are_bare_dates
from nirtrain.data.read.numbers import Amounts
from nirtrain.data.read.table import Table
from nirtrain.data.words import ALWAYS_MISSING, MISSING_WORDS, fold, means_missing, name_key
from nirtrain.errors import DoubtError, InputError


class Notation:
    """The way that a source writes its numbers and dates, settled once for all of its rows."""

    def __init__(self, head: Frame, rest: Callable[[], Iterable[Frame]] = tuple) -> None:
        """Take a table's first piece, and a function that reads the rest if they are needed."""
        self._head = {column.name: column for column in head.columns}
        self._rest = rest
        # Caches of bound methods would make a cycle, which keeps a mapped file locked on Windows.
        self._glimpsed_marks: dict[str, Mark | None] = {}
        self._orders: dict[str, DateOrder | None] = {}

    def _pieces(self) -> Iterator[dict[str, Column]]:
        yield self._head
        yield from ({column.name: column for column in frame.columns} for frame in self._rest())

    def glimpsed_mark(self, name: str) -> Mark | None:
        """Return the decimal mark that a sample of one column shows, if any."""
        if name not in self._glimpsed_marks:
            self._glimpsed_marks[name] = numbers.shown_mark(self._head[name].sample)
        return self._glimpsed_marks[name]

    @cached_property
    def mark(self) -> Mark | None:
        """The decimal mark that the columns of numbers agree on, if there is one."""
        for piece in self._pieces():
            columns = (c for c in piece.values() if c.may_hold(".,") and _holds_numbers(c))
            words = ([*c.sample, *c.with_plain_cells(".").words] for c in columns)
            marks = set(map(numbers.shown_mark, words)) - {None}
            if marks:
                return None if len(marks) > 1 else marks.pop()
        return None

    def order(self, name: str) -> DateOrder | None:
        """Return the order of day and month that a column of dates shows, if any."""
        if name not in self._orders:
            pieces = (Written.of(piece[name].as_words().words) for piece in self._pieces())
            orders = (written.shown_order() for written in pieces)
            self._orders[name] = next(filter(None, orders), None)
        return self._orders[name]

    @cached_property
    def missing_words(self) -> frozenset[str]:
        """The words, such as `NA`, that mark missing numbers, and so missing categories too."""
        used: set[str] = set()
        for column in filter(_holds_numbers, self._head.values()):
            cells = column.with_plain_cells(".")
            counted = zip(cells.words, cells.counts(), strict=True)
            used.update(fold(word) for word, count in counted if count)
        return MISSING_WORDS & used


@dataclass(frozen=True)
class Parser:
    """The settings and the error messages for parsing the columns of one piece of a table."""

    table: Table
    frame: Frame
    config: DataConfig
    notation: Notation | None = None
    """The source's notation. It is None if the schema's applies, as it does to rows in memory."""

    def missing(self, name: str) -> frozenset[str]:
        return stated_missing(self.config, name)

    def unit(self, name: str) -> str | None:
        return {name_key(key): unit for key, unit in self.config.units.items()}.get(name_key(name))

    def is_missing(self, name: str, word: str) -> bool:
        """Return whether a word marks a missing value in this column of numbers or dates."""
        return means_missing(word) or (
            bool(self.config.missing) and fold(word) in self.missing(name)
        )

    def missing_among_words(self, column: Column) -> frozenset[str]:
        """Return the words that mark a missing value in a column of categories or text."""
        missing = ALWAYS_MISSING | self.missing(column.name)
        in_doubt = any(
            len(word) < 8 and fold(word) in MISSING_WORDS - missing for word in column.words
        )
        return missing | self.notation.missing_words if in_doubt and self.notation else missing

    def holds_numbers(self, column: Column) -> bool:
        return _holds_numbers(column, self.missing(column.name))

    def holds_bare_dates(self, column: Column) -> bool:
        """Return whether a column of numbers could be dates without separators, like 31012023."""
        if column.holds not in ("text", "strings", "categories", "integers", "floats"):
            return False
        spread = column.take(np.arange(0, len(column), len(column) // SAMPLE + 1))
        words = [word.strip() for word in spread.texts()]
        return are_bare_dates([word for word in words if not self.is_missing(column.name, word)])

    def is_row_names(self, column: Column) -> bool:
        """Return whether a column is the row names, which R and pandas write first, unnamed."""
        return self.table.named and column.name == self.table.names[0] == "column 1"

    def mark(self, column: Column) -> Mark | None:
        """Return a column's decimal mark, or None if neither config nor source shows it."""
        if self.table.binds and self.config.decimal:
            return self.config.decimal
        if not self.notation:
            return None
        mark = self.notation.glimpsed_mark(column.name)
        if mark or not column.may_hold(".,"):
            return mark
        return numbers.shown_mark(column.words) or self.notation.mark

    def amounts(self, column: Column) -> Amounts:
        """Read the numbers of a training column.

        If nothing shows the decimal mark, it is a point, unless that could give wrong numbers.
        """
        mark = self.mark(column)
        if mark:
            return Amounts.of(column, mark)
        if doubtful := numbers.doubtful(column.sample):
            if "." in doubtful[0]:
                is_safe = self.table.delimiter != ";"
            else:
                # If many cells have three digits after a comma, and the rest have no comma, then
                # the commas separate thousands.
                is_safe = 10 <= len(doubtful) < sum(map(numbers.is_number, column.sample))
            if not is_safe:
                raise self.either_mark(column, doubtful[0])
        return Amounts.of(column, ".")

    def strays(self, amounts: Amounts) -> list[int]:
        """Return the codes of the words that are neither missing nor numbers in the usual unit."""
        cells = amounts.cells
        others = amounts.others(amounts.usual_unit())
        return [code for code in others if not self.is_missing(cells.name, cells.words[code])]

    def order(self, column: Column, written: Written) -> DateOrder | None:
        if self.table.binds and self.config.date_order:
            return self.config.date_order
        if self.notation and written.has("first").any():
            return self.notation.order(column.name)
        return None

    def error(self, column: Column, row: int, problem: str) -> InputError:
        return self.frame.reject(column, row, problem)

    def refuse(self, column: Column, rows: NDArray[np.bool_], problem: str) -> None:
        if rows.any():
            raise self.error(column, int(rows.argmax()), problem)

    def doubt(self, error: InputError, **answer: Any) -> DoubtError:
        return DoubtError(str(error), [answer])

    def either_mark(self, column: Column, word: str) -> InputError:
        rows = column.where([found.strip() == word.strip() for found in column.words])
        problem = 'may have a decimal mark or a thousands separator; set data.decimal to "." or ","'
        return self.error(column, int(rows.argmax()), problem)


def stated_missing(config: DataConfig, name: str) -> frozenset[str]:
    """Return the words that `data.missing` lists for a column, in their folded spelling."""
    stated = config.missing
    if isinstance(stated, dict):
        keys = (key for key in stated if key == "*" or name_key(key) == name_key(name))
        stated = [value for key in keys for value in stated[key]]
    words = (value if isinstance(value, str) else value_name(value) for value in stated)
    return frozenset(map(fold, words))


def _holds_numbers(column: Column, missing: frozenset[str] = frozenset()) -> bool:
    """Return whether most cells that are not missing hold numbers."""
    if column.holds not in ("text", "strings", "integers", "floats"):
        return False
    if column.sample and all(map(numbers.is_number, column.sample[::12])):
        return True
    words = [word for word in column.sample if not (means_missing(word) or fold(word) in missing)]
    is_typed = column.holds in ("integers", "floats") and 2 * np.mean(column.codes < 0) > 1
    if is_typed or not words:
        return bool(is_typed or not np.isnan(column.with_plain_cells(".").values).all())
    return 2 * sum(map(numbers.is_number, words)) >= len(words)
