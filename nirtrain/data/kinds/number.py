"""A column of numbers, in one unit."""

import re
from collections.abc import Mapping, Sequence
from math import nan
from typing import Any, ClassVar, Literal, final

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig, Mark
from nirtrain.data.cells import EXACT_INTEGERS, TIMES, Column
from nirtrain.data.kinds.base import OVERRULE, Fitting, Parsed, left_out
from nirtrain.data.kinds.protocol import USUAL_SHARE, RowValues
from nirtrain.data.kinds.quantity import (
    Quantity,
    QuantityEncoder,
    Scaling,
    Values,
    in_order,
    usual_values,
)
from nirtrain.data.parser import Parser
from nirtrain.data.read.numbers import OTHER_MARK, Amounts, doubtful, read_number
from nirtrain.data.words import MISSING_WORDS, bare_number, fold, truth
from nirtrain.errors import InputError

LARGEST_VALUE = 1e30
NO_NUMBER = "is not a number, as it was in training; correct or empty the cell"
INFINITE = {"inf", "-inf", "+inf", "infinity", "-infinity", "+infinity", "∞", "-∞"}
_IN_NAMES = {"$": "usd", "€": "eur", "£": "gbp"}
_PLAIN_TYPES = {float, int, np.float64}
_EXACT = float(EXACT_INTEGERS)  # most cells are floats, which compare fastest with a float


@final
class Number(Quantity):
    config_key: ClassVar[str] = "numeric"

    type: Literal["number"] = "number"
    mark: Mark = "."
    unit: str = ""
    """A currency, `%` or a word such as `kg`."""
    takes_any_unit: bool = False
    usual_marks: list[Literal["decimal", "thousands"]] = ["thousands"]
    """The usual role of the mark in a cell such as 1.234, going by the training values."""
    scaling: Scaling | None = None

    @property
    def scalings(self) -> list[Scaling]:
        return [self.scaling] if self.scaling else []

    @property
    def compared_features(self) -> Sequence[int]:
        return range(self.width)

    def expects_new_values(self, features: NDArray[Any]) -> bool:
        """Return whether the training values are often far off, and so held at a bound."""
        [scaling] = self.scalings
        if scaling.least == scaling.most:
            return False
        bounds = (np.array([scaling.least, scaling.most]) - scaling.mean) / scaling.std
        least, most = bounds.astype(np.float32)
        values = features[:, 0]
        far_off = np.count_nonzero((values <= least) | (values >= most))
        return bool(far_off > USUAL_SHARE * len(values))

    @classmethod
    def encoder(cls, columns: Sequence["Number"]) -> "NumberEncoder":
        return NumberEncoder(columns)

    @classmethod
    def infer_listed(cls, column: Column, parser: Parser) -> Parsed["Number"]:
        amounts = parser.amounts(column)
        if strays := parser.strays(amounts):
            raise stray_error(column, amounts, strays, parser)
        return Number.infer(column, amounts, parser)

    @staticmethod
    def infer(column: Column, amounts: Amounts, parser: Parser) -> Parsed["Number"]:
        """Parse a training column. Each word in `amounts` that is no number counts as missing."""
        unit = amounts.usual_unit()
        words = {fold(amounts.cells.words[code]) for code in amounts.others(unit)}
        codes = sorted(float(key) for key in parser.missing(column.name) if bare_number(key))
        kind = Number(
            name=column.name,
            mark=amounts.mark,
            unit=unit,
            gap_words=sorted(words - MISSING_WORDS),
            gap_codes=codes,
        )
        if unit == "%":
            problem = "has no percent sign, unlike other cells; write the whole column alike"
            parser.refuse(column, np.abs(kind.without_codes(amounts.values({""}))) > 1, problem)
        return Parsed(kind, kind._checked(column, amounts.values({"", unit}), parser))

    def fit(self, values: Values, fitting: Fitting) -> Parsed["Number | None"]:
        ordered = in_order(values[fitting.rows])
        if not len(ordered):
            return left_out("empty")
        usual = usual_values(ordered)
        has_missing = len(ordered) < len(fitting.rows)
        if usual[0] == usual[-1] and not has_missing:
            return left_out("constant")
        facts = {"scaling": Scaling.of(ordered, usual, fitting), "indicator": has_missing}
        kind = self.spanning(usual).model_copy(update=facts)
        unit = f" {self.unit}" if self.unit not in ("", "%") else ""
        span = f"{self.shown(kind.low)} to {self.shown(kind.high)}{unit}"
        remarks = ", decimal comma" if self.mark == "," else ""
        remarks += self.remarks(values, len(ordered) - len(usual))
        return Parsed(kind, values, f"number, {span}{remarks}")

    def spanning(self, ordered: Values) -> "Number":
        """Return a copy that knows the range and the precision of these sorted values."""
        some = ordered[:: len(ordered) // 5000 + 1] * (100 if self.unit == "%" else 1)
        has_thousandths = (np.abs(some - some.round(2)) > 1e-5).any()
        marks = ["decimal" if has_thousandths else "thousands"]
        ends = {"low": float(ordered[0]), "high": float(ordered[-1])}
        return self.model_copy(update=ends | {"usual_marks": marks})

    def shown(self, value: float) -> str:
        return f"{100 * value:.6g}%" if self.unit == "%" else f"{value:.6g}"

    def parse(self, column: Column, parser: Parser) -> Values:
        """Read each cell as the quantity that it was in training, or refuse it."""
        if column.holds in TIMES:
            parser.refuse(column, column.codes < 0, NO_NUMBER)
        if column.holds in ("floats", "integers") and not column.words and self.unit != "%":
            return self._checked(column, column.filled(()), parser)
        amounts = Amounts.of(column, parser.mark(column) or self._training_mark(column, parser))
        cells = amounts.cells
        found = {unit for unit in amounts.units if unit}
        is_bare = not (self.unit or self.takes_any_unit)
        # A bare column takes the unit that its name or the config gives it, as in `mass_kg`.
        named = {unit for unit in found if is_bare and self._is_named(unit, parser)}
        units = {"", *(found if self.takes_any_unit else named | {self.unit or "%"})}
        values = amounts.values(units, per_hundred="%" not in named)
        for code in amounts.others(*units):
            word = cells.words[code]
            if parser.is_missing(self.name, word) or fold(word) in self.gap_words:
                continue
            if (self.low, self.high) != (0, 1) or truth(word) is None:
                problem = self._misfit(amounts.units[code])
                raise parser.error(column, cells.first_row([code]), problem)
            values[cells.codes == code] = truth(word)
        if self.unit == "%" or (is_bare and "%" in found - named):
            self._check_percentages(column, amounts, parser)
        return self._checked(column, values, parser)

    def _training_mark(self, column: Column, parser: Parser) -> Mark:
        """Return the training data's decimal mark, unless a cell such as 1,234 suits the other."""
        if not (parser.notation and column.may_hold(".,")):
            return self.mark
        for word in doubtful(column.words):
            role = "decimal" if self.mark in word else "thousands"
            suits_training = self._is_in_range(word, self.mark) and role in self.usual_marks
            if self._is_in_range(word, OTHER_MARK[self.mark]) and not suits_training:
                raise parser.either_mark(column, word)
        return self.mark

    def _is_in_range(self, word: str, mark: Mark) -> bool:
        value = read_number(word, mark)[0] / (100 if "%" in word else 1)
        return self.low <= value <= self.high

    def _is_named(self, unit: str, parser: Parser) -> bool:
        spellings = f"{re.escape(unit)}|{_IN_NAMES.get(unit, re.escape(unit))}"
        in_name = re.search(rf"(?i)(?<![^\W_])({spellings})[\])]?$", self.name)
        return bool(in_name) or parser.unit(self.name) == unit

    def _check_percentages(self, column: Column, amounts: Amounts, parser: Parser) -> None:
        """Refuse a bare number that could be a share or a percentage.

        12% is read as 0.12. If only the training data or only the new data has percent signs, a
        bare 12 might mean either.
        """
        if self.unit:
            bare = amounts.values({""})
            in_doubt = ~self.is_inside(bare) & self.is_inside(bare / 100)
        else:
            shares = np.where(np.isnan(amounts.values({""})), amounts.values({"%"}), np.nan)
            in_doubt = (np.abs(shares) > 0) & (max(self.high, -self.low) > 2)
        had = "had" if self.unit else "had no"
        parser.refuse(
            column,
            in_doubt,
            f"may be a share or a percentage, as the training data {had} "
            f"percent signs ({self._span}); write the column as it was written then",
        )

    def _checked(self, column: Column, values: Values, parser: Parser) -> Values:
        values = self.without_codes(values)
        if np.fmax.reduce(values) > LARGEST_VALUE or np.fmin.reduce(values) < -LARGEST_VALUE:
            advice = "correct it, or name it under data.missing"
            parser.refuse(column, np.isinf(values), f"is infinite; {advice}")
            problem = f"is past the limit of {LARGEST_VALUE:g}; {advice}"
            parser.refuse(column, np.abs(values) > LARGEST_VALUE, problem)
        return values

    def _misfit(self, unit: str | None) -> str:
        if not unit:
            return NO_NUMBER
        if self.unit:
            return f"is in {unit}, and the training data was in {self.unit}; convert the column"
        return (
            f"is in {unit}, and the training data had bare numbers ({self._span}); convert the "
            f'column or, if they were in {unit} too, set data.units to {{"{self.name}": "{unit}"}}'
        )

    @property
    def _span(self) -> str:
        return f"{self.low:g} to {self.high:g}"

    @property
    def meaning(self) -> str:
        if self.unit == "%":
            return "a fraction, as 0.12 for 12%"
        return f"a number, in {self.unit}" if self.unit else "a number"


class NumberEncoder(QuantityEncoder[Number]):
    def __init__(self, columns: Sequence[Number]) -> None:
        super().__init__(columns)
        # Where training had percent signs, a bare 12 may be 0.12 or 12, which `parse` settles.
        self._plain = [
            (column.name, set() if column.unit == "%" else _PLAIN_TYPES) for column in columns
        ]

    def read_row(self, row: Mapping[str, Any], config: DataConfig) -> RowValues:
        values: list[Any] = []
        unread = []
        for name, plain_types in self._plain:
            cell = row[name]
            if cell is None:
                cell = nan
            if type(cell) not in plain_types or abs(cell) >= _EXACT:
                unread.append(len(values))
            values.append(cell)
        return values, unread


def stray_error(column: Column, amounts: Amounts, strays: list[int], parser: Parser) -> InputError:
    """Return the error for the first cell that is neither a number nor missing."""
    row = amounts.cells.first_row(strays)
    word = fold(column.cell(row))
    problem = "is infinite" if word in INFINITE else "is not a number, unlike most of the column"
    advice = f"correct or empty the cell, name it under data.missing, {OVERRULE}"
    if amounts.units[amounts.cells.codes[row]] and amounts.usual_unit():
        problem = f"is not in {amounts.usual_unit()} like the rest"
        advice = "convert it"
    elif re.fullmatch(r"-?\d[\d.,]*", word):
        advice = "write all of the column's numbers alike, or set data.decimal"
    return parser.error(column, row, f"{problem}; {advice}")
