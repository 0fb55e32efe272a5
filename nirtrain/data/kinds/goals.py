"""The training rows' labels, as the numbers that text is scored for."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.kinds.base import Supervision
from nirtrain.data.split import deal_folds
from nirtrain.data.statistics import moments
from nirtrain.random import Stream

FOLDS = 5
MOST_GOALS = 24


@dataclass(frozen=True)
class Goals:
    """Each array's last axis is the training rows."""

    values: NDArray[np.float32]
    weights: NDArray[np.float32]
    """Zero where a label is missing."""
    folds: NDArray[np.int8]

    @staticmethod
    def of(supervision: Supervision) -> "Goals":
        """One for a quantity or for two classes, and else one for each class. If those are too
        many, each goal is a sum of them all with random signs (Hsu et al. 2009)."""
        weights, groups = supervision.weights, supervision.groups
        counts = [count if count and count > 2 else 1 for count in supervision.classes]
        signs = Stream(0).uniform(MOST_GOALS * (total := sum(counts))).reshape(-1, total) - 0.5
        codes = (np.eye(total) if total <= MOST_GOALS else np.sign(signs)).astype(np.float32)
        values, shares = np.zeros((2, len(codes), len(groups)), np.float32)
        parts = np.split(codes, np.cumsum(counts)[:-1], axis=1)
        for labels, part in zip(supervision.labels, parts, strict=True):
            y = labels[rows := np.flatnonzero(~np.isnan(labels))]
            for goal in np.flatnonzero(part.any(axis=1)):
                coded = part[goal, y.astype(np.intp)] if part.shape[1] > 1 else part[goal] * y
                mean, std = moments(coded.astype(np.float64))
                values[goal, rows] += (coded - mean) / std
                shares[goal, rows] = weights[rows] / weights[rows].mean()
        count, strata = min(FOLDS, len(np.unique(groups))), np.zeros(len(groups), np.int32)
        return Goals(values, shares, deal_folds(strata, count, 0, groups, None))
