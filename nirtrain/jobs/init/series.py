"""Telling whether a table's rows are regular series, and which columns name them."""

from dataclasses import dataclass
from itertools import combinations as subsets
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig
from nirtrain.data.cells import Column
from nirtrain.data.examples import Examples
from nirtrain.data.kinds.category import Category
from nirtrain.data.kinds.date import Date
from nirtrain.data.kinds.number import Number
from nirtrain.data.parser import Notation, Parser
from nirtrain.data.read.dates import DAY
from nirtrain.data.roles import local_dates, series_columns
from nirtrain.data.schema import Schema
from nirtrain.data.series.checks import forecast_obstacle
from nirtrain.data.series.rows import combinations, steps_of, too_many_repeats
from nirtrain.data.series.steps import MonthSteps, Seconds, Steps
from nirtrain.data.tasks.regression import Regression
from nirtrain.data.words import bare_number
from nirtrain.jobs.init.guesses import Guesses

MOST_KEYS = 4
MOST_CANDIDATES = 12
FEWEST_DATES_TRIED = 6
ROWS_TRIED = 20_000
FEWEST_VALUES = 8
"""The typical row's series has at least this many rows, at over half of its steps."""
LEAST_FILL = 0.5
MONTHLY_HORIZONS = {1: 12, 3: 8, 12: 4}
USUAL_HORIZON = 13
LONGEST_SHARE = 0.25
"""A horizon that `init` chooses is at most this share of the typical series."""


@dataclass(frozen=True)
class _Series:
    steps: Steps
    typical_length: int


def find_series(
    guesses: Guesses, examples: Examples, stated: DataConfig, *, may_guess: bool
) -> bool:
    """Set `series` and `horizon`, as stated or as the rows call for. Return whether either is."""
    config = guesses.config
    is_asked = bool(stated.horizon or stated.series)
    guesses.config = config.model_copy(update={"series": stated.series, "horizon": stated.horizon})
    if not may_guess or config.time is None or examples.tensor or forecast_obstacle(config):
        return is_asked
    dates = _dates(examples, config)
    if dates is None:
        return is_asked
    candidates = _candidates(examples, stated)
    keys = list(candidates) if stated.series else _keys(candidates, dates)
    if keys is None or not (is_asked or _is_quantity(examples, has_keys=bool(keys))):
        return is_asked
    series, _ = combinations([candidates[at] for at in keys], len(dates))
    found = _regular(series, dates, is_asked=is_asked)
    if keys and not stated.series and (found or is_asked):
        table = examples.table
        names = [table.names[at] if table.named else at + 1 for at in keys]
        guesses.config = guesses.config.model_copy(update={"series": []})
        guesses.add("one series for each value", series=names)
    if found and not stated.horizon:
        guesses.add(f"steps ahead; a step is one {found.steps.name}", horizon=_horizon(found))
    return is_asked or bool(found)


def forecast_hints(schema: Schema) -> list[str]:
    others = schema.needed_ahead
    if not others:
        return []
    return [
        f"to forecast a date, you must give that date's {', '.join(others)}. If you will not "
        "know a column in advance, list it under data.ignore"
    ]


def _cells(examples: Examples, position: int) -> Column:
    """Return a column's cells in the examples' rows."""
    if position in examples.roles.inputs:
        return examples.frame.columns[examples.roles.inputs.index(position)]
    [column] = examples.table.frame([position]).columns
    return column if examples.table_rows is None else column.take(examples.table_rows)


def _dates(examples: Examples, config: DataConfig) -> Seconds | None:
    column = _cells(examples, examples.roles.others["time"])
    parser = Parser(examples.table, examples.frame, config, Notation(examples.frame))
    dates = local_dates(column, parser)
    return dates.values if dates else None


def _is_quantity(examples: Examples, *, has_keys: bool) -> bool:
    """Many series of small counts may have been taken for classes."""
    [target] = examples.targets
    if isinstance(target, Regression):
        return True
    classes = target.classes or []
    return has_keys and len(classes) > 2 and all(map(bare_number, classes))


def _candidates(examples: Examples, stated: DataConfig) -> dict[int, NDArray[np.int32]]:
    """Return the indices of the values in each column that may name series, by its position."""
    if stated.series:
        positions = series_columns(examples.table, stated)
        return {at: _cells(examples, at).as_words().codes for at in positions}
    words, numbers = {}, {}
    for at, parsed in zip(examples.roles.inputs, examples.inputs, strict=True):
        if at == examples.roles.others["time"]:
            continue
        if isinstance(parsed.kind, Category):
            words[at] = parsed.values
        elif isinstance(parsed.kind, Number | Date) and _are_whole(parsed.values):
            numbers[at] = np.unique(parsed.values).searchsorted(parsed.values).astype(np.int32)
    varying = [(at, codes) for at, codes in (words | numbers).items() if np.ptp(codes)]
    return dict(varying)


def _are_whole(values: NDArray[Any]) -> bool:
    return all((some == np.rint(some)).all() for some in (values[:100], values))


def _keys(candidates: dict[int, NDArray[np.int32]], dates: Seconds) -> list[int] | None:
    """Return the columns that make the fewest series with a row for a date, or None if none do."""
    distinct = np.unique(dates)
    count = max(len(distinct) * ROWS_TRIED // len(dates), FEWEST_DATES_TRIED)
    tried = distinct[np.linspace(0, len(distinct) - 1, min(count, len(distinct))).astype(int)]
    rows = np.flatnonzero(np.isin(dates, tried))
    moments = distinct.searchsorted(dates[rows]).astype(np.int32)
    columns = {at: codes[rows] for at, codes in candidates.items()}

    def counted(keys: tuple[int, ...]) -> tuple[int, int]:
        """Return the number of series, and of rows that repeat a series and a date."""
        series, found = combinations([columns[at] for at in keys], len(rows))
        return len(found), len(rows) - len(combinations([series, moments], len(rows))[1])

    def is_alike_on_all_dates(at: int) -> float:
        """A key has about as many values on one date as on all."""
        count, repeats = counted((at,))
        return (len(rows) - repeats) / len(tried) / count

    likeliest = sorted(columns, key=is_alike_on_all_dates, reverse=True)[:MOST_CANDIDATES]
    ordered = [at for at in columns if at in likeliest]
    fitting: dict[tuple[int, ...], tuple[int, int]] = {}
    for size in range(MOST_KEYS + 1):
        for keys in subsets(ordered, size):
            count, repeats = counted(keys)
            if not too_many_repeats(repeats, len(rows)):
                fitting[keys] = count, repeats
        if any(
            not repeats and count * len(tried) < 2 * len(rows)
            for count, repeats in fitting.values()
        ):
            break
    if not fitting:
        return None
    # One more column may part a few series that seemed to be one with repeats.
    fewest = min(count for count, _ in fitting.values())
    near = [keys for keys, (count, _) in fitting.items() if count <= 1.1 * fewest]
    return sorted(min(near, key=lambda keys: (fitting[keys][1], fitting[keys][0], len(keys))))


def _regular(series: NDArray[np.int32], dates: Seconds, *, is_asked: bool) -> _Series | None:
    steps = steps_of(series, dates)
    if steps is None:
        return None
    counts = np.bincount(series)
    firsts, lasts = np.full(len(counts), np.inf), np.full(len(counts), -np.inf)
    np.minimum.at(firsts, series, dates)
    np.maximum.at(lasts, series, dates)
    spans = steps.numbers(lasts)[0] - steps.numbers(firsts)[0] + 1
    order = np.argsort(counts, kind="stable")
    typical = order[np.cumsum(counts[order]).searchsorted(len(series) / 2)]
    is_dense = counts[counts > LEAST_FILL * spans].sum() > len(series) / 2
    if not is_asked and (counts[typical] < FEWEST_VALUES or not is_dense):
        return None
    return _Series(steps, int(spans[typical]))


def _horizon(series: _Series) -> int:
    """Return two days of hours, four weeks of days, a quarter of weeks or a year of months."""
    steps = series.steps
    if isinstance(steps, MonthSteps):
        usual = MONTHLY_HORIZONS.get(steps.months, 4)
    elif steps.seasons.short > 1:
        usual = steps.seasons.short * (4 if steps.length == DAY else 2)
    else:
        usual = USUAL_HORIZON
    return max(min(usual, int(LONGEST_SHARE * series.typical_length)), 1)
