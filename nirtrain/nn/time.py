"""Predicting beyond the last `data.time` of training: the level is held, and any trend goes on."""

import numpy as np

from nirtrain.data.samples import Problem
from nirtrain.graph.rewrites import rewritten
from nirtrain.graph.value import Value, constant
from nirtrain.nn.layer import Layer


def forecast(layer: Layer, problem: Problem, x: Value, y: Value) -> Value:
    """Return the outputs `y` of the inputs `x`, as if no time were later than the last one seen.

    Any trend is then added for the time beyond it.
    """
    time = problem.fields.time
    assert time is not None
    [last] = layer.fitted(
        ("last",), (1,), lambda seen: seen.features[seen.rows, time].max(keepdims=True)[None]
    )
    ahead = (x.pick([time]) - last).relu()
    level = x - ahead * constant(1.0 * (np.arange(x.channels) == time))
    [y] = rewritten([y], [lambda value, _: level if value.op == x.op else None])
    trends = [head.trend for head in problem.heads for _ in range(head.outputs)]
    return y + ahead * constant(np.array(trends)) if any(trends) else y
