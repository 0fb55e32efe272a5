"""Choosing the threshold: the probability from which a sample is predicted to be positive."""

from dataclasses import replace
from typing import Any

import numpy as np

from nirtrain.exact import ordered_sum
from nirtrain.metrics.predictions import Predictions
from nirtrain.metrics.table import METRICS, Outcomes

FOLDS = 5


def best_threshold(answers: Predictions, name: str) -> float | None:
    """Return the threshold that is best for a metric, or None to predict the likelier class."""
    assert answers.of_positive is not None
    metric = METRICS[name]
    assert metric.at_thresholds is not None
    counted = answers.weights > 0
    negated, ranks = np.unique_inverse(-answers.of_positive[counted])
    is_positive = (answers.true == answers.positive)[counted]
    weights = answers.weights[counted]
    hits = np.cumsum(np.bincount(ranks, weights * is_positive))
    alarms = np.cumsum(np.bincount(ranks, weights * ~is_positive))
    if len(negated) < 2 or not (hits[-1] and alarms[-1]):
        return None
    values = metric.at_thresholds(Outcomes(hits, alarms, hits[-1], alarms[-1]))
    best = int(np.argmax(metric.gain(values)))
    next_lower = -negated[best + 1] if best + 1 < len(negated) else 0
    threshold = _between(float(next_lower), float(-negated[best]))
    if name == "accuracy" and not _is_clearly_more_accurate(answers, threshold):
        return None
    return threshold


def _between(below: float, above: float) -> float:
    """Return a float32 midway between two probabilities, and greater than the lower one."""
    middle = float(np.float32((above + below) / 2))
    return middle if middle > below else float(np.float32(above))


def _is_clearly_more_accurate(answers: Predictions, threshold: float) -> bool:
    """One half is right for true probabilities, so another threshold must pass McNemar's test."""
    was_right = answers.predicted == answers.true
    is_right = called(answers, threshold).predicted == answers.true
    changes = (is_right.astype(np.int8) - was_right) * answers.weights
    return bool(ordered_sum(changes) > 2 * ordered_sum(changes * changes) ** 0.5)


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
