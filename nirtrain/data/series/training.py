"""From the rows of a table of series to the forecasts that a model trains and validates on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig
from nirtrain.data.cells import Column
from nirtrain.data.kinds.base import Parsed
from nirtrain.data.kinds.category import Category
from nirtrain.data.kinds.date import Date
from nirtrain.data.kinds.history import History
from nirtrain.data.kinds.learnt import Learnt
from nirtrain.data.parser import Parser
from nirtrain.data.series.choice import choose_drivers, choose_shape
from nirtrain.data.series.draws import Drawer, Draws
from nirtrain.data.series.panel import Indices, Panel, Windows
from nirtrain.data.series.rows import (
    Placed,
    combinations,
    fill,
    refuse_missing_dates,
    repeats_note,
    step_numbers,
    steps_of,
)
from nirtrain.data.series.updates import with_series_of
from nirtrain.data.split import UNUSED, VALIDATION
from nirtrain.errors import SettingError
from nirtrain.random import Stream


@dataclass(frozen=True)
class Forecasts:
    """The samples of a table of series. A row may be forecast from several origins."""

    history: History
    windows: Windows
    rows: Indices
    """The table's row that each sample forecasts."""
    scales: NDArray[np.float64]
    """The unit of each series' MASE, from the values before those that are scored."""
    notes: list[str]
    places: NDArray[np.int8] | None = None
    """For training data: 0, `VALIDATION`, or `UNUSED` for a sample that only a refit trains on."""
    series: NDArray[np.int32] | None = None
    """For training data: the series of each of the table's rows."""


@dataclass(frozen=True)
class _Laid:
    """A table's target in a panel."""

    panel: Panel
    places: Indices
    """Each row's place in the panel."""
    drawer: Drawer
    origins: Indices
    notes: list[str]

    @property
    def cut(self) -> int | None:
        """The first step that is held out."""
        return int(self.origins[0]) if len(self.origins) else None


def new_forecasts(
    name: str,
    labels: NDArray[np.float64],
    dates: Parsed[Date],
    keys: Sequence[Parsed[Category]],
    others: Sequence[Parsed[Any]],
    column: Column,
    parser: Parser,
) -> Forecasts:
    """Find the series of a training table, and draw its samples. `column` has the dates."""
    horizon = parser.config.horizon
    assert horizon
    series, combos = combinations([key.values for key in keys], len(labels))
    refuse_missing_dates(dates.values, column, parser)
    steps = steps_of(series, dates.values)
    if steps is None:
        raise SettingError(
            ("data", "horizon"),
            f'needs series with a regular step, such as a day or a month, and "{column.name}" '
            "shows none; sum the rows by the day or another step, or remove this",
        )
    placed = Placed(series, dates.values, step_numbers(steps, dates.values, column, parser), [])
    laid = _laid(placed, labels, len(combos), column, parser)
    drivers = choose_drivers(others, laid.panel, laid.places, laid.cut)
    shape = choose_shape(laid.panel, steps.seasons, horizon, laid.cut)
    panel = _with_drivers(laid, [values for _, values in drivers])
    history = History(
        name=name,
        horizon=horizon,
        dates=dates.kind.model_copy(update={"step": steps.length}),
        steps=steps,
        keys=[key.kind for key in keys],
        drivers=[kind for kind, _ in drivers],
        shape=shape,
        series=Learnt(combos),
        scales=Learnt(np.zeros(len(combos))),
        **History.holding(panel, shape.depth),
    )
    return _drawn(history, replace(laid, panel=panel), placed)


def known_forecasts(
    history: History, labels: NDArray[np.float64], column: Column, parser: Parser
) -> Forecasts:
    """Draw the samples of a training table, which is read as an earlier run's was."""
    history = with_series_of(history, column, parser, keeps_others=False)
    placed = history.placed(column, parser)
    laid = _laid(placed, labels, len(history.series.array), column, parser)
    panel = _with_drivers(laid, placed.drivers)
    history = history.model_copy(update=History.holding(panel, history.shape.depth))
    return _drawn(history, replace(laid, panel=panel), placed)


def _laid(
    placed: Placed, labels: NDArray[np.float64], count: int, column: Column, parser: Parser
) -> _Laid:
    config = parser.config
    assert config.horizon
    panel = Panel.spanning(placed.series, placed.steps, count, 1)
    places = panel.places(placed.series, placed.steps)
    notes = repeats_note(fill(panel, places, [labels]), places, column, parser)
    drawer = Drawer(panel, config.horizon, Stream(config.split_seed).child("forecasts"))
    share = config.validation
    origins = np.zeros(0, np.int64)
    if isinstance(share, float | int) and share:
        is_usual = share == DataConfig.model_fields["validation"].default
        origins = drawer.backtest_origins(None if is_usual else share)
    return _Laid(panel, places, drawer, origins, notes)


def _with_drivers(laid: _Laid, drivers: Sequence[NDArray[Any]]) -> Panel:
    if not drivers:
        return laid.panel
    values = np.full((1 + len(drivers), laid.panel.values.shape[1]), np.nan, np.float32)
    values[0] = laid.panel.values[0]
    fill(replace(laid.panel, values=values[1:]), laid.places, drivers)
    return replace(laid.panel, values=values)


def _drawn(history: History, laid: _Laid, placed: Placed) -> Forecasts:
    panel, shape = laid.panel, history.shape
    cycle = max(shape.season, shape.long_season or 1)
    draws = laid.drawer.training(shape.reach, cycle, shape.window)
    draws, places = _split(draws, laid)
    if not (places == 0).any():
        raise SettingError(
            ("data", "horizon"), "needs a series with at least two values to learn from; add rows"
        )

    row_at = np.zeros(panel.values.shape[1], np.uint32)
    row_at[laid.places] = np.arange(len(laid.places), dtype=np.uint32)
    targets = panel.starts[draws.series] + draws.offsets
    order = np.argsort(targets, kind="stable")
    draws, places, targets = draws.take(order), places[order], targets[order]
    rows = row_at[targets].astype(np.int64)
    leads = np.where(draws.known > 0, draws.offsets - draws.known + 1, 1).astype(np.float64)
    drivers = panel.values[1:, targets]
    windows = Windows(
        panel, draws.series, draws.known, leads, placed.dates[rows], drivers, shape.depth
    )
    season = history.baseline_season
    history = history.model_copy(update={"scales": Learnt(panel.mean_changes(season))})
    scales = panel.mean_changes(season, before=laid.cut)
    return Forecasts(history, windows, rows, scales, laid.notes, places, placed.series)


def _split(draws: Draws, laid: _Laid) -> tuple[Draws, NDArray[np.int8]]:
    """Add the backtest to the training draws, and return the place of each."""
    places = np.zeros(len(draws), np.int8)
    if laid.cut is None:
        return draws, places
    is_late = laid.panel.firsts[draws.series] + draws.offsets >= laid.cut
    backtest = laid.drawer.backtest(laid.origins)
    if is_late.all() or not len(backtest):
        return draws, places
    places[is_late] = UNUSED
    return draws.followed_by(backtest), np.append(
        places, np.full(len(backtest), VALIDATION, np.int8)
    )


def later_forecasts(history: History, column: Column, parser: Parser) -> Forecasts:
    """Return a sample for each labelled row that is later than all the run knows of its series."""
    windows = history.latest_windows(history.placed(column, parser))
    rows = np.flatnonzero(windows.leads >= 1)
    if not len(rows):
        last = history.last_date(int(windows.series[0]))
        raise parser.error(
            column,
            0,
            f"is not after the last known date of its series, {last}, and neither is any other "
            "row; score later dates, or give no data to see the backtest",
        )
    notes = []
    if len(rows) < len(windows):
        notes.append(
            f"{parser.frame.short_name}: left out {len(windows) - len(rows):,} of "
            f"{len(windows):,} rows, which are no later than the training data of their series"
        )
    return Forecasts(history, windows[rows], rows, history.scales.array, notes)
