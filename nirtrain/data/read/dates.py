"""Dates, times and durations in text.

Words are read by shape: `99/99/9999` is matched once, and NumPy then cuts the fields out of every
word of that shape.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DateOrder

DAY = 86_400
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
_MONTH_NAMES = {name[:n]: at for at, name in enumerate(_MONTHS, 1) for n in (3, 4, len(name))}
_FRACTION = r"(?:[.,](?P<fraction>9{1,9}))?"
_CLOCK = rf"(?P<hour>9+):(?P<minute>99)(?::(?P<second>99){_FRACTION})? ?(?P<half>[ap]m)?"
_OFFSET = r"(?P<zone>z|utc|gmt)?(?:(?P<east>[-+])(?P<hours>99)(?::?(?P<minutes>99))?)?"
_TIME = rf"(?:,?[ t]+{_CLOCK} ?{_OFFSET})?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(?P<day>99?)(?:st|nd|rd|th)?"
_NAME = r"(?P<name>[a-z]+)\.?"
_YEAR = r"(?P<year>9999|99)"
_SHAPES = (
    rf"(?P<year>9999)[-/.](?P<month>99?)[-/.]{_DAY}{_TIME}",
    r"(?P<year>9999)[-/](?P<month>99)",
    r"(?P<month>99)[./](?P<year>9999)",
    # Nobody puts the month first in a date with dots; and 1.2.10 is a version.
    rf"(?!9\.9+\.99$|99\.9\.99$){_DAY}\.(?P<month>99?)\.{_YEAR}{_TIME}",
    rf"(?!9-9+-99$)(?P<first>99?)[-/](?P<next>99?)[-/]{_YEAR}{_TIME}",
    rf"{_WEEKDAY}{_DAY}[- /]?{_NAME},?[- /]?{_YEAR}{_TIME}",
    rf"{_WEEKDAY}{_NAME} {_DAY},? {_YEAR}{_TIME}",
    rf"{_NAME}[- ](?P<year>9999)",
    rf"(?P<minus>-)?(?:(?P<days>9+) days?,? \+?)?{_CLOCK}",
    r"(?P<days>9+) days?",
    # PT1H30M, or 1h 30m
    r"(?=p|.*[dhmn] ?9)p?(?:(?P<days>9+) ?d ?)?t?(?:(?P<hour>9+) ?h ?)?"
    rf"(?:(?P<minute>9+) ?m(?:in)? ?)?(?:(?P<second>9+){_FRACTION} ?s)?(?<=[dhmns])(?P<span>)",
)
_FIELDS = (
    *("year", "month", "day", "first", "next", "days", "hour", "minute", "second", "fraction"),
    *("hours", "minutes"),
)
_CENTURY = r"(?:19|20)"
_BARE_TIME = r"(?:[ T]?(?P<hour>\d\d):?(?P<minute>\d\d)(?::?(?P<second>\d\d))?)?(?:\.0)?"
# No word fits both, as 19 and 20 are no months. A number has lost its leading zero.
_YEAR_FIRST = re.compile(rf"({_CENTURY}\d\d)([01]\d)(\d\d){_BARE_TIME}", re.ASCII)
_YEAR_LAST = re.compile(rf"(\d\d?)(\d\d)({_CENTURY}\d\d){_BARE_TIME}", re.ASCII)
_NINES = str.maketrans("012345678", "9" * 9)


@lru_cache(4096)
def _match(shape: str) -> re.Match[str] | None:
    for pattern in map(re.compile, _SHAPES):
        found = pattern.fullmatch(shape)
        if found and ("name" not in pattern.groupindex or found["name"] in _MONTH_NAMES):
            return found
    return None


def _shape(word: str) -> str:
    return word.translate(_NINES).lower() if len(word) < 64 else ""


def _with_separators(word: str) -> str:
    """Write 31012023 as 31/01/2023, and 20230131 as 2023/01/31. Leave other words as they are."""
    found = word[:7].isdigit() and (_YEAR_LAST.fullmatch(word) or _YEAR_FIRST.fullmatch(word))
    if not found:
        return word
    date = "/".join(part.zfill(2) for part in found.group(1, 2, 3))
    clock = ":".join(filter(None, found.group("hour", "minute", "second")))
    return f"{date} {clock}".strip()


def are_bare_dates(sample: Sequence[str]) -> bool:
    """Return whether nine in ten of the words are dates without separators, such as 31012023."""
    bare = [word for word in sample if _with_separators(word) != word]
    if len(bare) <= 0.9 * len(sample):
        return False
    seconds = Written.of(bare).seconds(order=None, century=0, zoned=False)
    return bool(np.count_nonzero(~np.isnan(seconds)) > 0.9 * len(sample))


def may_end_in_years(numbers: NDArray[np.float64]) -> bool:
    """Return whether numbers such as 310123, 12023 or 1.2023 seem to be dates with the year last.

    They have too many readings to be read, but would sort in the wrong order.
    """
    if (numbers % 1).any():
        return _end_in_full_years(np.rint(numbers * 10_000))
    if _end_in_full_years(numbers):
        return True
    if numbers.min() < 10_100 or not 100_000 <= numbers.max() < 320_000:
        return False
    first = numbers // 10_000
    middle = numbers // 100 % 100
    last = numbers % 100
    are_days = (np.minimum(first, middle) <= 12) & (middle >= 1) & (middle <= 31)
    return bool(are_days.all()) and len(np.unique(last)) < len(np.unique(first))


def _end_in_full_years(numbers: NDArray[np.float64]) -> bool:
    """Return whether each number is a day, week, month or quarter, and then a year's digits."""
    periods, years = np.divmod(numbers, 10_000)
    are_dated = (periods >= 1) & (periods <= 3112) & (years >= 1900) & (years < 2100)
    return bool(are_dated.all()) and len(np.unique(periods)) > 2


def looks_dated(sample: Sequence[str]) -> bool:
    return 2 * sum(bool(_match(_shape(word))) for word in sample) > len(sample)


@dataclass(frozen=True)
class Written:
    """The fields of each word, before the order of day and month and the century are settled."""

    fields: dict[str, NDArray[np.float64]]
    """The value of each field, such as "year", in each word. It is NaN if the word has none."""

    @staticmethod
    def of(words: Iterable[str]) -> "Written":
        words = [word.strip() for word in words]
        shapes = defaultdict(list)
        for code, word in enumerate(words):
            shapes[_shape(word)].append(code)
        for bare in [shape for shape in shapes if shape.startswith("9999999")]:
            for code in shapes.pop(bare):
                words[code] = _with_separators(words[code])
                shapes[_shape(words[code])].append(code)
        names = *_FIELDS, "short", "half", "east", "minus", "valid", "span"
        fields = {name: np.full(len(words), np.nan) for name in names}
        for shape, codes in shapes.items():
            if found := _match(shape):
                text = np.array([words[code] for code in codes], f"U{len(shape)}")
                digits = text.view(np.uint32).reshape(len(codes), -1) - ord("0")
                for name, values in _cut(found, digits).items():
                    fields[name][codes] = values
        return Written(fields)

    def has(self, name: str) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(self.fields[name]))

    def shown_order(self) -> DateOrder | None:
        day_first, month_first = ((self.fields[name] > 12).sum() for name in ("first", "next"))
        if day_first == month_first:
            return None
        return "day_first" if day_first > month_first else "month_first"

    def doubtful(self) -> NDArray[np.bool_]:
        """Return which words mean another date if the day and the month are swapped."""
        return np.asarray(self.has("first") & (self.fields["first"] != self.fields["next"]))

    def likely_century(self) -> int:
        """Return the start of the hundred years that keep the two-digit years closest together."""
        years = np.unique(self.fields["year"][self.has("short")])
        if not len(years):
            return 0
        last = int(years[np.argmax(np.diff(years, append=years[0] + 100))])
        return last + (2000 if last < 50 else 1900) - 99

    def seconds(self, order: DateOrder | None, century: int, zoned: bool) -> NDArray[np.float64]:
        """Return each word in seconds, or NaN if it is no date.

        Offsets from UTC count only if `zoned`. If `order` is None, each word is read in the only
        order that fits it, or else with the month first.
        """
        given = self.fields
        zero = {name: np.nan_to_num(values) for name, values in given.items()}
        is_day_first = order == "day_first" if order else given["first"] > 12
        pair = given["first"], given["next"]
        day, month = np.where(is_day_first, pair, pair[::-1])
        days = np.fmax(given["day"], day)
        months = np.fmax(given["month"], month)
        years = np.where(self.has("short"), century + (zero["year"] - century) % 100, zero["year"])
        months_since_1970 = (years - 1970) * 12 + np.nan_to_num(months) - 1
        start = months_since_1970.astype("int64").astype("datetime64[M]")
        first = start.astype("datetime64[D]").astype(np.int64)
        following = (start + np.timedelta64(1, "M")).astype("datetime64[D]").astype(np.int64)
        days = np.nan_to_num(days, nan=1)
        dated = (months >= 1) & (months <= 12) & (days >= 1) & (days <= following - first)

        hours = np.where(self.has("half"), zero["hour"] % 12 + zero["half"], zero["hour"])
        clock = (zero["days"] * 24 + hours) * 3600 + zero["minute"] * 60 + zero["second"]
        clock = (clock + zero["fraction"]) * (1 - 2 * zero["minus"])
        offset = zero["east"] * (zero["hours"] * 3600 + zero["minutes"] * 60) * zoned
        timed = self.has("span") | ((zero["minute"] < 60) & (zero["second"] <= 60))
        moments = np.where(dated & (hours <= 24), (first + days - 1) * DAY + clock - offset, np.nan)
        seconds = np.where(self.has("year"), moments, clock)
        return np.where(self.has("valid") & timed, seconds, np.nan)


def _cut(found: re.Match[str], digits: NDArray[np.uint32]) -> dict[str, Any]:
    """Return the fields of all the words of one shape, given their digits as (words, places)."""
    groups = {name: text for name, text in found.groupdict().items() if text is not None}
    cut: dict[str, Any] = {"valid": 1}
    for name in groups.keys() & _FIELDS:
        start, stop = found.span(name)
        cut[name] = digits[:, start:stop] @ 10.0 ** np.arange(stop - start - 1, -1, -1)
    if "fraction" in groups:
        cut["fraction"] /= 10 ** len(groups["fraction"])
    if "name" in groups:
        cut["month"] = _MONTH_NAMES[groups["name"]]
    if groups.get("year") == "99":
        cut["short"] = 1
    if "half" in groups:
        cut["half"] = 12 * (groups["half"] == "pm")
    if "zone" in groups or "east" in groups:
        cut["east"] = -1 if groups.get("east") == "-" else 1
    return cut | dict.fromkeys(groups.keys() & {"minus", "span"}, 1)


def year_of(seconds: float) -> int:
    return int(np.datetime64(int(seconds), "s").astype("datetime64[Y]").astype(int)) + 1970
