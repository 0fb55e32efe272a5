"""Every metric: its formula, and its entry in `METRICS`.

`eval`, its gates, the choice of epoch and threshold, sweeps and reports all read that table.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.costs import Costs
from nirtrain.exact import ordered_sum, squares
from nirtrain.metrics.estimates import Estimate, Score, inverse, mean, pooled, share
from nirtrain.metrics.predictions import Predictions, log_of

Needs = Literal[
    "classes",
    "two classes",
    "two classes and `costs`",
    "probabilities",
    "a regression",
    "data.horizon",
    "labels",
]


class Outcomes(NamedTuple):
    """The weight of each outcome between two classes. The arrays have one for each threshold."""

    hits: NDArray[Any]
    alarms: NDArray[Any]
    positives: float
    negatives: float
    costs: Costs | None


@dataclass(frozen=True, kw_only=True)
class Metric:
    label: str
    formula: Callable[[Predictions], Estimate | None]
    """The formula returns None if there is nothing to count, as for the AUC of one class."""

    needs: Needs
    rises: bool
    """Whether a higher value is better."""

    is_share: bool = False
    """Whether the metric lies between 0 and 1."""

    as_percent: bool = False
    reads_outputs: bool = False
    """Whether the metric reads the model's outputs, and not only the predictions."""

    of_positive_class: bool = False
    """Whether its value depends on which of two classes is the positive one."""

    at_thresholds: Callable[[Outcomes], NDArray[Any]] | None = None
    """The metric's value at each threshold, if it depends on one."""

    break_even: Callable[[Predictions], float] | None = None
    """The true odds at which both predictions are as good. If given, it sets the threshold."""

    short_label: str | None = None
    """The heading of a narrow column, if its name is too long."""

    json_key: str | None = None
    """The metric's key in `eval --json`, if that is not its name."""

    def estimate(self, answers: Predictions) -> tuple[Estimate, Predictions] | None:
        """Return the estimate for one head, with the samples that count for it."""
        counted = answers.within_reach() if self.reads_outputs else answers
        estimate = self.formula(counted) if counted.weights.any() else None
        return None if estimate is None else (estimate, counted)

    def value(self, answers: Predictions) -> float | None:
        found = self.estimate(answers)
        return None if found is None else found[0].value

    def score(self, heads: Sequence[Predictions]) -> Score:
        """Return the mean over the heads that have an estimate, with its standard error."""
        estimates = (self.estimate(answers) for answers in heads)
        return pooled([found for found in estimates if found is not None])

    def gain(self, change: Any) -> Any:
        """Return a change in this metric, signed so that an improvement is positive."""
        return change if self.rises else -change


class ClassTotals(NamedTuple):
    """The weight of the samples that are of each class, are predicted as it, and both."""

    actual: NDArray[np.float64]
    called: NDArray[np.float64]
    hits: NDArray[np.float64]


def class_totals(answers: Predictions, classes: int | None = None) -> ClassTotals:
    count = classes or max(2, answers.true.max() + 1, answers.predicted.max() + 1)

    def total(indices: NDArray[Any], weights: NDArray[Any]) -> NDArray[np.float64]:
        return np.bincount(indices, weights, count).astype(np.float64)

    return ClassTotals(
        actual=total(answers.true, answers.weights),
        called=total(answers.predicted, answers.weights),
        hits=total(answers.true, answers.weights * (answers.true == answers.predicted)),
    )


def accuracy(answers: Predictions) -> Estimate:
    return share(answers.true == answers.predicted, answers)


def balanced_accuracy(answers: Predictions) -> Estimate:
    """Return the mean recall of the classes that occur."""
    actual, _, hits = class_totals(answers)
    scales = inverse(actual)
    recalls = hits * scales
    true = answers.true
    influence = ((true == answers.predicted) - recalls[true]) * scales[true]
    return _mean_of_classes(recalls, influence, scales, ordered_sum(actual))


def f1(answers: Predictions) -> Estimate | None:
    """Return the positive class's F1, or the mean over the classes that occur or are predicted."""
    actual, called, hits = class_totals(answers)
    scales = inverse(actual + called)
    if answers.positive is not None:
        scales[np.arange(len(scales)) != answers.positive] = 0
    if not scales.any():
        return None
    by_class = 2 * hits * scales
    is_right = answers.true == answers.predicted
    influence = (is_right - by_class[answers.true]) * scales[answers.true]
    influence += (is_right - by_class[answers.predicted]) * scales[answers.predicted]
    return _mean_of_classes(by_class, influence, scales, ordered_sum(actual))


def _mean_of_classes(
    values: NDArray[Any], influence: NDArray[Any], scales: NDArray[Any], total: float
) -> Estimate:
    """Return the mean of each class's share. A scale is 1 / its denominator, or 0 to omit it."""
    classes = int(np.count_nonzero(scales))
    return Estimate(
        ordered_sum(values) / classes,
        influence * (total / classes),
        trials=classes / (float(scales.max()) * total),
    )


def _by_rank(answers: Predictions) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return each sample's rank by margin, and each rank's weight of positives and negatives."""
    assert answers.margins is not None
    ranks = np.unique_inverse(answers.margins).inverse_indices
    is_positive = answers.true == answers.positive
    positives = np.bincount(ranks, answers.weights * is_positive)
    negatives = np.bincount(ranks, answers.weights * ~is_positive)
    return ranks, positives, negatives


def auc(answers: Predictions) -> Estimate | None:
    """Return the chance that a positive outscores a negative, a tie counting half (Mann-Whitney).

    The influences are the placements of DeLong, DeLong and Clarke-Pearson (1988).
    """
    ranks, positives_at, negatives_at = _by_rank(answers)
    positives = ordered_sum(positives_at)
    negatives = ordered_sum(negatives_at)
    if not (positives and negatives):
        return None
    positives_below = np.cumsum(positives_at) - positives_at / 2
    negatives_below = np.cumsum(negatives_at) - negatives_at / 2
    value = ordered_sum(positives_at * negatives_below) / (positives * negatives)
    influence = np.where(
        answers.true == answers.positive,
        (negatives_below[ranks] / negatives - value) / positives,
        (1 - positives_below[ranks] / positives - value) / negatives,
    )
    total = positives + negatives
    return Estimate(value, influence * total, trials=2 * min(positives, negatives) / total)


def average_precision(answers: Predictions) -> Estimate | None:
    """Return the area under the precision-recall curve, summed in steps as scikit-learn does."""
    ranks, positives_at, negatives_at = _by_rank(answers)
    positives = ordered_sum(positives_at)
    if not positives:
        return None
    # At the threshold of each rank, the samples of that rank and above are predicted positive.
    hits = np.cumsum(positives_at[::-1])[::-1]
    per_called = inverse(np.cumsum((positives_at + negatives_at)[::-1])[::-1])
    precisions = hits * per_called
    value = ordered_sum(positives_at * precisions) / positives
    # A sample changes the precision at its own rank and at all those below it.
    by_positive = precisions - value + np.cumsum(positives_at * (1 - precisions) * per_called)
    by_negative = -np.cumsum(positives_at * precisions * per_called)
    influence = np.where(answers.true == answers.positive, by_positive[ranks], by_negative[ranks])
    total = positives + ordered_sum(negatives_at)
    return Estimate(value, influence * (total / positives), trials=positives / total)


def cost(answers: Predictions) -> Estimate:
    """Return the mean cost of a sample."""
    assert answers.costs is not None
    is_positive = answers.true == answers.positive
    is_called = answers.predicted == answers.positive
    prices = np.where(is_positive, answers.costs.false_negative, answers.costs.false_positive)
    return mean(prices * (is_positive != is_called), answers)


def _cost_at_thresholds(outcomes: Outcomes) -> NDArray[Any]:
    assert outcomes.costs is not None
    misses = outcomes.positives - outcomes.hits
    total = outcomes.alarms * outcomes.costs.false_positive + misses * outcomes.costs.false_negative
    return np.asarray(total / (outcomes.positives + outcomes.negatives))


def _odds_of_equal_cost(answers: Predictions) -> float:
    """Return the odds at which both predictions have the same expected cost (Elkan 2001)."""
    assert answers.costs is not None
    return answers.costs.false_positive / answers.costs.false_negative


def log_loss(answers: Predictions) -> Estimate:
    assert answers.of_true is not None
    # Subtracting from 0 gives a certain prediction a loss of 0.0, where negating gives -0.0.
    return mean(0 - log_of(answers.of_true), answers)


def rmse(answers: Predictions) -> Estimate:
    squared = mean(squares(answers.predicted - answers.true), answers)
    root = math.sqrt(squared.value)
    return Estimate(root, squared.influence / (2 * root or 1))


def mae(answers: Predictions) -> Estimate:
    return mean(np.abs(answers.predicted - answers.true), answers)


def mase(answers: Predictions) -> Estimate | None:
    """Return the mean absolute scaled error (Hyndman and Koehler 2006), as a mean over the series.

    A series that never changed before the forecasts has no scale, and is left out.
    """
    assert answers.forecasts is not None
    per_scale = inverse(answers.forecasts["scale"])
    series = np.unique_inverse(answers.forecasts["series"]).inverse_indices
    totals = np.bincount(series, answers.weights * (per_scale > 0)).astype(np.float64)
    count = np.count_nonzero(totals)
    if not count:
        return None
    errors = np.abs(answers.predicted - answers.true) * per_scale
    shares = inverse(totals)[series] / count
    value = ordered_sum(errors * answers.weights * shares)
    return Estimate(value, (errors - value) * shares * ordered_sum(answers.weights))


def wape(answers: Predictions) -> Estimate | None:
    """Return the sum of the absolute errors, as a share of the sum of the absolute values."""
    sizes = np.abs(answers.true)
    size = mean(sizes, answers).value
    if not size:
        return None
    errors = np.abs(answers.predicted - answers.true)
    value = mean(errors, answers).value / size
    return Estimate(value, (errors - value * sizes) / size)


METRICS = {
    "accuracy": Metric(
        label="accuracy",
        short_label="acc",
        formula=accuracy,
        needs="classes",
        rises=True,
        is_share=True,
        as_percent=True,
        at_thresholds=lambda o: (o.hits - o.alarms + o.negatives) / (o.positives + o.negatives),
    ),
    "balanced_accuracy": Metric(
        label="balanced accuracy",
        short_label="b.acc",
        formula=balanced_accuracy,
        needs="classes",
        rises=True,
        is_share=True,
        as_percent=True,
        at_thresholds=lambda o: (o.hits / o.positives - o.alarms / o.negatives + 1) / 2,
    ),
    "f1": Metric(
        label="F1",
        json_key="f1_score",  # "f1" is the list by class
        formula=f1,
        needs="classes",
        rises=True,
        is_share=True,
        as_percent=True,
        of_positive_class=True,
        at_thresholds=lambda o: 2 * o.hits / (o.hits + o.alarms + o.positives),
    ),
    "auc": Metric(
        label="AUC",
        formula=auc,
        needs="two classes",
        rises=True,
        is_share=True,
        reads_outputs=True,
    ),
    "average_precision": Metric(
        label="average precision",
        short_label="AP",
        formula=average_precision,
        needs="two classes",
        rises=True,
        is_share=True,
        reads_outputs=True,
        of_positive_class=True,
    ),
    "cost": Metric(
        label="cost",
        formula=cost,
        needs="two classes and `costs`",
        rises=False,
        of_positive_class=True,
        at_thresholds=_cost_at_thresholds,
        break_even=_odds_of_equal_cost,
    ),
    "log_loss": Metric(
        label="log loss",
        short_label="log",
        formula=log_loss,
        needs="probabilities",
        rises=False,
        reads_outputs=True,
    ),
    "mase": Metric(label="MASE", formula=mase, needs="data.horizon", rises=False),
    "wape": Metric(label="WAPE", formula=wape, needs="data.horizon", rises=False, as_percent=True),
    "rmse": Metric(label="RMSE", formula=rmse, needs="a regression", rises=False),
    "mae": Metric(label="MAE", formula=mae, needs="a regression", rises=False),
}
"""The metrics, by the names that a config uses. Training shows the first that applies."""

LOSS = Metric(
    label="loss",
    formula=lambda answers: mean(answers.losses, answers),
    needs="labels",
    rises=False,
    reads_outputs=True,
)
"""The training loss. Every head has one, and a config does not name it as its metric."""


def rank(line: dict[str, Any], metric: str | None) -> tuple[float, float]:
    """Return a key that sorts a better epoch's line first. The validation loss settles a tie."""
    value = None if metric is None else line[f"val_{metric}"]
    if metric is None or value is None:
        return math.inf, line["val_loss"]
    return -METRICS[metric].gain(value), line["val_loss"]
