"""A figure measured on a set of samples, and its standard error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.exact import ordered_sum, squares
from nirtrain.metrics.predictions import Predictions

ROUNDING_ERROR = 1e-12


@dataclass(frozen=True)
class Score:
    """A figure and its standard error. Each is None where there are too few samples for it."""

    value: float | None = None
    error: float | None = None


@dataclass(frozen=True)
class Estimate:
    """A figure, with how much each sample contributes to its error."""

    value: float
    influence: NDArray[np.float64]
    """Each sample's effect on the value, per unit of its share of the weight."""

    trials: float | None = None
    """The part of the total weight that the figure rests on, if the figure is a share. A mean of
    the classes' recalls, for example, is no surer than its rarest class allows."""

    least_error: float = 0.0
    """A floor for the error, where the samples may be too few to show it."""

    def standard_error(self, answers: Predictions) -> float | None:
        """Return the error by the delta method, over groups if there are any.

        That method calls a perfect share certain. Such a share gets the error 1 / (n + 1), which
        is the width of Wilson's interval (1927) at one standard error.
        """
        shares = answers.weights / ordered_sum(answers.weights)
        moves: NDArray[Any] = self.influence * shares
        if answers.groups is not None:
            groups = np.unique_inverse(answers.groups).inverse_indices
            moves = np.bincount(groups, moves)
            shares = np.bincount(groups, shares).astype(np.float64)
        count = np.count_nonzero(shares)
        if count < 2:
            return None
        error = math.sqrt(ordered_sum(squares(moves)) * count / (count - 1))
        if self.trials is not None and error < ROUNDING_ERROR:
            return 1 / (self.trials * int(count) + 1)
        return max(error, self.least_error)

    def score(self, answers: Predictions) -> Score:
        return Score(self.value, self.standard_error(answers))


def mean(values: NDArray[Any], answers: Predictions) -> Estimate:
    """Return the weighted mean of a value for each sample."""
    value = ordered_sum(values * answers.weights) / ordered_sum(answers.weights)
    return Estimate(value, values.astype(np.float64) - value)


def share(happened: NDArray[np.bool_], answers: Predictions) -> Estimate:
    """Return the weighted share of the samples for which something happened."""
    return replace(mean(happened, answers), trials=1.0)


def pooled(found: Sequence[tuple[Estimate, Predictions]]) -> Score:
    """Return the mean of several heads' estimates on the same samples."""
    if not found:
        return Score()
    first, first_answers = found[0]
    if len(found) == 1:
        return first.score(first_answers)
    shares = np.zeros(len(first_answers))
    moves = np.zeros(len(first_answers))
    for estimate, answers in found:
        head_shares = answers.weights / ordered_sum(answers.weights)
        shares += head_shares
        moves += estimate.influence * head_shares
    value = fmean(estimate.value for estimate, _ in found)
    trials = [estimate.trials for estimate, _ in found if estimate.trials is not None]
    whole = Estimate(
        value,
        moves * inverse(shares),
        trials=len(trials) * min(trials) if trials else None,
        least_error=math.sqrt(sum(estimate.least_error**2 for estimate, _ in found)) / len(found),
    )
    return whole.score(replace(first_answers, weights=shares))


def inverse(totals: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return 1 / total, or 0 where the total is 0."""
    return np.asarray(1 / np.where(totals > 0, totals, np.inf))


def score_json(key: str, score: Score) -> dict[str, Any]:
    return {key: score.value, f"{key}_se": score.error}
