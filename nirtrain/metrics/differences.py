"""How far one model's metrics are from another's on the same samples.

The error is that of each sample's difference, so a sample that both find hard adds nothing to it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from nirtrain.metrics.estimates import Estimate, Score, pooled
from nirtrain.metrics.predictions import Predictions
from nirtrain.metrics.table import METRICS

Pair = tuple[Predictions, Predictions]
"""Two models' predictions for the same head and samples."""

CLEAR_STANDARD_ERRORS = 2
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
    return Estimate(value, of_first[0].influence - of_second[0].influence), of_first[1]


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
