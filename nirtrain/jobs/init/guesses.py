"""The guesses that `init` makes about a table. Each is written into the config, with a reason."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig
from nirtrain.data.cells import Column
from nirtrain.data.examples import Examples
from nirtrain.data.kinds.quantity import is_nines, possible_codes
from nirtrain.data.read.dates import year_of
from nirtrain.data.read.lists import holds_written_lists
from nirtrain.data.tasks.base import by_target
from nirtrain.data.words import means_missing
from nirtrain.errors import DoubtError
from nirtrain.jobs.init.leaks import find_leaks

T = TypeVar("T")

_TIME_NAME = re.compile(r"(?i)time|day|date|week|month|year|hour|step|period|^[tx]$")
_PROSE = re.compile(r"[^\W\d]\S*\s.*[^\W\d]{2}|[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]{2}", re.S)
_RANK_NAME = re.compile(r"(?i)rank")
FEWEST_LONE = 10
"""A column of ids or text has more than this many values that occur only once."""
FEWEST_COUNTED_FROM_ANYWHERE = 150
"""In a table with this many rows, a row counter need not start at 0 or 1."""

WIDEST_SPACING = 20
"""The largest mean step of a row counter. Wider steps may be those of timestamps."""

CLEAR_REPEATS = 10
"""If chance would repeat this many values, it repeats none about 1 time in 20,000."""


@dataclass
class Guesses:
    config: DataConfig
    reasons: dict[str, list[str]] = field(default_factory=dict)
    """The reasons for the guesses, by their key under `data`."""

    def add(self, reason: str, **keys: Any) -> None:
        for key, value in keys.items():
            old = getattr(self.config, key)
            if isinstance(value, Mapping):
                old = {"*": old} if old and isinstance(old, list) else dict(old)
                value = old | {n: [*old[n], *x] if n in old else x for n, x in value.items()}
            elif isinstance(value, list):
                value = [*old, *value]
            self.config = self.config.model_copy(update={key: value})
            self.reasons[key] = list(dict.fromkeys([*self.reasons.get(key, ()), reason]))

    def settling(self, read: Callable[[DataConfig], T]) -> T:
        """Call `read`, and answer each doubt that it raises with the likelier reading."""
        while True:
            before = self.config
            try:
                return read(before)
            except DoubtError as doubt:
                for answer in doubt.answers:
                    self.add("a guess, as the data can be read in two ways", **answer)
                if self.config == before:
                    raise

    def find_tags(self, column: Column) -> None:
        """List a target under `tags` if its cells are many different lists of a few words."""
        if column.holds == "lists" or holds_written_lists(column):
            return  # reading such a target raises a doubt, which `settling` answers
        sample = "".join(column.sample)
        for separator in filter(sample.__contains__, "|;,"):
            words = [word for word in column.as_words().words if not means_missing(word)]
            lists = [word.split(separator) for word in words]
            items = {item.strip() for each in lists for item in each}
            is_numbers = separator == "," and not any(map(str.isalpha, "".join(items)))
            varies = len(set(map(len, lists))) > 1
            if varies and len(items) < len(set(map(str.strip, words))) and not is_numbers:
                self.add("its cells list tags", tags={column.name: separator})
                return

    def sort_words(self, examples: Examples, may_ignore: bool) -> bool:
        """List columns whose cells seldom recur as text, or as ids to ignore.

        Return whether the config changed.
        """
        before = self.config
        roles = examples.roles
        inputs = zip(roles.inputs, examples.frame.columns, examples.inputs, strict=True)
        for at, column, parsed in inputs:
            is_words = not parsed.kind or parsed.kind.type == "category"
            if at in roles.listed or not is_words:
                continue
            cells = column.as_words()
            counts = np.bincount(cells.codes[~cells.blanks()])
            lone = np.count_nonzero(counts == 1)
            mostly_differ = lone > max(counts.sum() / 2, FEWEST_LONE)
            often_differ = lone > max(counts.sum() / 10, 100)
            is_left_in = parsed.kind and column.holds != "categories"
            if (mostly_differ or often_differ) and _is_prose(column):
                self.add("free text", text=[column.name])
            elif mostly_differ and may_ignore and is_left_in and _usable(examples) > 1:
                self.add("most of its values occur only once", ignore=[column.name])
        return self.config != before

    def examine(self, examples: Examples) -> bool:
        """Ignore leaks and row counters, and list the codes that stand for missing values.

        Return whether the config changed. At least one input is always kept.
        """
        before = self.config
        found = (
            name
            for target, heads in by_target(examples.targets, examples.labels)
            for labels in heads
            for name in find_leaks(examples.features, labels, bool(target.classes))
        )
        leaks = list(dict.fromkeys(found))
        inputs_left = _usable(examples)
        if 0 < len(leaks) < inputs_left:
            self.add("it gives the target away", ignore=leaks)
            inputs_left -= len(leaks)
        names = examples.table.names
        settled = {names[at] for at in examples.roles.listed} | set(leaks)
        for parsed in examples.inputs:
            kind = parsed.kind
            if not kind or kind.type not in ("number", "date") or kind.name in settled:
                continue
            is_first = kind.name == names[0]
            if inputs_left > 1 and _counts_rows(kind.name, parsed.values, is_first=is_first):
                self.add("it numbers the rows", ignore=[kind.name])
                inputs_left -= 1
            elif codes := list(_missing_codes(kind, parsed.values)):
                self.add("outliers that seem to mark missing values", missing={kind.name: codes})
        return self.config != before

    def notes(self) -> Iterable[str]:
        for key, reasons in self.reasons.items():
            value = getattr(self.config, key)
            if value == []:
                continue
            shown = ", ".join(map(str, value)) if isinstance(value, list | dict) else value
            yield f"wrote data.{key}: {shown} ({'; '.join(reasons)})"


def _usable(examples: Examples) -> int:
    return sum(bool(parsed.kind) for parsed in examples.inputs)


def _is_prose(column: Column) -> bool:
    """Return whether a third of the cells have several words, or a script without spaces."""
    cells = [cell[:200] for cell in column.sample if not means_missing(cell)]
    return 3 * sum(bool(_PROSE.search(cell)) for cell in cells) > len(cells)


def _counts_rows(name: str, values: NDArray[np.float64], *, is_first: bool) -> bool:
    """Return whether a column gives each row a number of its own, and skips few numbers."""
    if _TIME_NAME.search(name) or (not is_first and _RANK_NAME.search(name)):
        return False
    numbers = values[~np.isnan(values)]
    count = len(numbers)
    if count < max(10, 0.9 * len(values)):
        return False
    spacing = np.ptp(numbers) / (count - 1)
    if not 1 <= spacing <= WIDEST_SPACING or (numbers % 1).any():
        return False
    if count >= FEWEST_COUNTED_FROM_ANYWHERE:
        # In any order of rows, a measure that is packed so closely would repeat some values.
        expected_repeats = count / (2 * spacing)
        return bool(expected_repeats >= CLEAR_REPEATS) and len(np.unique(numbers)) == count
    # In a short table, 20, 21, 22... may well be a measure, such as an age.
    rising = numbers if numbers[0] < numbers[-1] else numbers[::-1]
    return bool(rising[0] in (0, 1) and spacing <= 1.25 and (np.diff(rising) > 0).all())


def _missing_codes(kind: Any, values: Any) -> Iterable[float | str]:
    """Return the values that probably stand for "missing", such as -999 or 9999-12-31."""
    if kind.type == "date":
        if kind.clock:
            return []
        far_dates = np.unique(values[(values < -2.2e9) | (values > 3.2e10)])  # seconds since 1970
        if len(far_dates) > 2:
            return []
        return [kind.shown(date) for date in far_dates if not 1900 < year_of(date) < 2999]
    codes = set(possible_codes(values))
    lowest = np.fmin.reduce(values)
    # Among a few answers from 1 to 5, -9 is a code too.
    is_lone = (
        lowest < 0
        and is_nines(lowest)
        and (values >= 0).any()
        and not ((values < 0) & (values > lowest)).any()
    )
    if is_lone:
        codes.add(float(lowest))
    return sorted(codes)
