"""Decoding each head's outputs into predictions, and fitting its calibration."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.costs import Costs
from nirtrain.config.loss import MEDIAN, CrossEntropyConfig
from nirtrain.config.root import Config
from nirtrain.data.samples import Head, Problem, Samples
from nirtrain.errors import SettingError
from nirtrain.metrics import thresholds
from nirtrain.metrics.estimates import mean, score_json
from nirtrain.metrics.predictions import Predictions
from nirtrain.metrics.table import METRICS, Needs
from nirtrain.model.predictor import Outputs, Predictor
from nirtrain.nn.loss import class_weights
from nirtrain.random import Stream
from nirtrain.scoring.calibration import (
    Calibration,
    best_shift,
    best_temperature,
)
from nirtrain.scoring.stretch import best_stretch, cross_stretched

MOST_CALIBRATED_VALUES = 2**19
ENOUGH_CALIBRATED_SAMPLES = 500
MISSED_SAMPLES = 5
"""A class that the held-out samples lack is common if they should have had this many of it."""

LEAST_OUTPUT = 1e-200

Rows = NDArray[np.int64]
Shares = NDArray[np.float64]


@dataclass(frozen=True)
class Scorer:
    """Decodes and scores one of a model's heads."""

    head: Head
    at: int
    """The head's index."""

    span: slice
    """The place of the head's outputs among the model's."""

    metric: str | None
    """The config's metric, if it applies to this head."""

    calibration: Calibration
    costs: Costs | None = None

    @property
    def temperature(self) -> float:
        return self.calibration.temperature

    @property
    def threshold(self) -> float | None:
        return self.calibration.threshold

    @property
    def metrics(self) -> list[str]:
        """The names of the metrics that apply. The first is the one shown in training."""
        has: dict[Needs, bool] = {
            "classes": self.head.classes is not None,
            "two classes": self.head.classes == 2,
            "two classes and `costs`": self.head.classes == 2 and self.costs is not None,
            "probabilities": self.head.has_probabilities,
            "a regression": self.head.classes is None,
            "data.horizon": self.head.is_forecast,
        }
        return [name for name, metric in METRICS.items() if has[metric.needs]]

    @property
    def takes_threshold(self) -> bool:
        return self.head.classes == 2 and self.head.has_probabilities

    @property
    def threshold_metric(self) -> str | None:
        """The metric for which a threshold is to be chosen; None if the head has or needs none."""
        if self.threshold is not None:
            return None
        if self.metric and METRICS[self.metric].at_thresholds and self.takes_threshold:
            return self.metric
        return None

    def at_threshold(self, threshold: float | None) -> "Scorer":
        """Return a scorer that uses this threshold, if one is given and the head can take it."""
        if threshold is None or not self.takes_threshold:
            return self
        keys = {"threshold": threshold, "positive": self.head.positive}
        return replace(self, calibration=self.calibration.model_copy(update=keys))

    def outputs(self, piece: Outputs) -> NDArray[Any]:
        """Return each sample's calibrated probabilities, scores, quantiles or value."""
        return np.asarray(self.calibration.outputs(piece.outputs[:, self.span], self.head))

    def classes(self, piece: Outputs) -> NDArray[Any]:
        """Return each sample's class index, by the threshold if there is one."""
        if self.calibration.threshold is None:
            return piece.predictions[:, self.at]
        return np.asarray(self.calibration.classes(self.outputs(piece)))

    def answers(self, samples: Samples, rows: Rows, shares: Shares, piece: Outputs) -> Predictions:
        """Return the predictions for the `rows` that gave the piece, beside their labels."""
        labels = samples.labels(self.at, rows)
        if samples.targets is not None and samples.targets.ndim > 1:
            shares = shares * ~np.isnan(labels)
            labels = np.nan_to_num(labels)
        decode = self._class_answers if self.head.classes else self._value_answers
        answers = Predictions(
            weights=shares,
            losses=piece.losses[:, self.at],
            groups=None if samples.groups is None else samples.groups[rows],
            **decode(labels, piece),
        )
        if samples.forecasts is not None:
            return _of_forecasts(answers, samples.forecasts[rows])
        if samples.out_of_reach is None or self.head.classes:
            return answers
        values = samples.out_of_reach[rows, self.at]
        is_out = ~np.isnan(values)
        return replace(answers, true=np.where(is_out, values, answers.true), out_of_reach=is_out)

    def _value_answers(self, labels: NDArray[Any], piece: Outputs) -> dict[str, Any]:
        outputs = self.outputs(piece)
        return {
            "true": self.head.units.true(labels),
            "predicted": outputs[:, self.head.median],
            "quantiles": outputs if self.head.levels else None,
        }

    def _class_answers(self, labels: NDArray[Any], piece: Outputs) -> dict[str, Any]:
        outputs = self.outputs(piece)
        predicted = self.classes(piece)
        true = labels.astype(np.int32, copy=False)
        is_known = true < self.head.outputs
        each = np.arange(len(true))
        found: dict[str, Any] = {
            "true": true,
            "predicted": predicted,
            "out_of_reach": ~is_known,
            "of_true": outputs[each, true * is_known] * is_known,
            "of_predicted": outputs[each, predicted],
        }
        positive = self.head.positive
        if positive is not None:
            weights = class_weights(self.head)
            found["skew"] = float(weights[positive] / weights[1 - positive])
            found["costs"] = self.costs
            found["positive"] = positive
            found["of_positive"] = outputs[:, positive]
            found["margins"] = self._margins(piece.outputs[:, self.span], positive)
        return found

    def _margins(self, outputs: NDArray[Any], positive: int) -> NDArray[np.float64]:
        of_positive = outputs[:, positive].astype(np.float64)
        of_negative = outputs[:, 1 - positive].astype(np.float64)
        if not self.head.has_probabilities:
            return of_positive - of_negative
        # As a ratio, since a float32 probability rounds to 1 long before the other reaches 0.
        return np.asarray(of_positive / np.maximum(of_negative, LEAST_OUTPUT))

    def unbiased(self, answers: Predictions) -> Predictions:
        """Predict held-out samples at the stated threshold, or cross-validate its choice."""
        answers = replace(answers, costs=self.costs)
        if self.threshold_metric is None:
            return thresholds.called(answers, self.threshold)
        return thresholds.cross_called(answers, self.threshold_metric)

    def cross_shifted(self, answers: Predictions, in_periods: bool) -> Predictions:
        """Cross-validate the intervals: shift each fold's quantiles as the other folds call for."""
        if answers.quantiles is None:
            return answers
        each = np.arange(len(answers))
        folds = each * thresholds.FOLDS // len(each) if in_periods else each % thresholds.FOLDS
        if self.head.is_forecast:
            return replace(answers, quantiles=cross_stretched(answers, self.head))
        true = self.head.units.standardized(answers.true)
        raw = self.head.units.standardized(answers.quantiles)
        quantiles = answers.quantiles.copy()
        for fold in range(thresholds.FOLDS):
            others = folds != fold
            shifted = self._shifted(true[others], raw[others], answers.weights[others], in_periods)
            quantiles[~others] = shifted.outputs(raw[~others], self.head)
        return replace(answers, quantiles=quantiles)

    def decide(self, samples: Samples, whole: Outputs, in_periods: bool) -> Calibration:
        """Fit the calibration to held-out samples, whose outputs are `whole`."""
        labels = samples.labels(self.at, samples.rows)
        shares = samples.shares()
        rows = np.flatnonzero(~np.isnan(labels))
        outputs = whole.outputs[:, self.span]
        if self.head.levels and self.head.is_forecast:
            answers = self.answers(samples, samples.rows, shares, whole)
            return Calibration(stretch=best_stretch(answers, self.head))
        if len(rows) and self.head.levels:
            return self._shifted(labels[rows], outputs[rows], shares[rows], in_periods)
        if not (len(rows) and self.head.has_probabilities):
            return Calibration()
        calibration = self.calibration
        if self._can_fit_temperature(labels[rows].astype(int)):
            some = rows[spread_rows(len(rows), _most_calibrated(self.head.outputs))]
            temperature = best_temperature(outputs[some], labels[some].astype(int), shares[some])
            calibration = calibration.model_copy(update={"temperature": temperature})
        if self.threshold_metric is None:
            return calibration
        tempered = replace(self, calibration=calibration)
        answers = tempered.answers(samples, samples.rows, shares, whole)
        threshold = thresholds.best_threshold(answers, self.threshold_metric)
        return calibration.model_copy(update={"threshold": threshold, "positive": answers.positive})

    def _can_fit_temperature(self, labels: NDArray[Any]) -> bool:
        """Return whether a temperature may be fitted to samples with these labels.

        Class weights skew the probabilities on purpose, and a missing class would bias the fit.
        """
        loss = self.head.loss
        has_class_weights = isinstance(loss, CrossEntropyConfig) and loss.class_weight
        counts = np.array(self.head.class_counts)
        absent = counts[np.bincount(labels, minlength=len(counts)) == 0]
        lacks_common_class = (absent * len(labels) >= MISSED_SAMPLES * counts.sum()).any()
        return not (has_class_weights or lacks_common_class)

    def _shifted(
        self, labels: NDArray[Any], outputs: NDArray[Any], shares: Shares, in_periods: bool
    ) -> Calibration:
        if in_periods and len(labels):
            # The next period's level may as well be off in the other direction.
            drift = np.median(labels - outputs[:, self.head.median])
            labels = np.append(labels, labels - 2 * drift)
            outputs = np.tile(outputs, (2, 1))
            shares = np.tile(shares, 2)
        shifts = [
            0.0 if level == MEDIAN else best_shift(labels - outputs[:, at], level, shares)
            for at, level in enumerate(self.head.levels)
        ]
        return Calibration(quantile_shifts=tuple(shifts))


class Scorers(list[Scorer]):
    """A scorer for each head. The config's metric applies to the heads that it suits."""

    def __init__(
        self,
        problem: Problem,
        config: Config | None = None,
        calibrations: Sequence[Calibration] = (),
    ) -> None:
        """Make the scorers. Without a config they have no metric, costs or stated threshold."""
        self.metric = config.metric if config else None
        costs = config.costs if config else None
        for at, (head, span) in enumerate(zip(problem.heads, problem.spans, strict=True)):
            calibration = calibrations[at] if calibrations else Calibration()
            scorer = Scorer(head, at, span, None, calibration, costs)
            if self.metric in scorer.metrics:
                scorer = replace(scorer, metric=self.metric)
            self.append(scorer.at_threshold(config.threshold if config else None))
        if config:
            self._check_applies(config)

    def _check_applies(self, config: Config) -> None:
        if config.costs and "cost" not in self.metrics:
            raise SettingError(("costs",), "needs a target of two classes, or tags; remove it")
        if config.metric and config.metric not in self.metrics:
            needs = f"needs {METRICS[config.metric].needs}"
            raise SettingError(
                ("metric",), f"{config.metric} {needs}; this model has {', '.join(self.metrics)}"
            )
        if config.threshold is not None and not any(each.takes_threshold for each in self):
            raise SettingError(
                ("threshold",),
                "needs two classes or tags, and cross_entropy or a plug-in loss for classes; "
                "remove it",
            )

    @property
    def metrics(self) -> list[str]:
        """The names of the metrics that apply to any head."""
        applying = {name for scorer in self for name in scorer.metrics}
        return [name for name in METRICS if name in applying]

    def at_threshold(self, threshold: float | None) -> "Scorers":
        """Return scorers that predict the positive class from this probability up."""
        changed = copy(self)
        changed[:] = [scorer.at_threshold(threshold) for scorer in self]
        return changed

    def answers(self, samples: Samples, pieces: Iterable[Outputs]) -> Iterator[list[Predictions]]:
        """Yield each head's predictions a piece at a time, since all may not fit in memory."""
        shares = samples.shares()
        done = 0
        for piece in pieces:
            part = slice(done, done + len(piece.outputs))
            done = part.stop
            yield [each.answers(samples, samples.rows[part], shares[part], piece) for each in self]

    def unbiased(self, answers: Sequence[Predictions]) -> list[Predictions]:
        """Cross-validate each head's threshold, if these held-out samples are to choose it."""
        return [scorer.unbiased(head) for scorer, head in zip(self, answers, strict=False)]

    def line(self, answers: Sequence[Predictions]) -> dict[str, Any]:
        """Return the validation figures of a line of metrics.jsonl, as means over the heads."""
        shown = self[0].metrics[:1] if len(self) == 1 else []
        if not answers:
            return dict.fromkeys(f"val_{name}" for name in ("loss", *shown))
        labelled = [
            (scorer, head) for scorer, head in zip(self, answers, strict=True) if head.weights.any()
        ]
        line: dict[str, Any] = {
            "val_loss": fmean(mean(head.losses, head).value for _, head in labelled)
        }
        for name in shown:
            line[f"val_{name}"] = METRICS[name].value(labelled[0][1])
        if self.metric:
            judged = [head for scorer, head in labelled if scorer.metric]
            line |= score_json(f"val_{self.metric}", METRICS[self.metric].score(judged))
        return line

    def decide(self, samples: Samples, predictor: Predictor, in_periods: bool) -> list[Calibration]:
        """Fit each head's calibration to held-out samples."""
        if not any(scorer.head.levels or scorer.head.has_probabilities for scorer in self):
            return [Calibration() for _ in self]
        classes = self[0].head.classes or 0
        if len(self) == 1 and classes > 2:
            # A temperature needs only some samples, and all their outputs may not fit in memory.
            some = spread_rows(len(samples), _most_calibrated(classes))
            samples = replace(samples, rows=samples.rows[some])
        whole = Outputs.joined(predictor.pieces(samples))
        return [scorer.decide(samples, whole, in_periods) for scorer in self]


def _of_forecasts(answers: Predictions, facts: NDArray[np.void]) -> Predictions:
    """Add the facts of forecasts. Those of one series from one origin have related errors."""
    return replace(answers, true=facts["true"], forecasts=facts, groups=facts["origin"])


def joined(pieces: Iterable[Sequence[Predictions]]) -> list[Predictions]:
    """Join the pieces of each head's predictions."""
    return [Predictions.joined(head) for head in zip(*pieces, strict=True)]


def spread_rows(count: int, most: int) -> NDArray[np.int64]:
    """Return at most `most` row numbers, by a fixed draw: every nth row might be of one class."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.argpartition(Stream(0).child("rows").bits(count), most)[:most])


def _most_calibrated(classes: int) -> int:
    return max(MOST_CALIBRATED_VALUES // classes, ENOUGH_CALIBRATED_SAMPLES)
