"""A column of dates, times of day or durations. Its values are seconds: for dates, since 1970."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, final, get_args

import numpy as np

from nirtrain.config.data import DateOrder
from nirtrain.data.cells import Column, value_name
from nirtrain.data.kinds.base import FEW_VALUES, OVERRULE, Fitting, Parsed, left_out
from nirtrain.data.kinds.quantity import (
    Quantity,
    QuantityEncoder,
    Scaling,
    Values,
    in_order,
    usual_values,
)
from nirtrain.data.parser import Parser
from nirtrain.data.read.dates import DAY, Written, year_of
from nirtrain.data.read.zones import utc_offsets
from nirtrain.data.samples import Fields
from nirtrain.data.words import MISSING_WORDS, fold

YearlyPart = Literal["day_of_year", "week", "sin1", "cos1", "sin2", "cos2", "sin3", "cos3"]
"""The parts that are used only if the training dates span a year."""
DatePart = Literal["time", "month", "day", "weekday", "hour", YearlyPart]
SERIAL_OF_1970 = 25_569
"""The number by which a spreadsheet stores 1 January 1970."""
YEAR = 365.2425 * DAY
PARTS: tuple[DatePart, ...] = get_args(DatePart)
HOUR = 3600
MONTH = YEAR / 12
CALENDAR: dict[DatePart, tuple[float, float]] = {
    "hour": (DAY / 2, 0),
    "weekday": (DAY, 0),
    "day": (7 * DAY, YEAR / 2),
    "week": (DAY, YEAR / 2),
    "month": (MONTH * 1.1, 1.5 * YEAR),
    **dict.fromkeys(("day_of_year", "sin1", "cos1", "sin2", "cos2"), (14 * DAY, 1.5 * YEAR)),
}
"""The parts that a forecast reads, each with its longest step and the least span of the dates.

A part that has not come round again would only tell the network which date it is.
"""
YEARS = range(1000, 3000)
LONG = 1_000_000
"""Parsing each cell of a column with so many rows takes much memory."""


@final
class Date(Quantity):
    config_key: ClassVar[str] = "dates"

    type: Literal["date"] = "date"
    order: DateOrder | None = None
    zoned: bool = False
    """Whether the cells state their offset from UTC, and so are read in UTC."""
    ignores_offset: bool = False
    """Whether a cell is read by its local clock, with or without an offset."""
    century: int | None = None
    """The first of the hundred years that a two-digit year can mean.

    It is None if the training dates span more than that.
    """
    clock: bool = False
    """Whether the column holds times of day or durations, and not dates."""
    serial: bool = False
    """Whether a number is a spreadsheet's count of days."""
    parts: dict[DatePart, Scaling] = {}
    is_time: bool = False
    """Whether the column is `data.time`. The model then handles dates after the training rows."""
    offsets: list[int] | None = None
    """Under `data.horizon`, dates are read by the local clock. These are the offsets from UTC
    that the training cells stated, in seconds."""
    years: bool = False
    """Whether a number is a year."""
    step: float | None = None
    """Under `data.horizon`, the seconds in a step. The features are then the calendar's alone."""

    @property
    def scalings(self) -> list[Scaling]:
        return list(self.parts.values())

    @property
    def feature_roles(self) -> Fields:
        return replace(super().feature_roles, time=0 if self.is_time else None)

    @classmethod
    def encoder(cls, columns: Sequence["Date"]) -> "DateEncoder":
        return DateEncoder(columns)

    @classmethod
    def infer_listed(cls, column: Column, parser: Parser) -> Parsed["Date"]:
        dates = Date.infer(column, parser, is_listed=True)
        assert dates
        return dates

    @staticmethod
    def infer(column: Column, parser: Parser, is_listed: bool = False) -> Parsed["Date"] | None:
        """Parse a training column. Unless it is listed, return None if many cells are no dates."""
        serial = is_listed and parser.holds_numbers(column) and not parser.holds_bare_dates(column)
        cells = _as_dates(column, serial=serial)
        written = Written.of(cells.words)
        order = parser.order(column, written)
        century = written.likely_century()
        seconds = written.seconds(order, century, zoned=False)
        counts = np.array(cells.counts(), np.int64)
        unread = np.flatnonzero(np.isnan(seconds) & (counts > 0)).tolist()
        words = [code for code in unread if not parser.is_missing(column.name, cells.words[code])]
        most = len(column) * (0.5 if len(cells.words) > FEW_VALUES else 0.05)
        if counts[words].sum() > most and not is_listed:
            return None
        if words:
            problem = f"is not a date like the rest; correct or empty the cell, {OVERRULE}"
            raise parser.error(column, cells.first_row(words), problem)
        minutes = ~(written.has("second") | written.has("year") | written.has("span"))
        if written.has("second").any():
            problem = "may be hours or minutes; write every duration as h:mm:ss"
            parser.refuse(column, cells.where(minutes & (written.fields["hour"] > 24)), problem)
        codes = Written.of(sorted(parser.missing(column.name))).seconds(order, century, zoned=False)
        is_dated = written.has("year").any() or cells.holds in ("dates", "instants")
        kind = Date(
            name=column.name,
            order=order if written.has("first").any() else None,
            zoned=cells.holds == "instants" or bool(written.has("east").any()),
            century=century,
            clock=not (is_dated and (written.has("year").any() or (cells.codes < 0).any())),
            serial=serial,
            gap_words=sorted({fold(cells.words[code]) for code in unread} - MISSING_WORDS),
            gap_codes=codes[~np.isnan(codes)].tolist(),
        )
        return Parsed(kind, kind._seconds(column, cells, written, order, parser))

    @staticmethod
    def infer_local(column: Column, parser: Parser, *, is_listed: bool) -> Parsed["Date"] | None:
        """Parse the dates of a table of series by the local clock, or return None if it has none.

        `is_listed` says that the column is under `data.dates`.
        """
        years = False
        if parser.holds_numbers(column) and not (is_listed or parser.holds_bare_dates(column)):
            years = True
            column = _as_dates(column, years=True)
            if column.holds != "dates":
                return None
        elif column.holds in ("text", "strings") and not parser.holds_numbers(column):
            column = _as_dates(column, recurs=True)
        found = Date.infer(column, parser, is_listed)
        if not found or found.kind.clock:
            return None
        values, offsets = found.values, []
        if found.kind.zoned:
            shifts = utc_offsets(column, Written.of(column.words))
            values = values + shifts
            offsets = np.unique(shifts[~np.isnan(shifts)]).astype(int).tolist()
        facts = {"zoned": False, "offsets": offsets, "years": years}
        return Parsed(found.kind.model_copy(update=facts), values)

    def fit(self, values: Values, fitting: Fitting) -> Parsed["Date | None"]:
        ordered = in_order(values[fitting.rows])
        if not len(ordered):
            return left_out("empty")
        usual = usual_values(ordered)
        if usual[0] == usual[-1]:
            return left_out("constant")
        parts: dict[DatePart, Scaling] = {"time": Scaling.of(ordered, usual, fitting)}
        calendar = {} if self.clock else date_parts(usual)
        spans_a_year = usual[-1] - usual[0] >= YEAR
        for part, each in calendar.items():
            applies = spans_a_year or part not in get_args(YearlyPart)
            if part != "time" and applies and each.min() < each.max():
                sorted_values = np.sort(each)
                parts[part] = Scaling.of(sorted_values, sorted_values, fitting)
        if self.step:
            parts = self._of_calendar(parts, usual[-1] - usual[0])
            if not parts:
                return left_out("it is data.time")
        first = year_of(usual[0])
        years = year_of(usual[-1]) - first
        facts = {
            "parts": parts,
            "low": float(usual[0]),
            "high": float(usual[-1]),
            "indicator": len(ordered) < len(fitting.rows),
            "century": first - (99 - years) // 2 if years < 100 else None,
        }
        span = f"{self.shown(usual[0])} to {self.shown(usual[-1])}"
        remarks = f", {self.order.replace('_', ' ')}" if self.order else ""
        if self.zoned:
            remarks += ", in UTC"
        remarks += self.remarks(values, len(ordered) - len(usual))
        summary = f"{'time' if self.clock else 'date'}, {span}{remarks}"
        kind = self.model_copy(update=facts)
        if self.name == fitting.time and not (self.clock or self.step):
            kind = kind.as_time()
        return Parsed(kind, values, summary)

    def as_time(self) -> "Date":
        """Return this column as `data.time`, in a table that is no set of series.

        Its upper bound is raised, so that a trend can continue for as long as the training rows
        span.
        """
        time = self.parts["time"].model_copy(update={"most": 2 * self.high - self.low})
        return self.model_copy(update={"is_time": True, "parts": self.parts | {"time": time}})

    def _of_calendar(self, parts: dict[DatePart, Scaling], span: float) -> dict[DatePart, Scaling]:
        assert self.step
        return {
            part: parts[part]
            for part, (longest_step, least_span) in CALENDAR.items()
            if part in parts and self.step <= longest_step and span >= least_span
        }

    @property
    def expects_later_values(self) -> bool:
        return self.is_time or self.step is not None

    def shown(self, value: float) -> str:
        return value_name(value, "durations") if self.clock else value_name(value, "dates")[:10]

    def parse(self, column: Column, parser: Parser) -> Values:
        recurs = self.offsets is not None
        cells = _as_dates(column, serial=self.serial, years=self.years, recurs=recurs)
        written = Written.of(cells.words)
        order = parser.order(column, written) or self.order or parser.config.date_order
        return self._seconds(column, cells, written, order, parser)

    def _seconds(
        self,
        column: Column,
        cells: Column,
        written: Written,
        order: DateOrder | None,
        parser: Parser,
    ) -> Values:
        def refuse(words: Any, problem: str, typed: bool = False) -> None:
            if typed or np.any(words):
                parser.refuse(column, cells.where(words, typed), problem)

        if order is None:
            advice = "set data.date_order to day_first or month_first"
            refuse(written.doubtful(), f"may have the day or the month first; {advice}")
        if self.century is None:
            refuse(written.has("short"), "may be in either century; write all of the year")
        seconds = written.seconds(order, self.century or 0, self.zoned)
        misfits = np.isnan(seconds) | (written.has("year") == self.clock)
        for code in np.flatnonzero(misfits):
            word = cells.words[code]
            misfits[code] = not (parser.is_missing(self.name, word) or fold(word) in self.gap_words)
        kind, example = ("time", "26:15:00") if self.clock else ("date", "2024-01-31")
        problem = f"is not a {kind} like the training data's; write it like {example}, or empty it"
        refuse(misfits, problem, typed=(cells.holds == "durations") != self.clock)
        if self.offsets and (cells.holds == "instants" or written.has("east").any()):
            offsets = utc_offsets(cells, written)
            self._check_offsets(column, offsets, parser)
            return self.without_codes(cells.filled(seconds) + np.where(cells.codes < 0, offsets, 0))
        if not (self.ignores_offset or self.clock):
            has = "no" if self.zoned else "an"
            advice = (
                "add it, as in 2024-01-31T09:30+01:00" if self.zoned else "write it in local time"
            )
            refuse(
                (written.has("east") != self.zoned) & written.has("year"),
                f"has {has} offset from UTC, unlike the training data, so the two cannot be "
                f"compared; {advice}",
                typed=(cells.holds == "instants") != self.zoned,
            )
        return self.without_codes(cells.filled(seconds))

    def _check_offsets(self, column: Column, offsets: Values, parser: Parser) -> None:
        """Refuse dates in another zone. The same zone may have changed to or from summer time."""
        assert self.offsets
        is_same = np.isnan(offsets) | np.isin(offsets, self.offsets)
        if len(self.offsets) == 1 and self.offsets[0]:
            is_same |= (np.abs(offsets - self.offsets[0]) <= HOUR) & (offsets != 0)
        parser.refuse(
            column,
            ~is_same,
            "has another offset from UTC than the training data, and a forecast goes by the local "
            "clock; write it in the training data's local time, without an offset",
        )

    @property
    def meaning(self) -> str:
        if self.clock:
            return "seconds; for a time of day, since midnight"
        return f"seconds since 1970, {'in UTC' if self.zoned else 'by the local clock'}"


class DateEncoder(QuantityEncoder[Date]):
    """An encoder that splits each date into parts, and scales the parts as numbers."""

    def __init__(self, columns: Sequence[Date]) -> None:
        super().__init__(columns)
        self._parts = list(dict.fromkeys(part for column in columns for part in column.parts))
        # Each part is worked out for all the columns. These are the rows that are wanted.
        self._wanted = [
            self._parts.index(part) * len(columns) + at
            for at, column in enumerate(columns)
            for part in column.parts
        ]

    def unscaled(self, values: Any, is_missing: Any) -> tuple[Any, Any]:
        parts = date_parts(values, self._parts)
        wanted = np.concatenate(list(parts.values())).take(self._wanted, 0)
        return wanted, np.isnan(wanted)


def _as_dates(
    column: Column, *, serial: bool = False, years: bool = False, recurs: bool = False
) -> Column:
    """Prepare a column's cells to be read as dates.

    With `serial`, numbers are a spreadsheet's counts of days, and with `years`, they are years.
    Otherwise they are turned into text. If each date `recurs`, each word is read only once.
    """
    if years:
        cells = column.as_words()
        numbers = [int(word) if word.strip().isdecimal() else 0 for word in cells.words]
        pairs = list(zip(cells.words, numbers, strict=True))
        if all(number in YEARS or not word.strip() for word, number in pairs):
            words = [f"{number}-01-01" if number else "" for number in numbers]
            return Column.of_words(column.name, cells.codes, words, "dates")
    if serial:
        cells = column.with_plain_cells(".")
        if cells.holds in ("integers", "floats"):
            seconds = np.rint((cells.values.astype(np.float64) - SERIAL_OF_1970) * DAY)
            return Column(column.name, seconds, cells.codes, cells.words, "dates")
    if column.holds in ("integers", "floats"):
        return column.as_words()
    if column.holds in ("text", "strings") and (recurs or _is_long_and_recurs(column)):
        return Column(column.name, column.values, column.codes, column.words, column.holds)
    return column.with_plain_cells("iso")


def _is_long_and_recurs(column: Column) -> bool:
    return len(column) > LONG and len(column.take(slice(LONG // 20)).words) < LONG // 100


def date_parts(seconds: Any, wanted: Collection[DatePart] = PARTS) -> dict[DatePart, Any]:
    """Return the wanted calendar parts of dates that are given in seconds since 1970.

    This follows Howard Hinnant's `civil_from_days`, with eras of 400 years, and years that begin on
    1 March. It is plain arithmetic, so it can be exported, and a missing date gives NaN in every
    part.
    """

    def whole(x: Any, divisor: int) -> Any:
        return np.floor(x / divisor)

    def rest(x: Any, divisor: int) -> Any:
        return x - whole(x, divisor) * divisor

    days = whole(seconds, DAY)
    of_era = rest(days + 719_468, 146_097)
    year = whole(of_era - whole(of_era, 1460) + whole(of_era, 36_524) - whole(of_era, 146_096), 365)
    of_year = of_era - (year * 365 + whole(year, 4) - whole(year, 100))
    month = whole(of_year * 5 + 2, 153)
    day = of_year - whole(month * 153 + 2, 5) + 1

    def wave(harmonic: int, phase: float) -> Any:
        """Approximate a yearly sine wave by two parabolas, to within 0.06.

        The last bits of a true sine would vary with the CPU.
        """
        turns = years * harmonic + phase
        near = turns - np.floor(turns + 0.5)
        return near * (8 - 16 * np.maximum(near, near * -1))

    years = seconds / YEAR
    formulas: dict[DatePart, Callable[[], Any]] = {
        "time": lambda: seconds,
        "month": lambda: rest(month + 2, 12) + 1,
        "day": lambda: day,
        "weekday": lambda: rest(days + 3, 7),
        "hour": lambda: (seconds - days * DAY) / 3600,
        "day_of_year": lambda: of_year,
        "week": lambda: whole(day - 1, 7),
        "sin1": lambda: wave(1, 0),
        "cos1": lambda: wave(1, 0.25),
        "sin2": lambda: wave(2, 0),
        "cos2": lambda: wave(2, 0.25),
        "sin3": lambda: wave(3, 0),
        "cos3": lambda: wave(3, 0.25),
    }
    return {part: formulas[part]() for part in wanted}
