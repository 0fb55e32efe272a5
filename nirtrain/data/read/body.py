"""Telling a line of names, units or questions from a row, by what the columns below it hold."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from nirtrain.data.words import fold, means_missing

JUDGED_COLUMNS = 100
_VALUE = re.compile(
    r"(?:[A-Z]{1,3}\$|[A-Z]{3} )?\W*\d[\d.,' \xa0\u202f]*(?:[eE][-+]?\d+)?\W*"
    r"|\d+[-/.:]\d+[-/.:]\d.*"
)
PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_QUANTITY = re.compile(r"[-+]?\d[\d.,]* ?[^\W\d]\D{0,5}")
_UNIT = re.compile(
    r"(?i)\[.*\]|\(\D*\)|.*[%°²³^$€£].*|\D{1,4}/\D{1,4}[23]?|[a-z ]+ [a-z]+-\d|[chkt]|pp[mb]"
    r"|[kmcµμnhd]?([gmlsvajn]|pa|wh?|hz|mol|bar|cal|mhg)[23]?|(lb|ft|in|min|sec|hour|day|year)s?"
    r"|usd|eur|(deg|u?int|float|real|double|num|continuous|date|time)\w*"
)
"""A unit or a type, under a header. In a later file, any other word may be a faulty row."""
_QUESTION = re.compile(r"\w \w.*[?\uff1f]", re.DOTALL)
_SURVEY_MARK = re.compile(r'\{"ImportId":.*|(Open-Ended )?Response')
"""The marks that Qualtrics and SurveyMonkey write under a question."""


def is_value(cell: str) -> bool:
    """Return whether a cell looks like a number or a date, as a column's name seldom does."""
    return bool(_VALUE.fullmatch(cell))


class Body:
    """A profile of a table's columns, taken from rows that lie well below any header."""

    def __init__(self, rows: list[list[str]], width: int, data_words: Collection[str]) -> None:
        rows = [row[:JUDGED_COLUMNS] for row in rows]
        width = min(width, JUDGED_COLUMNS)
        some = rows[min(len(rows) // 2, 30) or 1 :][: max(30, 2000 // width)]
        columns = [
            [c for c in column if not means_missing(c)] for column in zip(*some, strict=False)
        ]
        self._rows = some
        self._data_words = data_words
        self._words = [Counter(column) for column in zip(*rows, strict=False)]
        # A second header may repeat a name of the first. That does not make the name a value.
        if len(rows) > 1:
            for words, first, second in zip(self._words, rows[0], rows[1], strict=False):
                if first == second and words[first] == 2 and not is_value(first):
                    words[first] = 1
        self._all_words: Counter[str] = Counter()
        for words in self._words:
            self._all_words.update(words)
        self._of_values = [
            bool(cells) and sum(map(_is_measure, cells[:20])) >= 0.7 * len(cells[:20])
            for cells in columns
        ]
        self._of_few_words = [len(set(cells)) * 3 <= len(cells) > 0 for cells in columns]

    def compare(self, cells: Sequence[str]) -> Counter[str]:
        """Count how a row's cells compare with their columns.

        A cell is `alike` if it looks like the column's data. Above numbers or dates, any other is
        `missing` or a `name`, and a name may be a `unit` too. Above categories, any other is `new`.
        """
        found: Counter[str] = Counter()
        for cell, words, of_values, of_few in zip(
            cells, self._words, self._of_values, self._of_few_words, strict=False
        ):
            if fold(cell) in self._data_words:
                found["alike"] += 1
            elif means_missing(cell):
                found["missing"] += of_values and bool(cell)
            elif of_values:
                found["alike" if _is_measure(cell) else "name"] += 1
                found["unit"] += bool(_UNIT.fullmatch(cell))
            elif words[cell] > 2 or (words[cell] == 2 and not found["name"] and not of_few):
                found["alike"] += 1
            else:
                found["new"] += of_few
        return found

    def is_header(self, cells: Sequence[str]) -> bool:
        """Return whether cells are words above numbers, or words that no other row has."""
        found = self.compare(cells)
        is_new = found["new"] >= min(3, 2 * len(self._words) - 1) and self.are_new(cells)
        return found["name"] > found["alike"] or is_new or self._is_axis(cells)

    def are_new(self, cells: Sequence[str]) -> bool:
        names = filter(None, cells)
        return not any(is_value(c) or means_missing(c) or self._all_words[c] > 1 for c in names)

    def is_second_header(self, cells: Sequence[str], *, is_described: bool) -> bool:
        """Return whether a row under the header holds a rule, units, types or descriptions.

        `is_described` says that the config's keys were given for this file, as for training data.
        """
        if re.fullmatch(r"[-=+:| ]*(---|===)[-=+:| ]*", "".join(cells)):
            return not any(cell in self._data_words for cell in cells)
        found = self.compare(cells)
        if found["alike"]:
            return False
        if found["unit"] or found["name"] > (0 if is_described else 2):
            return True
        # In a later file, a row of new categories is still a row.
        if is_described and found["new"] >= max(3, sum(self._of_few_words)):
            return True
        return self._asks_questions(cells)

    def _is_free(self, at: int) -> bool:
        """Return whether a column may hold any text, being neither numbers nor categories."""
        if at >= min(len(self._of_values), len(self._words)):
            return True
        is_known = any(fold(word) in self._data_words for word in self._words[at])
        return not (self._of_values[at] or self._of_few_words[at] or is_known)

    def _asks_questions(self, cells: Sequence[str]) -> bool:
        """Return whether there is a question, or two long phrases, above numbers or categories."""
        phrases = 0
        for at, cell in enumerate(cells):
            if self._is_free(at):
                continue
            answers = [row[at][:500] for row in self._rows if at < len(row) and row[at] != cell]
            is_question = _QUESTION.search(cell[:500]) and not any(map(_QUESTION.search, answers))
            if is_question or _SURVEY_MARK.fullmatch(cell):
                return True
            longest = max((len(answer.split()) for answer in answers), default=0)
            phrases += len(cell.split()) > max(longest, 2)
        return phrases >= 2

    def _is_axis(self, cells: Sequence[str]) -> bool:
        """Return whether cells are names that are numbers, such as years or pandas' 0, 1, 2."""
        numbers = {at: float(cell) for at, cell in enumerate(cells) if PLAIN_NUMBER.fullmatch(cell)}
        steps = np.diff(list(numbers.values()))
        if len(numbers) < 2 or not ((steps > 0).all() or (steps < 0).all()):
            return False
        if len(numbers) > 2 and list(numbers.values()) == list(range(len(numbers))):
            # They may as well be a first row of answers, unless one is never given again.
            return any(self._words[at][cells[at]] < 2 for at in numbers if at < len(self._words))
        for at, number in numbers.items():
            below = [
                float(row[at])
                for row in self._rows
                if at < len(row) and PLAIN_NUMBER.fullmatch(row[at])
            ]
            if len(set(below)) < 5 or abs(number - np.median(below)) < 3 * np.ptp(below):
                return False
        return True


def _is_measure(cell: str) -> bool:
    return is_value(cell) or bool(_QUANTITY.fullmatch(cell))
