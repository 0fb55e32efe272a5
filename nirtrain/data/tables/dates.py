"""Dates and times in a column of words, and the numbers that a model gets from them."""

import re
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DateOrder
from nirtrain.data.cells import Column, Frame
from nirtrain.data.preprocessing import DatePart
from nirtrain.data.tables.sql import connect, evaluate, literal

DAY = 86_400

_LOOKS_DATED = re.compile(
    r"^\s*(?:\d{4}[-/.]\d\d?[-/.]\d|\d{4}-\d\d\s*$"  # 2024-01-31, 2024-01
    r"|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d\b|\d\d[-.]\d\d[-.]\d\d(?![.\d])"  # 31/1/24
    r"|\d\d?:\d\d|\d\d?[- ][A-Za-z]{3,9}[- ]\d\d|[A-Za-z]{3,9} \d\d?,? \d\d)"  # 9:30, 31 Jan 24
)
_TIMES = ("%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
_NAMED = ("%d %b {y}", "%d %B {y}", "%d-%b-{y}", "%b %d, {y}", "%B %d, {y}", "%b %d {y}")
_SLASHED = r"regexp_replace(word, '^(\d+)[-.](\d+)[-.]', '\1/\2/')"


def _strptime(text: str, *dates: str) -> str:
    # A two-digit year comes first, as %Y would read 24 as the year 24.
    days = dict.fromkeys(date.format(y=year) for date in dates for year in ("%y", "%Y"))
    formats = [day + time for day in days for time in ("", *(f" {time}" for time in _TIMES))]
    return f"try_strptime({text}, [{', '.join(map(literal, formats))}])"


def _reading(numeric: str) -> str:
    return f"""epoch(CASE
        WHEN regexp_matches(word, '^\\d{{4}}[-/.]\\d')
            THEN coalesce(TRY_CAST(word AS TIMESTAMP), {_strptime(_SLASHED, "%Y/%m/%d")},
                          try_strptime(word, '%Y-%m'))
        WHEN regexp_matches(word, '^\\d+[-/.]\\d+[-/.]\\d') THEN {numeric}
        WHEN regexp_matches(word, '^\\d+:\\d\\d')
            THEN try_strptime(word, [{", ".join(map(literal, _TIMES))}])
        ELSE {_strptime("word", *_NAMED)} END)"""


def looks_dated(column: Column, codes: dict[int, int]) -> bool:
    sample = [column.words[code] for code in islice(codes, 200)]
    return 2 * sum(bool(_LOOKS_DATED.search(word)) for word in sample) >= len(sample) > 0


def read_dates(
    frame: Frame, column: Column, stated: DateOrder | None, forced: bool = False
) -> tuple[NDArray[np.float64], DateOrder | None]:
    """Each cell in seconds since 1970, or NaN; and the order of day and month, if it mattered."""
    if not column.words:
        return np.full(len(column), np.nan), None
    day_first = _strptime(_SLASHED, "%d/%m/{y}")
    # Nobody puts the month first in a date with dots.
    month_first = (
        f"if(regexp_matches(word, '^\\d+\\.'), {day_first}, {_strptime(_SLASHED, '%m/%d/{y}')})"
    )
    with connect() as database:
        by_day, by_month = (
            np.append(seconds, np.nan)[column.codes]
            for seconds in evaluate(
                database, column.words, _reading(day_first), _reading(month_first)
            )
        )
    if np.array_equal(by_day, by_month, equal_nan=True):
        return by_day, None
    day_failures, month_failures = np.isnan(by_day).sum(), np.isnan(by_month).sum()
    order = stated
    if day_failures != month_failures and not (stated and forced):
        order = "day_first" if day_failures < month_failures else "month_first"
    if order is None:
        raise frame.reject(
            column,
            int((np.nan_to_num(by_day) != np.nan_to_num(by_month)).argmax()),
            "may have the day or the month first; set data.date_order to day_first or month_first",
        )
    return by_day if order == "day_first" else by_month, order


def date_parts(seconds: NDArray[np.float64]) -> dict[DatePart, NDArray[np.float64]]:
    gaps = np.isnan(seconds)
    days, clock = np.divmod(np.where(gaps, 0, seconds), DAY)
    dates = days.astype(np.int64).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    parts: dict[DatePart, NDArray[Any]] = {
        "time": seconds,
        "month": months.astype(np.int64) % 12 + 1.0,
        "day": (dates - months).astype(np.int64) + 1.0,
        "weekday": (days + 3) % 7,
        "hour": clock / 3600,
    }
    return {name: np.where(gaps, np.nan, values) for name, values in parts.items()}
