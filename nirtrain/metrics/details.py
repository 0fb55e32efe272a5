"""Computing the parts of `Details`, for the tasks that have them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from nirtrain.metrics.estimates import mean, share
from nirtrain.metrics.predictions import Predictions
from nirtrain.metrics.scores import (
    CalibrationBin,
    ClassScores,
    Confusion,
    Intervals,
    Rates,
    ThresholdScores,
)
from nirtrain.metrics.table import ClassTotals, class_totals, cost
from nirtrain.metrics.thresholds import called

MOST_CONFUSION_CLASSES = 1000
"""A confusion matrix grows with the square of the number of classes."""

THRESHOLDS = (0.001, 0.003, 0.01, 0.03, *(tenths / 10 for tenths in range(1, 10)), 0.97, 0.99)
MOST_BINS = 10
SMALLEST_BIN = 20


def rates(totals: ClassTotals, index: int) -> Rates:
    """Return the precision, recall and F1 of the class at `index`."""

    def share_of(whole: float) -> float | None:
        return float(totals.hits[index] / whole) if whole else None

    return Rates(
        precision=share_of(totals.called[index]),
        recall=share_of(totals.actual[index]),
        f1=share_of((totals.actual[index] + totals.called[index]) / 2),
    )


def by_class(answers: Predictions, classes: Sequence[str]) -> list[ClassScores]:
    totals = class_totals(answers, len(classes))
    support = np.bincount(answers.true, minlength=len(classes)).tolist()
    return [ClassScores(name, support[at], rates(totals, at)) for at, name in enumerate(classes)]


def confusion(answers: Predictions, classes: int) -> Confusion:
    correct = int(np.count_nonzero(answers.true == answers.predicted))
    if classes > MOST_CONFUSION_CLASSES:
        return Confusion(correct, matrix=None)
    cells = answers.true.astype(np.int64) * classes + answers.predicted
    counts = np.bincount(cells, minlength=classes * classes)
    return Confusion(correct, counts.reshape(classes, classes).tolist())


def constant_costs(answers: Predictions) -> list[float]:
    """Return the mean cost of always predicting the first class, and of always the second."""
    return [cost(replace(answers, predicted=np.full(len(answers), at))).value for at in (0, 1)]


def along_threshold(answers: Predictions, in_use: float | None) -> list[ThresholdScores]:
    """Return the positive class's figures at some round thresholds, and at the one in use."""
    assert answers.positive is not None
    rows = []
    for threshold in sorted({*THRESHOLDS, 0.5 if in_use is None else in_use}):
        at_threshold = called(answers, threshold)
        found = rates(class_totals(at_threshold), answers.positive)
        mean_cost = cost(at_threshold).value if answers.costs else None
        rows.append(ThresholdScores(threshold, found, mean_cost))
    return rows


def calibration_bins(answers: Predictions) -> list[CalibrationBin]:
    """Return how often the positive class, or else the predicted one, is true, in equal bins."""
    is_binary = answers.positive is not None
    chances = answers.of_positive if is_binary else answers.of_predicted
    assert chances is not None
    came_true = answers.true == (answers.positive if is_binary else answers.predicted)
    order = np.flatnonzero(answers.weights)
    order = order[np.argsort(chances[order], kind="stable")]
    count = min(max(len(order) // SMALLEST_BIN, 1), MOST_BINS)
    # Equal probabilities share a bin, or the file's order would decide what each half shows.
    in_order = chances[order]
    starts = in_order.searchsorted(in_order[np.arange(count) * len(order) // count])
    bins = []
    for start, end in pairwise([*np.unique(starts), len(order)]):
        rows = order[start:end]
        in_bin = answers.take(rows)
        observed = share(came_true[rows], in_bin).score(in_bin)
        bins.append(CalibrationBin(len(rows), mean(chances[rows], in_bin).value, observed))
    return bins


def intervals(answers: Predictions, levels: Sequence[float]) -> Intervals:
    assert answers.quantiles is not None
    true = answers.true
    below = {
        level: share(true <= quantile, answers).score(answers)
        for level, quantile in zip(levels, answers.quantiles.T, strict=True)
    }
    lowest = answers.quantiles[:, 0]
    highest = answers.quantiles[:, -1]
    coverage = share((lowest <= true) & (true <= highest), answers).score(answers)
    return Intervals(below, coverage, width=mean(highest - lowest, answers).value)
