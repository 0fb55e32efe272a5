"""The differences between two models' metrics on the same samples.

The error is that of each sample's difference, so a sample that both find hard adds nothing to it.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from nirtrain.exact import ordered_sum, squares
from nirtrain.metrics.estimates import Estimate, Score, pooled
from nirtrain.metrics.predictions import Predictions
from nirtrain.metrics.table import METRICS, Metric, Outcomes

Pair = tuple[Predictions, Predictions]
"""Two models' predictions for the same head and samples."""

CLEAR_STANDARD_ERRORS = 2
UNEVEN_STAKES = 2
ENOUGH_DISAGREEMENTS = 10
SMALL_STEP = 1e-6
SAME_LABEL_TOLERANCE = 1e-4


def differences(pairs: Sequence[Pair], names: Sequence[str]) -> dict[str, Score]:
    """Return each metric of the first model minus that of the second, averaged over the pairs."""
    scores = {}
    for name in names:
        estimates = (_difference(name, *pair) for pair in pairs)
        scores[name] = pooled([found for found in estimates if found is not None])
    return scores


def verdict(name: str, difference: Score) -> Literal["better", "worse"] | None:
    """Return which way a difference in a metric goes, or None if chance could explain it."""
    if difference.value is None or difference.error is None:
        return None
    if abs(difference.value) <= CLEAR_STANDARD_ERRORS * difference.error:
        return None
    return "better" if METRICS[name].gain(difference.value) > 0 else "worse"


def _difference(
    name: str, first: Predictions, second: Predictions
) -> tuple[Estimate, Predictions] | None:
    metric = METRICS[name]
    if metric.of_positive_class and not have_same_positives(first, second):
        return None
    rows = first.weights > 0
    if metric.reads_outputs:
        rows = (first.within_reach().weights > 0) & (second.within_reach().weights > 0)
    of_first = metric.estimate(replace(first, weights=first.weights * rows))
    of_second = metric.estimate(replace(second, weights=second.weights * rows))
    if of_first is None or of_second is None:
        return None
    value = of_first[0].value - of_second[0].value
    influence = of_first[0].influence - of_second[0].influence
    least_error = _least_error(metric, of_first[1], of_second[1])
    return Estimate(value, influence, least_error=least_error), of_first[1]


def _least_error(metric: Metric, first: Predictions, second: Predictions) -> float:
    """Return the error that a difference would have if neither model were better.

    With a rare class, one sample may outweigh twenty of the other class. If the models disagree
    on few such samples, the observed spread is far too small, and chance would look like a clear
    difference. So take each disagreement as a fair bet, whose variance is the product of its
    stakes. Return 0 where the observed spread can be trusted.
    """
    if not (metric.at_thresholds and first.positive is not None):
        return 0.0
    if not have_same_positives(first, second):
        return 0.0
    disagree = (first.predicted == first.positive) != (second.predicted == second.positive)
    rows = np.flatnonzero(disagree & (first.weights > 0))
    is_positive = first.true == first.positive
    if not len(rows) or len(np.unique(is_positive[first.weights > 0])) < 2:
        return 0.0
    per_hit, per_alarm = _stakes(metric, first)
    if max(per_hit, per_alarm) < UNEVEN_STAKES * min(per_hit, per_alarm):
        return 0.0
    groups = rows if first.groups is None else first.groups[rows]
    is_weighty = is_positive[rows] == (per_hit > per_alarm)
    if len(np.unique(groups[is_weighty])) >= ENOUGH_DISAGREEMENTS:
        return 0.0
    bets = np.bincount(np.unique_inverse(groups).inverse_indices, first.weights[rows])
    return math.sqrt(per_hit * per_alarm * ordered_sum(squares(bets)))


def _stakes(metric: Metric, answers: Predictions) -> tuple[float, float]:
    """Return how far a metric moves per unit of weight, for one more hit and one more alarm."""
    assert metric.at_thresholds is not None
    is_positive = answers.true == answers.positive
    called = answers.weights * (answers.predicted == answers.positive)
    step = SMALL_STEP * ordered_sum(answers.weights)
    outcomes = Outcomes(
        hits=ordered_sum(called[is_positive]) + np.array([0, step, 0]),
        alarms=ordered_sum(called[~is_positive]) + np.array([0, 0, step]),
        positives=ordered_sum(answers.weights[is_positive]),
        negatives=ordered_sum(answers.weights[~is_positive]),
        costs=answers.costs,
    )
    now, with_hit, with_alarm = metric.at_thresholds(outcomes).tolist()
    return abs(with_hit - now) / step, abs(with_alarm - now) / step


def have_same_positives(first: Predictions, second: Predictions) -> bool:
    return np.array_equal(first.true == first.positive, second.true == second.positive)


def have_same_labels(first: Predictions, second: Predictions) -> bool:
    """Return whether two runs read the same labels, however they number or round them."""
    rows = first.weights > 0
    if first.true.dtype != second.true.dtype or (rows != (second.weights > 0)).any():
        return False
    labels = np.stack([first.true[rows], second.true[rows]])
    if first.of_true is None:
        return bool(np.ptp(labels, axis=0).max() <= SAME_LABEL_TOLERANCE * np.abs(labels).max())
    distinct_pairs = np.unique(labels, axis=1).shape[1]
    return all(len(np.unique(each)) == distinct_pairs for each in labels)
