"""Turning the examples of a table's rows into an example for each forecast."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from nirtrain.data.examples import Examples
from nirtrain.data.inputs import history_parser
from nirtrain.data.kinds.base import Parsed, left_out
from nirtrain.data.parser import Parser
from nirtrain.data.schema import Schema
from nirtrain.data.series.own_columns import own_cells
from nirtrain.data.series.training import Forecasts, known_forecasts, later_forecasts, new_forecasts
from nirtrain.data.tasks.forecast import Forecast

FEWEST_ROWS_OF_KEY = 1000
"""A column of `data.series` is a feature only with this many rows for each of its values. With
fewer, the network would learn the series by heart."""


def as_forecasts(examples: Examples, parser: Parser, schema: Schema) -> Examples:
    """Return the forecasts of a table that is read by a run's schema."""
    assert schema.history
    own = history_parser(schema, parser)
    column = own.frame.columns[0]
    if "time" in examples.roles.others:
        return _drawn(examples, known_forecasts(schema.history, examples.labels[0], column, own))
    return _drawn(examples, later_forecasts(schema.history, column, own))


def as_new_forecasts(examples: Examples, parser: Parser) -> Examples:
    """Return the forecasts of a training table, with the target's history as the last input."""
    roles = examples.roles
    inputs: dict[int, Any] = dict(zip(roles.inputs, examples.inputs, strict=True))
    time = roles.others["time"]
    forecasts = new_forecasts(
        examples.targets[0].name,
        examples.labels[0],
        inputs[time],
        [inputs[at] for at in roles.series],
        [parsed for at, parsed in inputs.items() if at not in (time, *roles.series)],
        examples.frame.columns[roles.inputs.index(time)],
        parser,
    )
    inputs[time] = Parsed(forecasts.history.dates, inputs[time].values)
    for at in time, *roles.series:
        if roles.listed.get(at) == "ignore":
            inputs[at] = left_out("in data.ignore")
        elif at != time and len(examples) < FEWEST_ROWS_OF_KEY * len(inputs[at].kind.values):
            inputs[at] = Parsed(None, np.empty(0), "names the series")
    columns = [*examples.frame.columns, examples.frame.columns[roles.inputs.index(time)]]
    examples = replace(
        examples,
        roles=replace(roles, inputs=[*roles.inputs, *roles.targets]),
        frame=replace(examples.frame, columns=columns),
        inputs=list(inputs.values()),
    )
    return _drawn(examples, forecasts)


def _drawn(examples: Examples, forecasts: Forecasts) -> Examples:
    """Return an example for each forecast, from those of the table's rows."""
    rows = forecasts.rows
    [target], [labels] = examples.targets, examples.labels
    assert isinstance(target, Forecast)
    if forecasts.series is not None:
        own = own_cells(
            forecasts.history, forecasts.series, examples.inputs, examples.frame.columns
        )
        history = forecasts.history.model_copy(update={"own": own})
        forecasts = replace(forecasts, history=history, series=None)
    inputs = [replace(x, values=x.values[rows]) if x.kind else x for x in examples.inputs]
    return replace(
        examples,
        frame=examples.frame.take(rows),
        inputs=[*inputs, Parsed(forecasts.history, cast(Any, forecasts.windows))],
        targets=[target.of_values(labels)],
        labels=[labels[rows]],
        notes=examples.notes + forecasts.notes,
        weights=None if examples.weights is None else examples.weights[rows],
        table_rows=rows if examples.table_rows is None else examples.table_rows[rows],
        forecasts=forecasts,
    )
