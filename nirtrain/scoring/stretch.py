"""Widening or narrowing a forecast's interval, by how often it held in the backtest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.samples import Head
from nirtrain.metrics.predictions import Predictions
from nirtrain.metrics.thresholds import FOLDS
from nirtrain.scoring.calibration import Calibration

LEAST_STRETCH = 0.8
MOST_STRETCH = 3.0
PRIOR_ORIGINS = 2
"""A stretch that rests on this many origins counts half."""


def best_stretch(answers: Predictions, head: Head) -> float:
    """Return the factor on each quantile's distance from the median.

    The outermost quantiles then hold as many of the samples as they should. This is conformal
    prediction with a scaled score (Lei et al. 2018). One factor serves both sides, as the next
    period may well be off in the other direction.
    """
    assert answers.quantiles is not None and answers.groups is not None
    if len(head.levels) < 2 or not answers.weights.any():
        return 1.0
    errors = answers.true - answers.predicted
    needed = np.zeros(len(answers))
    missed_share = 0.0
    for at, side, share in (0, -1, head.levels[0]), (-1, 1, 1 - head.levels[-1]):
        if at % len(head.levels) != head.median:
            room = side * (answers.quantiles[:, at] - answers.predicted)
            needed = np.maximum(needed, side * errors / np.maximum(room, 1e-100))
            missed_share += share
    found = np.quantile(needed, 1 - missed_share, weights=answers.weights, method="inverted_cdf")
    origins = len(np.unique(answers.groups))
    stretch = min(max(float(found), LEAST_STRETCH), MOST_STRETCH)
    return 1 + (stretch - 1) * origins / (origins + PRIOR_ORIGINS)


def cross_stretched(answers: Predictions, head: Head) -> NDArray[Any]:
    """Return the quantiles, with each fold of the origins stretched as the others call for."""
    assert answers.quantiles is not None and answers.groups is not None
    folds = np.unique_inverse(answers.groups).inverse_indices % FOLDS
    quantiles = answers.quantiles.copy()
    for fold in range(FOLDS):
        calibration = Calibration(stretch=best_stretch(answers.take(folds != fold), head))
        quantiles[folds == fold] = calibration.outputs(quantiles[folds == fold], head)
    return quantiles
