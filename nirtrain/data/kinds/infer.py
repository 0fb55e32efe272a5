"""Inferring the kind of a training column.

All rows are looked at here, since the notation must fit every one. The values themselves are learnt
later, from the training rows alone. If a column can be read in two ways, the error names the key
that settles it.
"""

import re

import numpy as np

from nirtrain.data.cells import EXACT_INTEGERS, TIMES, Column
from nirtrain.data.kinds.base import AN_ID, FEW_VALUES, Parsed, left_out
from nirtrain.data.kinds.category import Category
from nirtrain.data.kinds.date import Date
from nirtrain.data.kinds.number import INFINITE, Number, stray_error
from nirtrain.data.kinds.quantity import Values
from nirtrain.data.kinds.registry import BY_CONFIG_KEY, AnyColumn
from nirtrain.data.parser import Parser
from nirtrain.data.read.dates import looks_dated
from nirtrain.data.words import fold, means_missing

STRAY_SHARE = 0.05
MOST_MISSING_WORDS = 3
ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid)$|^id[\W_])|[a-z](?:Id|ID)$")
_INDEX_NAME = re.compile(r"(?i)unnamed: \d+|__index_level_\d+__|row ?n(o\.?|umber|ames)|#")
_CODE_NAME = re.compile(r"(?i:(?:^|[\W_])(?:code|zip|zipcode|postcode|plz|sku|fips)$)|[a-z]Code$")
_DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|datum)(?![a-z]))|[a-z]Date")
_CODE = re.compile(r"0\d+|\d{16,}")

Inferred = Parsed[AnyColumn | None]


def infer(column: Column, parser: Parser, listed: str | None = None) -> Inferred:
    """Choose a column's kind, and parse it. `listed` is the key of `data` that names it, if any."""
    if column.holds == "lists":
        advice = "give each item a column, or list it under data.ignore"
        raise parser.error(column, 0, f"is not one value; {advice}")
    if listed in BY_CONFIG_KEY:
        return BY_CONFIG_KEY[listed].infer_listed(column, parser)
    if column.holds in ("categories", "booleans"):
        return Category.infer(column, parser)
    is_numeric = parser.holds_numbers(column)
    sample = [word for word in column.sample if not means_missing(word)]
    may_be_dates = (listed == "time" or not is_numeric) and looks_dated(sample)
    are_bare_dates = listed == "time" and parser.holds_bare_dates(column)
    if column.holds in TIMES or may_be_dates or are_bare_dates:
        dates = Date.infer(column, parser)
        if dates:
            return dates
    return _mostly_numbers(column, parser) if is_numeric else _words(column, parser)


def infer_number(column: Column, parser: Parser) -> Parsed[Number]:
    return Number.infer_listed(column, parser)


def _words(column: Column, parser: Parser) -> Inferred:
    """Read a column as categories, or leave it out if nearly all of its values are unique."""
    cells = column.as_words()
    counts = [count for word, count in zip(cells.words, cells.counts(), strict=True) if word]
    if sum(counts) > 2 and counts.count(1) > 0.9 * sum(counts):
        return left_out(f"{AN_ID}, or free text that is not in data.text")
    return Category.infer(cells, parser)


def _mostly_numbers(column: Column, parser: Parser) -> Inferred:
    amounts = parser.amounts(column)
    strays = parser.strays(amounts)
    if not strays:
        return _all_numbers(column, Number.infer(column, amounts, parser), parser)
    unit = amounts.usual_unit()
    values = amounts.values({"", unit})
    values = values[~np.isnan(values)]
    distinct = len(np.unique(values))
    is_whole = _are_whole(values)

    # These describe the cells that are not numbers.
    count = sum(amounts.counts[code] for code in strays)
    words = {fold(amounts.cells.words[code]) for code in strays}
    has_digits = bool(re.search(r"\d", "".join(words)))
    are_codes = len(words) > 1 and all(
        re.search(r"\d", w) and re.search(r"[^\W\d]", w) for w in words
    )

    is_named = ID_NAME.search(column.name) or _CODE_NAME.search(column.name)
    is_id = is_whole and (is_named or (are_codes and 2 * distinct > len(values)))
    if count > len(values) or is_id:
        return _words(column, parser)
    is_rare = count < STRAY_SHARE * (len(values) + count) or (count == 1 and len(values) > 3)
    if is_rare or words & INFINITE or (unit and any(amounts.units[code] for code in strays)):
        error = stray_error(column, amounts, strays, parser)
        # Answers such as "1 room" and "3 to 4" are few, and recur. A typo does not.
        if has_digits and distinct + len(words) <= FEW_VALUES and count >= 2 * len(words):
            raise parser.doubt(error, categorical=[column.name])
        raise error
    if len(words) <= MOST_MISSING_WORDS and not has_digits and distinct > FEW_VALUES:
        error = stray_error(column, amounts, strays, parser)
        raise parser.doubt(error, missing={column.name: sorted(words)})
    if is_whole or distinct <= FEW_VALUES:
        return _words(column, parser)
    raise stray_error(column, amounts, strays, parser)


def _all_numbers(column: Column, numbers: Parsed[Number], parser: Parser) -> Inferred:
    """Keep a column of numbers as such, unless its spelling or name says that they are codes."""
    name = column.name
    values = numbers.values[~np.isnan(numbers.values)]
    if are_codes(column, values):
        return _words(column, parser)
    if not (len(values) and _are_whole(values)):
        return numbers
    is_id = ID_NAME.search(name) or _INDEX_NAME.fullmatch(name) or parser.is_row_names(column)
    if is_id or _CODE_NAME.search(name):
        found = _words(column, parser)
        if found.kind:
            return found
        return left_out(AN_ID) if is_id else numbers
    may_be_serials = column.holds == "text" and _DATE_NAME.search(name)
    if may_be_serials and 2e4 < values.min() < values.max() < 6e4:  # 1954 to 2064
        problem = "may be a spreadsheet's date; list the column under data.dates or data.numeric"
        error = parser.error(column, int(np.isnan(numbers.values).argmin()), problem)
        raise parser.doubt(error, dates=[name])
    return numbers


def are_codes(column: Column, values: Values) -> bool:
    """Return whether a column holds repeated codes whose digits a number would lose.

    Such a code has a leading zero, like 02134, or has 16 digits or more.
    """
    sample = column.sample
    if not (len(values) and sample and all(w.isdigit() or means_missing(w) for w in sample)):
        return False
    distinct = len(np.unique(values))
    if 2 * distinct > len(values) and values.max() < EXACT_INTEGERS:
        return False
    words = {word for word in map(str.strip, column.words) if word.isdigit()}
    recur = 2 * len(words) <= len(values) or distinct < len(words)
    return recur and any(map(_CODE.fullmatch, words))


def _are_whole(values: Values) -> bool:
    return all((some == np.rint(some)).all() for some in (values[:100], values))
