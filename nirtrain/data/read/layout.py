"""Where a table lies in a text file or a sheet: the notes above it, its header, its first row."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from nirtrain.data.cells import Holds
from nirtrain.data.limits import MOST_COLUMNS
from nirtrain.data.words import fold, is_no_reading, name_key
from nirtrain.errors import DoubtError, InputError

HEAD_ROWS = 300
JUDGED_COLUMNS = 100
_VALUE = re.compile(
    r"(?:[A-Z]{1,3}\$|[A-Z]{3} )?\W*\d[\d.,' \xa0\u202f]*(?:[eE][-+]?\d+)?\W*"
    r"|\d+[-/.:]\d+[-/.:]\d.*"
)
_PLAIN = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_QUANTITY = re.compile(r"[-+]?\d[\d.,]* ?[^\W\d]\D{0,5}")
_UNIT = re.compile(
    r"(?i)\[.*\]|\(\D*\)|.*[%°²³^$€£].*|\D{1,4}/\D{1,4}[23]?|[a-z ]+ [a-z]+-\d|[chkt]|pp[mb]"
    r"|[kmcµμnhd]?([gmlsvajn]|pa|wh?|hz|mol|bar|cal|mhg)[23]?|(lb|ft|in|min|sec|hour|day|year)s?"
    r"|usd|eur|(deg|u?int|float|real|double|num|continuous|date|time)\w*"
)
"""A unit or a type, under a header. In a later file, any other word may be a faulty row."""
_QUESTION = re.compile(r"\w \w.*[?\uff1f]", re.DOTALL)
_SURVEY_MARK = re.compile(r'\{"ImportId":.*|(Open-Ended )?Response')
"""What Qualtrics and SurveyMonkey write under a question."""


class Record(NamedTuple):
    line: int
    last_line: int
    cells: list[str]
    is_closed: bool = True
    """False if a stray quote has made one cell of several lines."""

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def extent(self) -> int:
        """The number of cells, up to the last that is not blank."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1].strip()), 0)


@dataclass(frozen=True)
class Expectation:
    """What is known of the table beforehand."""

    names: Sequence[str]
    header: bool | int | None
    forced: bool
    """Whether keys such as `data.header` were given for this file, and not for another."""

    usually_named: bool = True
    encoding: str | None = None
    words: Collection[str] = ()
    """The categories that training had, in folded spelling. A line with one is a row."""

    @cached_property
    def _keys(self) -> set[str]:
        return {name_key(name) for name in self.names if not is_value(name)}

    def found_in(self, cells: Sequence[str]) -> int:
        """Return how many of the names a line has, or 0 if that is too few for a header."""
        wanted = self._keys
        if not wanted or set(self.names) <= set(cells):
            return len(wanted)
        found = wanted.intersection(name_key(cell) for cell in cells if not _PLAIN.fullmatch(cell))
        return len(found) * (2 * len(found) >= min(len(wanted), len(cells)))


@dataclass(frozen=True)
class Layout:
    names: list[str]
    header: list[str]
    """The header's cells as they are written. It is empty if the columns have no names."""

    skip: int
    """How many lines are above the first row."""

    holds: Sequence[Holds]
    notes: list[str] = field(default_factory=list)


def is_value(cell: str) -> bool:
    """Return whether a cell looks like a number or a date, as a column's name seldom does."""
    return bool(_VALUE.fullmatch(cell))


def usual_length(rows: Sequence[Record]) -> int:
    """Return the commonest number of cells in the later rows. The first ones may be notes."""
    lengths = Counter(len(row.cells) for row in rows[len(rows) // 2 if len(rows) > 20 else 0 :])
    return max(lengths, key=lambda length: (lengths[length], length), default=1)


def find_layout(rows: list[Record], where: str, expected: Expectation) -> Layout:
    """Find the header and the first row of data, given the first rows that are not blank."""
    if not rows:
        raise InputError(f"{where}: the file has no data in its first {HEAD_ROWS} lines")
    usual = usual_length(rows)
    width = max(row.extent for row in rows if len(row.cells) == usual)
    body = _Body([row.cells for row in rows if len(row.cells) >= width], width, expected.words)
    at = _header_index(rows, width, body, where, expected)
    if at is None:
        at = next((i for i, row in enumerate(rows) if not _is_aside(row, usual, body)), 0)
        header, cells, skip, under = [], [""] * width, rows[at].line - 1, []
    else:
        header, cells, below = rows[at].cells, _names_in(rows[at], width), rows[at + 1 :]
        if len(header) < width and not _start_with_row_names(below):
            cells = header
        cells = cells[: max(width, Record(0, 0, cells).extent)]
        under = list(takewhile(lambda row: body.is_second_header(row, expected), below[:-1][:3]))
        skip = rows[at + len(under)].last_line
    notes = _skipped(rows[:at], "above the table") + _skipped(under, "under the header")
    notes += _skipped([rows[at]], "as a header") if header and not expected.usually_named else []
    return Layout(column_names(cells, where), header, skip, ["text"] * len(cells), notes)


def _names_in(row: Record, width: int) -> list[str]:
    """Return a header's names. NumPy puts a # before them, and R names no row names."""
    cells = row.cells[row.cells[0] == "#" and len(row.cells) > width :]
    return ["", *cells] if len(cells) == width - 1 else cells


class _Body:
    """What the columns hold, judged by rows that lie well below any header."""

    def __init__(self, rows: list[list[str]], width: int, data_words: Collection[str]) -> None:
        rows, width = [row[:JUDGED_COLUMNS] for row in rows], min(width, JUDGED_COLUMNS)
        some = rows[min(len(rows) // 2, 30) or 1 :][: max(30, 2000 // width)]
        columns = [
            [c for c in column if not is_no_reading(c)] for column in zip(*some, strict=False)
        ]
        self._rows, self._data_words = some, data_words
        self._words = [Counter(column) for column in zip(*rows, strict=False)]
        # A second header may repeat a name of the first. That does not make the name a value.
        for words, first, second in zip(self._words, *rows[:2], strict=False) if rows[1:] else ():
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

        A cell is `alike` if it looks like the column's data. Above numbers or dates, any other is a
        `gap` or a `name`, and a name may be a `unit` too. Above categories, any other is `new`.
        """
        found: Counter[str] = Counter()
        for cell, words, of_values, of_few in zip(
            cells, self._words, self._of_values, self._of_few_words, strict=False
        ):
            if fold(cell) in self._data_words:
                found["alike"] += 1
            elif is_no_reading(cell):
                found["gap"] += of_values and bool(cell)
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
        return not any(is_value(c) or is_no_reading(c) or self._all_words[c] > 1 for c in names)

    def is_second_header(self, row: Record, expected: Expectation) -> bool:
        """Return whether a row under the header holds a rule, units, types or descriptions."""
        if re.fullmatch(r"[-=+:| ]*(---|===)[-=+:| ]*", "".join(row.cells)):
            return not any(cell in self._data_words for cell in row.cells)
        found = self.compare(row.cells)
        if found["alike"]:
            return False
        if found["unit"] or found["name"] > (0 if expected.forced else 2):
            return True
        # In a later file, a row of new categories is still a row.
        if expected.forced and found["new"] >= max(3, sum(self._of_few_words)):
            return True
        return self._asks_questions(row.cells)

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
        numbers = {at: float(cell) for at, cell in enumerate(cells) if _PLAIN.fullmatch(cell)}
        steps = np.diff(list(numbers.values()))
        if len(numbers) < 2 or not ((steps > 0).all() or (steps < 0).all()):
            return False
        if len(numbers) > 2 and list(numbers.values()) == list(range(len(numbers))):
            # They may as well be a first row of answers, unless one is never given again.
            return any(self._words[at][cells[at]] < 2 for at in numbers if at < len(self._words))
        for at, number in numbers.items():
            below = [
                float(row[at]) for row in self._rows if at < len(row) and _PLAIN.fullmatch(row[at])
            ]
            if len(set(below)) < 5 or abs(number - np.median(below)) < 3 * np.ptp(below):
                return False
        return True


def _is_measure(cell: str) -> bool:
    return is_value(cell) or bool(_QUANTITY.fullmatch(cell))


def _header_index(
    rows: list[Record], width: int, body: _Body, where: str, expected: Expectation
) -> int | None:
    stated = expected.header if expected.forced else None
    if stated is False:
        return None
    if stated is not None and stated is not True:
        at = next((i for i, row in enumerate(rows) if row.line == stated), None)
        if at is None:
            raise InputError(f"{where}: data.header names line {stated}, which holds no names")
        return at
    full = [
        i for i, row in enumerate(rows) if 2 * row.filled > width and len(row.cells) >= width - 1
    ]

    def is_remark(at: int) -> bool:
        return rows[at].cells[0].startswith("#") or len(rows[at].cells) != width

    # A comment may hold the names too; and a row, the target's name as a value, as y beside n.
    if (at := next((i for i in full if expected.found_in(rows[i].cells)), None)) is not None:
        later = (i for i in full if at < i <= at + 5 and not is_remark(i) and is_remark(at))
        named = (i for i in later if expected.found_in(rows[i].cells))
        return next((i for i in named if body.is_header(rows[i].cells)), at)
    if set(rows[0].cells) >= set(expected.names) != set() or expected.found_in(rows[0].cells):
        return 0
    # Several lines may look like names: a note, groups of columns, the names, and their units.
    candidates: list[tuple[bool, bool, int, int]] = []
    data_rows = 0
    for at in full:
        if body.is_header(cells := _names_in(rows[at], width)):
            stands_apart = at + 1 < len(rows) and rows[at + 1].line > rows[at].last_line + 1
            candidates.append((is_remark(at), stands_apart, -len(set(cells) - {""}), at))
        elif (data_rows := data_rows + 1) > (1 if candidates else 5):
            break
    at = min(candidates)[-1] if candidates else (full or [0])[0]
    found = body.compare(cells := rows[at].cells)
    is_like_data = found["alike"] or found["gap"] or any(map(is_value, cells))
    # Where training had no header, one word above numbers is as likely to be a mistake.
    if stated or (candidates and (expected.usually_named or found["name"] > 1)):
        return at
    if expected.usually_named and expected.header and (found["name"] or not found["alike"]):
        return at
    if not candidates and (not expected.usually_named or expected.header is False):
        return None
    is_counted = width > 2 and cells[:width] == list(map(str, range(width)))
    if candidates or found["name"] or is_counted or (not is_like_data and len(rows) > 1 < width):
        raise DoubtError(
            f"{where}:{rows[at].line}: this line could be column names or a row of data; set "
            "data.header to true or false",
            [{"header": True}] * (not is_like_data and body.are_new(cells)),
        )
    return None if is_like_data else at


def _start_with_row_names(rows: Sequence[Record]) -> bool:
    """Return whether the rows begin with R's row names, which are words or row numbers."""
    first = [row.cells[0] for row in rows]
    # Not 1,234 split at its comma: what follows would have three digits in every row.
    grouped = all(re.fullmatch(r"\d{1,3},\d{3}(\.\d*)?", ",".join(r.cells[:2])) for r in rows)
    counted = first == [str(number) for number in range(1, len(first) + 1)]
    return len(set(first)) == len(first) and ((counted and len(first) > 3) or not grouped)


def _is_aside(row: Record, usual: int, body: _Body) -> bool:
    """Return whether a line above a table with no header is a title or a comment."""
    is_remark = row.cells[0].startswith(("#", "sep="))
    is_title = row.filled == 1 < usual and not is_value(row.cells[0])
    if len(row.cells) == usual:
        return (is_remark or (is_title and usual > 2)) and body.is_header(row.cells)
    return is_title or is_remark


def _skipped(rows: Sequence[Record], place: str) -> list[str]:
    if not rows:
        return []
    lines = f"line {rows[0].line}" if len(rows) == 1 else f"lines {rows[0].line} to {rows[-1].line}"
    start = " ".join(" ".join(rows[0].cells).split())
    return [f'skipped {lines}, {place}: "{start[:30]}{"..." * (len(start) > 30)}"']


def column_names(header: Sequence[str], where: object = "inputs") -> list[str]:
    """Return tidy, distinct names: a blank is `column 3`, and a second `age` is `age (2)`."""
    if len(header) > MOST_COLUMNS:
        raise InputError(
            f"{where}: {len(header):,} columns is past the limit of {MOST_COLUMNS:,}; save such "
            "wide data as .npy"
        )
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        # NumPy's savetxt writes the header as a comment.
        stem = (
            " ".join((cell.removeprefix("# ") if position == 1 else cell).split())
            or f"column {position}"
        )
        name, copy = stem, 1
        while name in names:
            copy += 1
            name = f"{stem} ({copy})"
        names[name] = None
    return list(names)
