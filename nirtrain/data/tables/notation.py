"""How a column writes its numbers: `1234.5`, `1.234,5`, `($1,234.50)`, `12%` or `3.5 kg`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.cells import GAPS
from nirtrain.data.tables.sql import Connection, evaluate, literal
from nirtrain.errors import InputError

_SPACE = "[ \u00a0\u202f\u2009]"
_MINUS = "-\u2212\u2013"
_CURRENCIES = "$€£¥₹₩₽"
_UNIT = re.compile(rf"[-+\u2212]?[0-9][0-9.,' \u00a0]*?{_SPACE}*((?:[^\W\d_]|[°℃])[^\s\d]{{0,11}})")
_ORDINALS = {"st", "nd", "rd", "th"}


@cache
def _pattern(mark: str, unit: str = "", currencies: str = _CURRENCIES) -> re.Pattern[str]:
    """Written in the syntax that Python and DuckDB share."""
    currency = f"(?:{_SPACE}*[{currencies}]{_SPACE}*)?"
    group = f"(?:[{',' if mark == '.' else '.'}'\u2019]|{_SPACE})"
    # Pairs of digits are for lakhs and crores: 12,34,567.
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else ""
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+{lakhs})"
    digits = f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    suffix = "".join(rf"\{c}" if c in r"\.^$*+?()[]{}|" else c for c in unit)
    amount = f"{currency}{digits}{currency}(?:{_SPACE}*(?:%{'|' * bool(unit)}{suffix}))?"
    return re.compile(rf"{currency}(?:[{_MINUS}+]?{amount}|\({amount}\)|{amount}[{_MINUS}])")


def is_number(cell: str) -> bool:
    return any(_pattern(mark).fullmatch(cell) for mark in ".,")


@dataclass(frozen=True)
class Notation:
    mark: str = "."
    unit: str = ""
    numeric: bool = False
    """Whether the first rows hold numbers; a hint for speed, which changes no value."""

    plain: bool = True
    currencies: str = _CURRENCIES
    """Once a column has shown its sign, an amount with another is no number of that column."""

    @property
    def _pattern(self) -> re.Pattern[str]:
        return _pattern(self.mark, self.unit, self.currencies)

    def cast(self, cell: str) -> str:
        """SQL for a cell's number or NULL, as cheap as the first rows allow."""
        if not self.plain:
            return self._parse(f"trim({cell})")
        if self.mark == ",":
            cell = f"replace(replace({cell}, '.', '!'), ',', '.')"
        return f"TRY_CAST({cell} AS DOUBLE)"

    def read(self, database: Connection, words: Sequence[str]) -> NDArray[np.float64] | None:
        """Each word's number or NaN; None if none is a number."""
        pattern = self._pattern
        words = [word.strip() if word.isascii() else _ascii_digits(word) for word in words]
        if not any(map(pattern.fullmatch, words)):
            return None
        (values,) = evaluate(database, words, self._parse("word"))
        return np.where(np.isfinite(values), values, np.nan)

    def _parse(self, cell: str) -> str:
        bare = f"replace({cell}, {literal(self.unit)}, '')" if self.unit else cell
        digits = f"rtrim(ltrim(regexp_replace({bare}, '[^-0-9eE{self.mark}]', '', 'g'), '-'), '-')"
        # Through the exponent, 12.3% is the very float that 0.123 is.
        text = f"replace({digits}, ',', '.') || if(suffix({cell}, '%'), 'e-2', '')"
        negative = f"regexp_matches({cell}, '^[^0-9]*[{_MINUS}(]|[{_MINUS}]$')"
        matches = f"regexp_full_match({cell}, {literal(self._pattern.pattern)})"
        return f"CASE WHEN {matches} THEN if({negative}, -1, 1) * TRY_CAST({text} AS DOUBLE) END"


def _ascii_digits(word: str) -> str:
    return re.sub(
        "[\uff0b-\uff19]+", lambda wide: unicodedata.normalize("NFKC", wide[0]), word.strip()
    )


@dataclass(frozen=True)
class _Evidence:
    """What the distinct cells of a column's first rows show."""

    cells: list[str]
    unit: str
    fitting: dict[str, list[str]]

    @staticmethod
    def of(sample: Sequence[str]) -> "_Evidence":
        cells = [c for c in dict.fromkeys(map(str.strip, sample)) if c.casefold() not in GAPS]
        unit = _common_unit(cells)
        fitting = {mark: list(filter(_pattern(mark, unit).fullmatch, cells)) for mark in ".,"}
        return _Evidence(cells, unit, fitting)

    @property
    def mark(self) -> str | None:
        point, comma = (len(self.fitting[mark]) for mark in ".,")
        if point == comma or max(point, comma) < len(self.cells) / 2:
            return None
        return "." if point > comma else ","

    def default_mark(self, name: str, where: str, delimiter: str) -> str:
        """For a file in which no cell settles the mark."""
        doubtful = [cell for cell in self.fitting["."] if re.search("[0-9][.,][0-9]", cell)]
        if not doubtful or len(self.fitting["."]) < len(self.cells) / 2:
            return "."
        if "." in doubtful[0] and delimiter != ";":
            return "."
        # Decimals would not be three long in every cell that has some and absent from the rest.
        if "," in doubtful[0] and 10 <= len(doubtful) < len(self.fitting["."]):
            return "."
        raise InputError(
            f'{where}: "{doubtful[0]}" in column "{name}" has either a decimal mark or a thousands '
            'separator; set data.decimal to "." or ","'
        )


def _common_unit(cells: Sequence[str]) -> str:
    units = set()
    for cell in cells:
        if not (match := _UNIT.fullmatch(cell)):
            return ""
        units.add(match[1])
    return units.pop() if len(units) == 1 and not units & _ORDINALS else ""


def choose_notations(
    samples: dict[str, list[str]], where: str, delimiter: str, stated: str | None, forced: bool
) -> list[Notation]:
    """Each column's notation: from its own first cells, else from those of the other columns."""
    evidence = {name: _Evidence.of(sample) for name, sample in samples.items()}
    votes = Counter(column.mark for column in evidence.values() if column.mark)
    usual = max(".,", key=votes.__getitem__) if votes else stated
    notations = []
    for name, column in evidence.items():
        mark = stated if stated and forced else column.mark or usual
        mark = mark or column.default_mark(name, where, delimiter)
        numbers = column.fitting[mark]
        plain = re.fullmatch(f"[-+0-9eE{mark}]*", "".join(numbers)) and not any(
            cell.endswith("-") for cell in numbers
        )
        numeric = len(numbers) >= max(1, 0.9 * len(column.cells))
        signs = Counter(re.findall(f"[{_CURRENCIES}]", "".join(numbers)))
        currencies = max(signs, key=signs.__getitem__, default=_CURRENCIES)
        notations.append(Notation(mark, column.unit, numeric, bool(plain), currencies))
    return notations
