"""What reading a cell needs besides its column's kind: the config, and the source's notation."""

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
from nirtrain.data.words import ALWAYS_GAPS, GAPS, fold, is_no_reading, name_key
from nirtrain.errors import DoubtError, InputError


class Notation:
    """How a source writes its numbers and dates, settled once for all of its rows."""

    def __init__(self, head: Frame, rest: Callable[[], Iterable[Frame]] = tuple) -> None:
        """`rest` reads the later pieces of the table, in case the first does not show enough."""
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
            if marks := set(map(numbers.shown_mark, words)) - {None}:
                return None if len(marks) > 1 else marks.pop()
        return None

    def order(self, name: str) -> DateOrder | None:
        """Return the order of day and month that a column of dates shows, if any."""
        if name not in self._orders:
            pieces = (Written.of(piece[name].spelt().words) for piece in self._pieces())
            orders = (written.shown_order() for written in pieces)
            self._orders[name] = next(filter(None, orders), None)
        return self._orders[name]

    @cached_property
    def gaps(self) -> frozenset[str]:
        """The words, such as `NA`, that mark gaps among numbers, and so among categories too."""
        columns = filter(_holds_numbers, self._head.values())
        cells = (column.with_plain_cells(".") for column in columns)
        used = (
            word for c in cells for word, count in zip(c.words, c.counts(), strict=True) if count
        )
        return GAPS.intersection(map(fold, used))


@dataclass(frozen=True)
class Parser:
    """The settings and the error messages for parsing the columns of one piece of a table."""

    table: Table
    frame: Frame
    config: DataConfig
    notation: Notation | None = None
    """The source's notation, or None if it is the schema's, as for later rows in memory."""

    def missing(self, name: str) -> frozenset[str]:
        return stated_gaps(self.config, name)

    def unit(self, name: str) -> str | None:
        return {name_key(key): unit for key, unit in self.config.units.items()}.get(name_key(name))

    def is_gap(self, name: str, word: str) -> bool:
        """Return whether a word marks a gap in this column of numbers or dates."""
        return is_no_reading(word) or (
            bool(self.config.missing) and fold(word) in self.missing(name)
        )

    def gaps_among_words(self, column: Column) -> frozenset[str]:
        gaps = ALWAYS_GAPS | self.missing(column.name)
        in_doubt = any(len(word) < 8 and fold(word) in GAPS - gaps for word in column.words)
        return gaps | self.notation.gaps if in_doubt and self.notation else gaps

    def holds_numbers(self, column: Column) -> bool:
        return _holds_numbers(column, self.missing(column.name))

    def holds_bare_dates(self, column: Column) -> bool:
        """Return whether a column of numbers could be dates without separators, like 31012023."""
        if column.holds not in ("text", "strings", "categories", "integers", "floats"):
            return False
        spread = column.take(np.arange(0, len(column), len(column) // SAMPLE + 1))
        words = [word.strip() for word in spread.texts()]
        return are_bare_dates([word for word in words if not self.is_gap(column.name, word)])

    def is_row_names(self, column: Column) -> bool:
        """Return whether a column is the row names, which R and pandas write first, unnamed."""
        return self.table.named and column.name == self.table.names[0] == "column 1"

    def mark(self, column: Column) -> Mark | None:
        """Return a column's decimal mark, or None if neither config nor source shows it."""
        if self.table.binds and self.config.decimal:
            return self.config.decimal
        if not self.notation:
            return None
        if (mark := self.notation.glimpsed_mark(column.name)) or not column.may_hold(".,"):
            return mark
        return numbers.shown_mark(column.words) or self.notation.mark

    def amounts(self, column: Column) -> Amounts:
        """Read the numbers of a training column.

        If nothing shows the decimal mark, it is a point, unless that could give wrong numbers.
        """
        mark = self.mark(column)
        if not mark and (doubtful := numbers.doubtful(column.sample)):
            # Decimals would not be three long in every cell that has some and absent from the rest.
            are_grouped = 10 <= len(doubtful) < sum(map(numbers.is_number, column.sample))
            if not (self.table.delimiter != ";" if "." in doubtful[0] else are_grouped):
                raise self.either_mark(column, doubtful[0])
        return Amounts.of(column, mark or ".")

    def strays(self, amounts: Amounts) -> list[int]:
        """Return the codes of the words that are neither numbers in the usual unit nor gaps."""
        name, words = amounts.cells.name, amounts.cells.words
        others = amounts.others(amounts.usual_unit())
        return [code for code in others if not self.is_gap(name, words[code])]

    def order(self, column: Column, written: Written) -> DateOrder | None:
        if self.table.binds and self.config.date_order:
            return self.config.date_order
        is_asked = self.notation and written.has("first").any()
        return self.notation.order(column.name) if self.notation and is_asked else None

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


def stated_gaps(config: DataConfig, name: str) -> frozenset[str]:
    """Return the words that `data.missing` lists for a column, in their folded spelling."""
    stated = config.missing
    if isinstance(stated, dict):
        keys = (key for key in stated if key == "*" or name_key(key) == name_key(name))
        stated = [gap for key in keys for gap in stated[key]]
    return frozenset(fold(gap if isinstance(gap, str) else value_name(gap)) for gap in stated)


def _holds_numbers(column: Column, gaps: frozenset[str] = frozenset()) -> bool:
    """Return whether most cells that are not missing hold numbers."""
    if column.holds not in ("text", "strings", "integers", "floats"):
        return False
    if column.sample and all(map(numbers.is_number, column.sample[::12])):
        return True
    words = [word for word in column.sample if not (is_no_reading(word) or fold(word) in gaps)]
    is_typed = column.holds in ("integers", "floats") and 2 * np.mean(column.codes < 0) > 1
    if is_typed or not words:
        return bool(is_typed or not np.isnan(column.with_plain_cells(".").values).all())
    return 2 * sum(map(numbers.is_number, words)) >= len(words)
