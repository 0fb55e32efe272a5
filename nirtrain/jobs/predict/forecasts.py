"""What only a forecast's `predict` has: newer history, and the rows of the next horizon."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig, Source
from nirtrain.data.inputs import rows_left_out
from nirtrain.data.kinds.history import History
from nirtrain.data.parser import Notation, Parser
from nirtrain.data.read.sources import open_parts
from nirtrain.data.read.table import Table
from nirtrain.data.roles import named_columns
from nirtrain.data.tasks.base import no_labels
from nirtrain.errors import InputError
from nirtrain.progress import Progress
from nirtrain.runs.trained import TrainedModel


def with_history(
    model: TrainedModel,
    source: Source | None,
    progress: Progress,
    config: DataConfig | None = None,
) -> TrainedModel:
    """Return the model, with the actual values in `source` added to its history.

    Pass `config` if its keys, such as `data.header`, were given for this source.
    """
    if source is None:
        return model
    schema = model.schema
    if not schema.history:
        raise InputError(
            f"{model.folder.path}: only a model trained with data.horizon forecasts from a "
            "history; leave the history out"
        )
    data = config or model.config.data
    for table in open_parts(source, None, data, schema, config is not None):
        model = _with_table(model, table, data, progress)
    return model


def _with_table(
    model: TrainedModel, table: Table, config: DataConfig, progress: Progress
) -> TrainedModel:
    from nirtrain.data.series.updates import with_newer_values

    schema = model.schema
    history = schema.history
    assert history
    [target] = schema.targets
    frame = table.frame(named_columns(table, schema, [*history.source_names, target.name]))
    parser = Parser(table, frame, config, Notation(frame) if table.is_file else None)
    [labels] = target.parse(frame.columns[-1], parser, takes_new_classes=False).labels
    has_label = ~np.isnan(labels)
    if not has_label.any():
        raise no_labels(parser, target.name)
    parser = replace(parser, frame=frame.take(np.flatnonzero(has_label)))
    labels = labels[has_label]
    if target.heads[0].units.never_negative:
        problem = "is negative, and the model has learnt that none is; correct it, or train again"
        parser.refuse(parser.frame.columns[-1], labels < 0, problem)
    history, notes = with_newer_values(history, labels, parser.frame.columns[0], parser)
    left_out = rows_left_out(frame, has_label, f'with no "{target.name}"')
    for note in *table.said(), *left_out, *notes:
        progress.say(note)
    return replace(model, record=replace(model.record, schema=schema.with_history(history)))


def next_rows(history: History, chosen: NDArray[np.int64] | None = None) -> dict[str, Any]:
    """Return the series and the date of each step in the horizon after each series' last value.

    `chosen` are the series, if not all of them.
    """
    chosen = np.arange(len(history.series.array)) if chosen is None else chosen
    series = np.repeat(chosen, history.horizon)
    steps = history.panel.lasts[series] + np.resize(np.arange(history.horizon) + 1, len(series))
    dates: NDArray[Any] = history.steps.dates(steps).astype(np.int64).astype("datetime64[s]")
    if history.dates.years:
        dates = dates.astype("datetime64[Y]").astype(np.int64) + 1970
    columns = {
        key.name: np.array(key.values, object)[indices]
        for key, indices in zip(history.keys, history.series.array[series].T, strict=True)
    }
    return columns | {history.dates.name: dates}


def whole_horizon(model: TrainedModel) -> dict[str, Any]:
    """Return the rows that `predict` forecasts if it is given none."""
    history = model.schema.history
    if not history:
        raise InputError(f"{model.folder.path} is a run; add the PATH of the data to predict on")
    needed = model.schema.needed_ahead
    if needed:
        raise InputError(
            f"{model.folder.path}: a forecast needs {', '.join(needed)} for each date; give a "
            "table of the rows to forecast, with those columns"
        )
    return next_rows(history)
