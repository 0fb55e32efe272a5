"""Scores, from per-sample results. Sums are float64 and in order, so that every CPU agrees."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Scores = dict[str, Any]

# A dense confusion matrix grows with the square of this.
MOST_CONFUSION_CLASSES = 1000


def ordered_sum(values: NDArray[Any], start: float = 0.0) -> float:
    """One addition after another, so that a sum carried across calls equals the sum in one."""
    return float(np.cumsum(np.concatenate(([start], values), dtype=np.float64))[-1])


def mean(values: NDArray[Any]) -> float:
    return ordered_sum(values) / len(values)


def squares(values: NDArray[Any]) -> NDArray[np.float64]:
    return np.square(values.astype(np.float64))


def variance(values: NDArray[Any]) -> float:
    return mean(squares(values.astype(np.float64) - mean(values)))


def standard_error(values: NDArray[Any]) -> float | None:
    """Of the mean; one sample has none."""
    return math.sqrt(variance(values) / (len(values) - 1)) if len(values) > 1 else None


def loss_scores(losses: NDArray[Any]) -> Scores:
    return {"samples": len(losses), "loss": mean(losses), "loss_se": standard_error(losses)}


def classification_scores(
    targets: NDArray[Any], predictions: NDArray[Any], margins: NDArray[Any], classes: list[str]
) -> Scores:
    """For two classes, `margins` rise with the second one's probability.

    A ratio with nothing to count, such as the recall of an absent class, is None.
    """
    count = len(classes)
    right = targets == predictions
    actual, predicted, hits = (
        np.bincount(indices, minlength=count).tolist()
        for indices in (targets, predictions, targets[right])
    )
    confusion = None
    if count <= MOST_CONFUSION_CLASSES:
        cells = targets.astype(np.int64) * count + predictions
        confusion = np.bincount(cells, minlength=count * count).reshape(count, count).tolist()
    return {
        "correct": sum(hits),
        "accuracy": sum(hits) / len(targets),
        "accuracy_se": standard_error(right),
        "baseline_accuracy": max(actual) / len(targets),
        "baseline_class": classes[actual.index(max(actual))],
        "classes": classes,
        "support": actual,
        "precision": [_ratio(hit, total) for hit, total in zip(hits, predicted, strict=True)],
        "recall": [_ratio(hit, total) for hit, total in zip(hits, actual, strict=True)],
        "f1": [_ratio(2 * h, a + p) for h, a, p in zip(hits, actual, predicted, strict=True)],
        "auc": area_under_roc(margins, targets == 1) if count == 2 else None,
        "confusion": confusion,
    }


def area_under_roc(scores: NDArray[Any], positive: NDArray[np.bool_]) -> float | None:
    """The chance that a positive outscores a negative, a tie counting half (Mann-Whitney)."""
    negatives, positives = np.sort(scores[~positive]), np.sort(scores[positive])
    below, not_above = (np.searchsorted(negatives, positives, side) for side in ("left", "right"))
    return _ratio(int(below.sum() + not_above.sum()), 2 * len(negatives) * len(positives))


def regression_scores(targets: NDArray[Any], errors: NDArray[Any], unit: float) -> Scores:
    """Both arrays are standardized; `unit` is the target's standard deviation."""
    error, spread = mean(squares(errors)), variance(targets)
    error_se = standard_error(squares(errors))
    return {
        "rmse": unit * math.sqrt(error),
        # By the delta method: the slope of the square root is 1 / (2 sqrt).
        "rmse_se": unit * error_se / (2 * math.sqrt(error)) if error_se else error_se,
        "mae": unit * mean(np.abs(errors)),
        "r2": 1 - error / spread if spread else None,
        "baseline_rmse": unit * math.sqrt(spread),
    }


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
