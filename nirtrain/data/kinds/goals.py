"""The labels of the training rows, as the goals that a text column's linear models fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.kinds.base import Supervision
from nirtrain.data.split import deal_folds
from nirtrain.data.statistics import moments
from nirtrain.random import Stream

FOLDS = 5
MANY_GOALS = 8
"""With this many goals or more, classes and tags are fitted by a squared hinge loss.

Ridge regression does better for fewer. But a class among many is rare, and ridge's errors on the
other classes' rows swamp it.
"""
MOST_GOALS = 200
MIXED_GOALS = 24
"""The number of random sums that stand for more than `MOST_GOALS`."""

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Goals:
    """The values to fit: one goal for a regression or two classes, or else one for each class."""

    values: Floats
    """The value of each goal in each row, as (goals, rows)."""
    weights: Floats
    """The weight of each of `values`. It is zero where a label is missing."""
    hinges: NDArray[np.bool_]
    """Whether each goal has values of 1 and -1, for a squared hinge. Others are standardized."""
    folds: NDArray[np.int8]
    """The fold of each row."""

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    @staticmethod
    def of(supervision: Supervision) -> "Goals":
        groups = supervision.groups
        count = min(FOLDS, len(np.unique(groups)))
        folds = deal_folds(np.zeros(len(groups), np.int32), count, 0, groups, None)
        if sum(goal_counts(supervision.classes)) > MOST_GOALS:
            return _mixed(supervision, folds)
        values, weights, hinges = zip(*_plain(supervision), strict=True)
        return Goals(
            np.array(values, np.float32), np.array(weights, np.float32), np.array(hinges), folds
        )


def goal_counts(classes: Sequence[int | None]) -> list[int]:
    """Return the number of goals of each target, given its number of classes."""
    return [count if count and count > 2 else 1 for count in classes]


def _plain(supervision: Supervision) -> Iterator[tuple[Floats, Floats, bool]]:
    are_many = sum(goal_counts(supervision.classes)) >= MANY_GOALS
    for labels, classes in zip(supervision.labels, supervision.classes, strict=True):
        has_label = ~np.isnan(labels)
        weights = _shares(supervision, has_label)
        if not classes:
            yield _standardized(labels, has_label), weights, False
            continue
        for index in range(classes) if classes > 2 else [1]:
            signs = np.where(labels == index, np.float32(1), np.float32(-1))
            yield signs if are_many else _standardized(signs, has_label), weights, are_many


def _mixed(supervision: Supervision, folds: NDArray[np.int8]) -> Goals:
    """Make each goal a sum of all the plain ones, with random signs (Hsu et al. 2009)."""
    counts = goal_counts(supervision.classes)
    draws = Stream(0).uniform(MIXED_GOALS * sum(counts)).reshape(MIXED_GOALS, -1)
    signs_by_target = np.split(np.where(draws < 0.5, -1.0, 1.0), np.cumsum(counts)[:-1], axis=1)
    values = np.zeros((MIXED_GOALS, len(folds)), np.float32)
    for labels, signs in zip(supervision.labels, signs_by_target, strict=True):
        has_label = ~np.isnan(labels)
        if signs.shape[1] == 1:
            values += signs.astype(np.float32) * _standardized(labels, has_label)
            continue
        indices = np.nan_to_num(labels).astype(np.intp)
        for goal in range(MIXED_GOALS):
            values[goal] += _standardized(signs[goal, indices], has_label)
    weights = _shares(supervision, np.ones(len(folds), bool))
    return Goals(values, np.broadcast_to(weights, values.shape), np.zeros(MIXED_GOALS, bool), folds)


def _standardized(values: NDArray[np.floating], has_label: NDArray[np.bool_]) -> Floats:
    if not has_label.any():
        return np.zeros(len(values), np.float32)
    mean, std = moments(values[has_label].astype(np.float64))
    return np.where(has_label, (values - mean) / std, 0).astype(np.float32)


def _shares(supervision: Supervision, has_label: NDArray[np.bool_]) -> Floats:
    """Return the rows' weights, with a mean of 1 over those that have a label."""
    weights = np.where(has_label, supervision.weights, 0)
    mean = weights[has_label].mean() if has_label.any() else 1
    return np.asarray(weights / mean, np.float32)
