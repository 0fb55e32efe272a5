"""Deciding whether a regression's trend continues past its last `data.time`.

This is for tables that are no set of series. Under `data.horizon`, each series has its own slope.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.loss import PoissonConfig
from nirtrain.data.samples import Samples
from nirtrain.exact import ordered_sum
from nirtrain.model.predictor import Outputs, Predictor

LEAST_GAIN = 0.1
"""The share of the validation samples' squared error that a trend must take away."""


def best_trends(train: Samples, validation: Samples, predictor: Predictor) -> list[float]:
    """Return a slope for each head of a model whose predictions have no trend yet.

    It is the smaller of the targets' slope in training and the errors' slope in validation. It is 0
    unless the two have the same sign, and it clearly lowers the validation error.
    """
    problem = predictor.model.problem
    trends = [0.0] * len(problem.heads)
    time = problem.fields.time
    if time is None:
        return trends
    past = train.inputs[train.rows, 0, 0, time].astype(float)
    later = validation.inputs[validation.rows, 0, 0, time].astype(float)
    ahead = np.maximum(later - past.max(), 0)
    shares = validation.shares()
    centred = past - ordered_sum(past) / len(past)
    outputs = Outputs.joined(predictor.pieces(validation)).outputs
    for at, (head, span) in enumerate(zip(problem.heads, problem.spans, strict=True)):
        if head.classes or isinstance(head.loss, PoissonConfig):
            continue
        errors = validation.labels(at, validation.rows) - outputs[:, span][:, head.median]
        before = _slope(centred, train.labels(at, train.rows), 1)
        since = _slope(ahead, errors, shares)
        slope = min(before, since, key=abs) if before * since > 0 else 0.0
        without_trend = _total(shares * np.square(errors))
        with_trend = _total(shares * np.square(errors - slope * ahead))
        if with_trend < (1 - LEAST_GAIN) * without_trend:
            trends[at] = slope
    return trends


def _slope(x: NDArray[Any], y: NDArray[Any], weights: Any) -> float:
    """Return the slope of the least-squares line through the origin."""
    return _total(weights * x * y) / (_total(weights * x * x * ~np.isnan(y)) or 1)


def _total(values: NDArray[Any]) -> float:
    """Return the sum over the samples that have a label."""
    return ordered_sum(np.nan_to_num(values))
