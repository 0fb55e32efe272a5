"""Telling classes from a quantity, when the config does not name the task."""

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import Task
from nirtrain.data.cells import Column
from nirtrain.data.kinds.base import FEW_VALUES
from nirtrain.data.kinds.infer import MOST_MISSING_WORDS, STRAY_SHARE, are_codes
from nirtrain.data.parser import Parser
from nirtrain.data.read.numbers import Amounts
from nirtrain.data.words import MISSING_WORDS, fold
from nirtrain.errors import InputError


def guess_task(column: Column, parser: Parser) -> Task:
    """Return the task that a column's values call for, or raise an error if they are unclear."""
    if not parser.table.has_cells and column.holds != "floats":
        if column.holds == "integers":
            check_values_recur(column.as_words(), parser, FEW_VALUES // 2)
        return "classification"
    if not parser.holds_numbers(column):
        return "classification"
    amounts = parser.amounts(column)
    words = words_among_numbers(amounts, parser)
    values = amounts.values({"", amounts.usual_unit()})
    numbers = values[~np.isnan(values)]
    distinct, counts = np.unique(numbers, return_counts=True)
    word_cells = sum(amounts.counts[code] for code in words)
    words_are_common = word_cells >= STRAY_SHARE * (word_cells + len(numbers))
    if words_are_common and (len(distinct) <= FEW_VALUES or len(words) > MOST_MISSING_WORDS):
        return "classification"
    if are_codes(column, numbers):
        return "classification"
    are_few = len(distinct) <= min(FEW_VALUES, max(2, len(numbers) / 2))
    are_few_integers = are_few and bool((distinct == np.rint(distinct)).all())
    if words and (are_few_integers or words_are_common):
        raise parser.error(
            column,
            amounts.cells.first_row(words),
            "is a word among numbers; correct it, name it under data.missing, or set data.task to "
            "classification if it is a class",
        )
    if are_few_integers and parser.table.has_cells and _may_be_counts(distinct, counts):
        raise _counts_or_classes(column, distinct, parser)
    return "classification" if are_few_integers else "regression"


def words_among_numbers(amounts: Amounts, parser: Parser) -> list[int]:
    """Return the codes of the cells that are neither gaps nor numbers in the usual unit."""
    gaps = MISSING_WORDS | parser.missing(amounts.cells.name)
    others = amounts.others(amounts.usual_unit())
    return [code for code in others if fold(amounts.cells.words[code]) not in gaps]


def _may_be_counts(values: NDArray[np.float64], counts: NDArray[np.int64]) -> bool:
    """Return whether the values' frequencies rise to one peak and then thin out.

    Those of counts do. Those of numbered classes have no such order.
    """
    fewest_values = 4 if values[0] == 0 else 8
    if len(values) < fewest_values or values[0] < 0:
        return False
    peak = counts.argmax()
    noise = 3 * np.sqrt(counts[1:] + counts[:-1])
    rise_away_from_peak = np.diff(counts) * np.where(np.arange(len(counts) - 1) < peak, -1, 1)
    has_one_peak = (rise_away_from_peak <= noise)[:-1].all()
    thins_out = 4 * counts[-2:].mean() < counts[peak] and peak < len(counts) - 3
    return bool(has_one_peak and thins_out)


def _counts_or_classes(column: Column, values: NDArray[np.float64], parser: Parser) -> InputError:
    message = (
        f'{parser.frame.origin}: "{column.name}", from {values[0]:g} to {values[-1]:g}, '
        "may be counts or classes; set data.task to regression or classification"
    )
    if len(parser.config.targets) > 1:
        message += ", or list the column under data.numeric or data.categorical"
        return parser.doubt(InputError(message), numeric=[column.name])
    return parser.doubt(InputError(message), task="regression")


def check_values_recur(cells: Column, parser: Parser, most: int) -> None:
    """Refuse over `most` classes if they seldom recur: they are prices, counts or ids."""
    distinct = np.count_nonzero(cells.counts())
    if distinct > max(most, len(cells) // 2):
        raise InputError(
            f'{parser.frame.origin}: "{cells.name}" has {distinct:,} different values in '
            f"{len(cells):,} samples, too many for classes; check the target, or set data.task to "
            "regression, or to classification if they are classes"
        )
