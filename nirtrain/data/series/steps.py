"""The step between a series' dates, such as a day or a month, and the number of each date."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, PositiveInt

from nirtrain.data.kinds.base import Stored
from nirtrain.data.read.dates import DAY

Seconds = NDArray[np.float64]
Numbers = NDArray[np.int64]

HOUR = 3600
WEEK = 7 * DAY
YEAR = 365.25 * DAY
MONTH = YEAR / 12
THURSDAY = 3
"""The weekday of 1 January 1970, counting from Monday."""

USUAL_SLACK = 1 / 8
"""A date may always lie this share of a step from its place."""
ON_TIME_SHARE = 0.9
FEWEST_REPEATS = 3
"""Days or hours count as closed only if this many weeks or days show it."""
EDGE_DAYS = (1, 2, 3, 4, 26, 27, 28, 29, 30, 31)
"""The days that can be the first or last working day of a month."""
NAMES = {60: "minute", HOUR: "hour", DAY: "day", WEEK: "week"}
MONTH_NAMES = {1: "month", 3: "quarter", 12: "year"}


class Seasons(NamedTuple):
    """The lengths of the cycles that a series may follow, in steps."""

    short: int
    """A day of hours, a week of days or a year of months. It is 1 if there is none."""
    long: float | None = None
    """A week of hours, or a year of days or weeks."""


class MonthSteps(Stored):
    """Steps of whole months. A period is the same whether it is dated its first day or its last."""

    months: PositiveInt
    place: int
    """The month of a period in which most training dates lie, from 0."""
    days: list[int]
    """The days of the month that the training dates have."""

    @classmethod
    def of(cls, dates: Seconds, months: int) -> Self:
        month, day = _month_and_day(dates)
        place = int(np.bincount(month % months).argmax())
        return cls(months=months, place=place, days=np.unique(day).tolist())

    @property
    def length(self) -> float:
        return self.months * MONTH

    @property
    def name(self) -> str:
        return MONTH_NAMES.get(self.months, f"{self.months} months")

    @property
    def seasons(self) -> Seasons:
        return Seasons(1 if 12 % self.months else 12 // self.months)

    def numbers(self, dates: Seconds) -> tuple[Numbers, NDArray[np.bool_]]:
        """Return each date's step since 1970, and whether the date lies on that step."""
        month, day = _month_and_day(dates)
        ends = 0, self.months - 1
        places = ends if self.place in ends else [self.place]
        fits = np.isin(month % self.months, places) & np.isin(day, [*self.days, *EDGE_DAYS])
        return month // self.months, fits

    def dates(self, numbers: Numbers) -> Seconds:
        """Return the date of each step, in the manner of the training dates."""
        month = numbers * self.months + self.place
        first = month.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
        following = (month + 1).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
        day = 31 if self.days[0] >= 26 and len(self.days) > 1 else self.days[0]
        return np.minimum(first + day - 1, following - 1) * float(DAY)


class ClockSteps(Stored):
    """Steps of a fixed length by the local clock, without any days or hours that are closed."""

    length: PositiveInt
    """In seconds."""
    phase: NonNegativeFloat
    """The seconds by which the dates lie after a multiple of `length`."""
    slack: NonNegativeFloat = 0.0
    """How far from its step a training date lay."""
    weekdays: list[int] = [*range(7)]
    times: list[int] = [0]
    """For steps that divide a day: those of its steps that are open, from 0."""

    @classmethod
    def of(cls, dates: Seconds, length: int) -> Self | None:
        """Return the steps of these sorted dates, or None if too many lie between steps."""
        phase = float(_commonest(dates % length))
        ticks = np.rint((dates - phase) / length).astype(np.int64)
        distances = np.abs(dates - phase - ticks * length)
        if np.mean(distances <= USUAL_SLACK * length) < ON_TIME_SHARE:
            return None
        facts: dict[str, Any] = {"length": length, "phase": phase, "slack": distances.max()}
        if DAY % length == 0:
            days, times = np.divmod(ticks, DAY // length)
            span = dates[-1] - dates[0]
            if span >= FEWEST_REPEATS * WEEK:
                facts["weekdays"] = np.unique((days + THURSDAY) % 7).tolist()
            is_shown = span >= FEWEST_REPEATS * DAY
            first, last = (times.min(), times.max()) if is_shown else (0, DAY // length - 1)
            facts["times"] = [*range(first, last + 1)]
        return cls(**facts)

    @property
    def name(self) -> str:
        unit = max((unit for unit in NAMES if self.length % unit == 0), default=1)
        noun = NAMES.get(unit, "second")
        if self.length != unit:
            return f"{self.length // unit} {noun}s"
        return f"working {noun}" if self._is_ever_closed else noun

    @property
    def _is_ever_closed(self) -> bool:
        return len(self.weekdays) < 7 or len(self.times) < DAY // self.length

    @property
    def seasons(self) -> Seasons:
        per_week = len(self.weekdays) * len(self.times)
        if self.length == DAY:
            return Seasons(per_week, per_week * YEAR / WEEK)
        if DAY % self.length == 0:
            return Seasons(len(self.times), per_week)
        return Seasons(1, YEAR / self.length if DAY < self.length < YEAR / 4 else None)

    def numbers(self, dates: Seconds) -> tuple[Numbers, NDArray[np.bool_]]:
        """Return each date's step since 1970, and whether the date lies on that step."""
        ticks = np.rint((dates - self.phase) / self.length).astype(np.int64)
        distances = np.abs(dates - self.phase - ticks * self.length)
        fits = distances <= max(self.slack, USUAL_SLACK * self.length)
        if DAY % self.length:
            return ticks, fits
        days, times = np.divmod(ticks, DAY // self.length)
        weeks, weekdays = np.divmod(days + THURSDAY, 7)
        fits &= np.isin(weekdays, self.weekdays) & np.isin(times, self.times)
        open_days = weeks * len(self.weekdays) + np.searchsorted(self.weekdays, weekdays)
        return open_days * len(self.times) + times - self.times[0], fits

    def dates(self, numbers: Numbers) -> Seconds:
        """Return the date of each step."""
        ticks = numbers
        if DAY % self.length == 0:
            open_days, times = np.divmod(numbers, len(self.times))
            weeks, places = np.divmod(open_days, len(self.weekdays))
            days = weeks * 7 + np.array(self.weekdays)[places] - THURSDAY
            ticks = days * (DAY // self.length) + times + self.times[0]
        return ticks * float(self.length) + self.phase


Steps = MonthSteps | ClockSteps


def find_steps(dates: Seconds, gaps: Seconds) -> Steps | None:
    """Return the steps on which the dates lie, or None if they are irregular.

    `dates` are the different dates in order, and `gaps` those between neighbours in a series.
    """
    gaps = gaps[gaps > 0]
    for steps in _candidates(dates, gaps) if len(gaps) else ():
        if steps and steps.numbers(dates)[1].all():
            return steps
    return None


def _candidates(dates: Seconds, gaps: Seconds) -> Iterator[Steps | None]:
    usual = _commonest(gaps)
    if usual < 1:
        return
    for gap in usual, gaps.min():
        months = round(gap / MONTH)
        if months and abs(gap - months * MONTH) < 3 * DAY and np.mean(gaps == 4 * WEEK) < 0.9:
            yield MonthSteps.of(dates, months)
        elif gap >= 1:
            yield ClockSteps.of(dates, round(gap))
    if DAY < usual < WEEK:  # such as Mondays, Wednesdays and Fridays
        yield ClockSteps.of(dates, DAY)


def _commonest(values: Seconds) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()])


def _month_and_day(dates: Seconds) -> tuple[Numbers, Numbers]:
    """Return each date's month since January 1970, and its day of the month."""
    days = np.floor(dates / DAY).astype(np.int64).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    return months.astype(np.int64), (days - months).astype(np.int64) + 1
