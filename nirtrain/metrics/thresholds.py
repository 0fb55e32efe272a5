"""Choosing the threshold: the probability from which a sample is predicted to be positive."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from nirtrain.exact import ordered_sum, squares
from nirtrain.metrics.predictions import Predictions
from nirtrain.metrics.table import METRICS, Metric, Outcomes

FOLDS = 5

NEAR = 4
"""A sample is near a threshold if its odds are within this factor of the threshold's."""

PRIOR_SAMPLES = 10
"""The belief that the model's odds are right counts for this many samples of the rarer class."""

CORRECTIONS = 5
"""The number of corrections. Each moves the threshold, and so changes which samples are near it."""


def best_threshold(answers: Predictions, name: str) -> float | None:
    """Return the threshold that is best for a metric, or None to predict the likelier class."""
    metric = METRICS[name]
    if metric.break_even:
        return _threshold_for_odds(answers, metric.break_even(answers))
    threshold = _best_on_these_samples(answers, metric)
    if name == "accuracy" and not _is_clearly_more_accurate(answers, threshold):
        return None
    return threshold


def _threshold_for_odds(answers: Predictions, odds: float) -> float:
    """Return the predicted probability at which the true odds of the positive class are `odds`.

    Searching for the best threshold is noisy when positives are few. This instead measures how
    far the model's odds are off among the samples near the threshold, by the odds ratio of Mantel
    and Haenszel (1959), and corrects for that.
    """
    assert answers.of_positive is not None
    positive = answers.of_positive.astype(np.float64)
    negative = (1 - positive) * answers.skew
    weights = answers.weights / (positive + negative)
    # Scale the weights to count as many samples as they are worth (Kish).
    weights *= ordered_sum(answers.weights) / (ordered_sum(squares(answers.weights)) or 1)
    is_positive = answers.true == answers.positive
    expected = weights * positive * ~is_positive
    observed = weights * negative * is_positive
    predicted_odds = odds
    for _ in range(CORRECTIONS):
        level = predicted_odds * negative
        is_near = (positive * NEAR >= level) & (positive <= level * NEAR)
        overstated = ordered_sum(expected[is_near]) + PRIOR_SAMPLES
        predicted_odds = odds * overstated / (ordered_sum(observed[is_near]) + PRIOR_SAMPLES)
    skewed = predicted_odds * answers.skew
    return skewed / (1 + skewed)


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


def _is_clearly_more_accurate(answers: Predictions, threshold: float | None) -> bool:
    """Return whether a threshold beats one half, by McNemar's test."""
    was_right = answers.predicted == answers.true
    is_right = called(answers, threshold).predicted == answers.true
    changes = (is_right.astype(np.int8) - was_right) * answers.weights
    return ordered_sum(changes) > 2 * math.sqrt(ordered_sum(squares(changes)))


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
