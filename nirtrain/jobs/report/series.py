"""The series that a report draws with their forecasts: the worst ones, and some typical ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.kinds.history import History
from nirtrain.jobs.predict.forecasts import next_rows
from nirtrain.jobs.predict.predictions import predict_values
from nirtrain.metrics.estimates import inverse
from nirtrain.metrics.predictions import Predictions
from nirtrain.runs.trained import TrainedModel

WORST_SHOWN = 3
OTHERS_SHOWN = 6
MOST_ORIGINS = 3
HORIZONS_BEFORE = 2

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Path:
    """A forecast from one origin."""

    dates: Values
    predicted: Values
    quantiles: Values | None
    is_future: bool = False


@dataclass(frozen=True)
class DrawnSeries:
    name: str
    mase: float | None
    is_among_worst: bool
    dates: Values
    values: Values
    """The actual values, in the order of their dates."""
    paths: list[Path]


def drawn_series(model: TrainedModel, split: str, answers: Predictions) -> list[DrawnSeries]:
    """Return the series to draw, worst first. A backtest is followed by the next horizon."""
    history = model.schema.history
    assert history and answers.forecasts is not None
    answers = answers.take(answers.forecasts["series"] >= 0)
    facts: Any = answers.forecasts
    numbers, series = np.unique(facts["series"], return_inverse=True)
    errors = np.abs(answers.predicted - answers.true) * inverse(facts["scale"])
    scores = np.bincount(series, errors) / np.bincount(series)
    order = np.argsort(-scores, kind="stable")
    worst = WORST_SHOWN if len(order) > WORST_SHOWN + OTHERS_SHOWN else 0
    others = np.linspace(worst, len(order) - 1, OTHERS_SHOWN + 1)[1:].round().astype(int)
    ranks = [*range(worst), *others] if worst else range(len(order))

    drawn = []
    for rank in ranks:
        number = int(numbers[order[rank]])
        rows = np.flatnonzero(series == order[rank])
        paths = _paths(answers.take(rows))
        if split in ("validation", "training") and not model.schema.needed_ahead:
            paths.append(_next_path(model, history, number))
        drawn.append(
            DrawnSeries(
                ", ".join(history.series_name(number)) or history.name,
                float(scores[order[rank]]) if facts["scale"][rows[0]] else None,
                rank < worst,
                *_actual(history, number, facts[rows], paths[0].dates[0]),
                paths,
            )
        )
    return drawn


def _paths(answers: Predictions) -> list[Path]:
    facts: Any = answers.forecasts
    paths = []
    for origin in np.unique(facts["origin"])[-MOST_ORIGINS:]:
        rows = np.flatnonzero(facts["origin"] == origin)
        dates, first = np.unique(facts["date"][rows], return_index=True)
        own = answers.take(rows[first])
        paths.append(Path(dates, own.predicted, own.quantiles))
    return paths


def _next_path(model: TrainedModel, history: History, number: int) -> Path:
    rows = next_rows(history, np.array([number]))
    dates = history.steps.dates(history.panel.lasts[number] + 1 + np.arange(history.horizon))
    predicted: Any = predict_values(model, rows)
    has_interval = bool(model.scorers[0].head.levels)
    quantiles: Any = predict_values(model, rows, quantiles=True) if has_interval else None
    return Path(dates, predicted, quantiles, is_future=True)


def _actual(history: History, number: int, facts: Any, first: float) -> tuple[Values, Values]:
    """Return the dates and values that the run holds and that were scored, from before `first`."""
    panel = history.panel
    start, length = panel.starts[number], panel.lengths[number]
    steps = panel.firsts[number] + np.arange(length)
    scored, _ = history.steps.numbers(facts["date"])
    steps, firsts = np.unique(np.append(scored, steps), return_index=True)
    values = np.append(facts["true"], panel.values[0, start : start + length])[firsts]
    before = HORIZONS_BEFORE * max(history.horizon, history.shape.season)
    is_shown = steps >= history.steps.numbers(np.array([first]))[0][0] - before
    return history.steps.dates(steps[is_shown]), values[is_shown]
