"""Whether a regression's trend goes on past its last `data.time`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.loss import PoissonConfig
from nirtrain.data.samples import Problem, Samples
from nirtrain.exact import ordered_sum
from nirtrain.model.predictor import Outputs, Predictor

LEAST_GAIN = 0.1
"""The share of the validation samples' squared error that a trend must take away."""


def best_trends(train: Samples, validation: Samples, predictor: Predictor) -> list[float]:
    """For each head of a model that holds its level: the lesser of the targets' slope in training
    and the errors' slope in validation, if the two agree, and it pays."""
    problem = predictor.model.problem
    trends, time = [0.0] * len(problem.heads), problem.fields.time
    if time is None:
        return trends
    past, later = (each.inputs[each.rows, 0, 0, time].astype(float) for each in (train, validation))
    ahead, shares = np.maximum(later - past.max(), 0), validation.shares()
    centred = past - ordered_sum(past) / len(past)
    outputs = Outputs.joined(predictor.pieces(validation)).outputs
    for at, (head, span) in enumerate(zip(problem.heads, problem.spans, strict=True)):
        if head.classes or isinstance(head.loss, PoissonConfig):
            continue
        errors = validation.labels(at, validation.rows) - outputs[:, span][:, head.median]
        before, since = (
            _slope(centred, train.labels(at, train.rows), 1),
            _slope(ahead, errors, shares),
        )
        slope = min(before, since, key=abs) if before * since > 0 else 0.0
        level, sloped = (_total(shares * np.square(errors - s * ahead)) for s in (0, slope))
        trends[at] = slope if sloped < (1 - LEAST_GAIN) * level else 0.0
    return trends


def with_trends(problem: Problem, trends: Sequence[float]) -> Problem:
    if not any(trends):
        return problem
    each = zip(problem.heads, trends, strict=True)
    return replace(problem, heads=[replace(head, trend=trend) for head, trend in each])


def _slope(x: NDArray[Any], y: NDArray[Any], weights: Any) -> float:
    """Through the origin, by least squares."""
    return _total(weights * x * y) / (_total(weights * x * x * ~np.isnan(y)) or 1)


def _total(values: NDArray[Any]) -> float:
    """Of the samples that have a label."""
    return ordered_sum(np.nan_to_num(values))
