"""Reading numbers as people write them: `1234.5`, `1.234,5`, `($1,234.50)`, `12%` or `3.5 kg`."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import Mark
from nirtrain.data.cells import Column

OTHER_MARK: dict[Mark, Mark] = {".": ",", ",": "."}
_CURRENCY_WORDS = {
    *("USD", "EUR", "GBP", "CHF", "JPY", "CNY", "RMB", "INR", "CAD", "AUD", "NZD", "SEK", "NOK"),
    *("DKK", "PLN", "CZK", "HUF", "BRL", "MXN", "ZAR", "RUB", "KRW", "SGD", "HKD", "TRY", "AED"),
    *("kr", "kr.", "Kr", "Kr.", "Fr.", "SFr.", "Rs", "Rs.", "Rp", "Rp.", "RM", "zł", "Kč", "S/"),
}
_SUFFIX = re.compile(r"(?!(?:st|nd|rd|th)$)(?:[^\W\d_]|[°℃‰])[^\s\d]{0,11}[23]?")
_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u2212\u2013\u2019\u00a0\u202f\u2009", "--'   "
)
_DOUBTFUL = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")


def _pattern(mark: Mark) -> re.Pattern[str]:
    # Pairs of digits are for lakhs and crores: 12,34,567.
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "." else ""
    whole = rf"[1-9]\d{{0,2}}(?:[{OTHER_MARK[mark]}' ]\d{{3}})+{lakhs}|\d+"
    digits = rf"(?:(?:{whole})(?:[{mark}]\d*)?|(?<![A-Za-z])[{mark}]\d+)(?:[eE][-+]?\d+)?"
    return re.compile(rf"(\D{{0,8}}?)({digits})(\D{{0,13}}(?:(?<=m)[23])?)", re.ASCII)


_PATTERNS = {mark: _pattern(mark) for mark in OTHER_MARK}
_TO_FLOAT = {mark: str.maketrans(mark, ".", f"{OTHER_MARK[mark]}' ") for mark in OTHER_MARK}


def read_number(word: str, mark: Mark) -> tuple[float, str | None]:
    """Return a word's number and unit, or NaN and None if it is no number."""
    found = _PATTERNS[mark].fullmatch((word if word.isascii() else word.translate(_ASCII)).strip())
    affixes = _affixes(found[1], found[3]) if found else None
    if found and affixes:
        value = float(found[2].translate(_TO_FLOAT[mark]))
        if math.isfinite(value):
            return affixes[0] * value, affixes[1]
    return math.nan, None


def is_number(word: str) -> bool:
    return any(read_number(word, mark)[1] is not None for mark in OTHER_MARK)


@lru_cache(1000)
def _affixes(before: str, after: str) -> tuple[int, str] | None:
    """Return the sign and the unit that the text before and after some digits gives them."""
    before = before.replace(" ", "")
    after = after.strip()
    bracketed = "(" in before and ")" in after
    minuses = before.count("-") + (after == "-" or after.endswith(" -")) + bracketed
    before = re.sub(r"[-+(]" if bracketed else "[-+]", "", before)
    if bracketed:
        after = after.replace(")", "")
    if minuses:
        after = after.removesuffix("-")
    after = after.strip()
    # A letter before the digits makes a code, such as A12, unless it names a currency.
    if minuses > 1 or (before and (after or not is_currency(before))):
        return None
    if after and not (after == "%" or is_currency(after) or _SUFFIX.fullmatch(after)):
        return None
    return -1 if minuses else 1, before or after


def is_currency(unit: str) -> bool:
    has_sign = any(unicodedata.category(character) == "Sc" for character in unit)
    return unit in _CURRENCY_WORDS or (has_sign and len(unit) <= 4)


def shown_mark(words: Iterable[str]) -> Mark | None:
    """Return the decimal mark under which more words are numbers. A lead of three settles it."""
    lead = 0
    for word in words:
        if ("." in word or "," in word) and not _DOUBTFUL.fullmatch(word):
            fits_point = read_number(word, ".")[1] is not None
            fits_comma = read_number(word, ",")[1] is not None
            lead += fits_point - fits_comma
            if abs(lead) == 3:
                break
    if lead == 0:
        return None
    return "." if lead > 0 else ","


def doubtful(words: Iterable[str]) -> list[str]:
    """Return the words, such as 1,234, that are a different number under each decimal mark."""
    return [w for w in words if _DOUBTFUL.fullmatch(w) and read_number(w, ".")[1] is not None]


@dataclass(frozen=True)
class Amounts:
    """A column's numbers, read with one decimal mark.

    Whatever was not a plain number stays a word in `cells`.
    """

    cells: Column
    mark: Mark
    numbers: Sequence[float]
    units: Sequence[str | None]
    """The unit of each word, or None if the word is no number."""

    @staticmethod
    def of(column: Column, mark: Mark) -> "Amounts":
        cells = column.with_plain_cells(mark)
        read = [read_number(word, mark) for word in cells.words]
        return Amounts(cells, mark, [number for number, _ in read], [unit for _, unit in read])

    @cached_property
    def counts(self) -> list[int]:
        return self.cells.counts()

    @cached_property
    def unit_counts(self) -> Counter[str]:
        """The count of the numbers in each unit. A bare number has the empty unit."""
        found = Counter({"": len(self.cells) - sum(self.counts)})
        for unit, count in zip(self.units, self.counts, strict=True):
            if unit is not None:
                found[unit] += count
        return +found

    def usual_unit(self) -> str:
        """Return the column's unit, or "" if it has none.

        A currency or % counts however rare it is. Other units must follow most numbers, or the `b`
        of a lone `12b` would be one.
        """
        found = self.unit_counts
        for unit, count in found.most_common():
            if unit and (unit == "%" or is_currency(unit) or count > 0.9 * found.total()):
                return unit
        return ""

    def others(self, *units: str) -> list[int]:
        """Return the codes of the words that are neither bare numbers nor in these units."""
        pairs = enumerate(zip(self.units, self.counts, strict=True))
        return [
            code for code, (found, count) in pairs if count and found != "" and found not in units
        ]

    def values(self, units: Collection[str], per_hundred: bool = True) -> NDArray[np.float64]:
        """Return each cell's number, or NaN if it is in none of these units.

        `12%` gives exactly the same float as `0.12`.
        """
        numbers = []
        for number, unit in zip(self.numbers, self.units, strict=True):
            if unit not in units:
                numbers.append(math.nan)
            elif unit == "%" and per_hundred:
                numbers.append(float(Decimal(repr(number)).scaleb(-2)))
            else:
                numbers.append(number)
        return self.cells.filled(numbers)
