"""Choosing the threshold: the probability from which a sample is predicted to be positive."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.exact import ordered_sum, squares
from nirtrain.metrics.predictions import Predictions
from nirtrain.metrics.table import METRICS, Metric, Outcomes

FOLDS = 5


def best_threshold(answers: Predictions, name: str) -> float | None:
    """Return the threshold that is best for a metric, or None to predict the likelier class."""
    metric = METRICS[name]
    measured = _best_on_these_samples(answers, metric)
    if metric.ideal_threshold is None:
        return measured
    ideal = metric.ideal_threshold(answers)
    if measured is None:
        return ideal
    is_better = _is_clearly_better(metric, called(answers, measured), called(answers, ideal))
    return measured if is_better else ideal


def _best_on_these_samples(answers: Predictions, metric: Metric) -> float | None:
    assert answers.of_positive is not None and metric.at_thresholds is not None
    counted = answers.weights > 0
    negated, ranks = np.unique_inverse(-answers.of_positive[counted])
    is_positive = (answers.true == answers.positive)[counted]
    weights = answers.weights[counted]
    hits = np.cumsum(np.bincount(ranks, weights * is_positive))
    alarms = np.cumsum(np.bincount(ranks, weights * ~is_positive))
    if len(negated) < 2 or not (hits[-1] and alarms[-1]):
        return None
    values = metric.at_thresholds(Outcomes(hits, alarms, hits[-1], alarms[-1], answers.costs))
    best = int(np.argmax(metric.gain(values)))
    next_lower = -negated[best + 1] if best + 1 < len(negated) else 0
    return _between(float(next_lower), float(-negated[best]))


def _between(below: float, above: float) -> float:
    """Return a float32 midway between two probabilities, and greater than the lower one."""
    middle = float(np.float32((above + below) / 2))
    return middle if middle > below else float(np.float32(above))


def _is_clearly_better(metric: Metric, new: Predictions, old: Predictions) -> bool:
    """Return whether the gain exceeds two standard errors. For accuracy this is McNemar's test."""
    changes = metric.gain(_by_sample(metric, new) - _by_sample(metric, old)) * new.weights
    return bool(ordered_sum(changes) > 2 * math.sqrt(ordered_sum(squares(changes))))


def _by_sample(metric: Metric, answers: Predictions) -> NDArray[np.float64]:
    """Return each sample's value of a metric that is their mean."""
    estimate = metric.formula(answers)
    assert estimate is not None
    return np.asarray(estimate.influence + estimate.value)


def classes_at(of_positive: Any, positive: int, threshold: float) -> Any:
    """Return each sample's class index. It works on arrays, and on the symbols of an ONNX file."""
    return np.where(of_positive >= threshold, positive, 1 - positive).astype(np.int32)


def called(answers: Predictions, threshold: float | None) -> Predictions:
    """Return the answers with the classes that `threshold` predicts."""
    if threshold is None:
        return answers
    assert answers.of_positive is not None and answers.positive is not None
    chances = answers.of_positive
    predicted = classes_at(chances, answers.positive, threshold)
    of_predicted = np.where(predicted == answers.positive, chances, 1 - chances)
    return replace(answers, predicted=predicted, of_predicted=of_predicted)


def cross_called(answers: Predictions, name: str) -> Predictions:
    """Cross-validate the threshold: predict each fold at the best threshold of the others."""
    folds = np.empty(len(answers), np.int64)
    folds[np.argsort(answers.true, kind="stable")] = np.arange(len(answers)) % FOLDS
    pieces = []
    for fold in range(FOLDS):
        threshold = best_threshold(answers.take(folds != fold), name)
        pieces.append(called(answers.take(folds == fold), threshold))
    original_order = np.argsort(np.argsort(folds, kind="stable"))
    return Predictions.joined(pieces).take(original_order)
