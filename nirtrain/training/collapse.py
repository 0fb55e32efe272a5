"""Detecting a run that has lost much of what it learnt, though every number in it is finite.

Errors are measured as shares of the error of the best constant guess, so 1 means that nothing was
learnt. A run's lead is how far below 1 it came at its best.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.loss import CrossEntropyConfig
from nirtrain.data.samples import Head, Problem, Samples
from nirtrain.nn.loss import class_weights
from nirtrain.schedules.steps import Line
from nirtrain.training.constant_loss import constant_losses

CLEARLY_BETTER = 0.8
"""A run whose error was never below this has no lead to lose."""

CLEAR_STANDARD_ERRORS = 3
SUSPECT_RISE = 1.2
"""A last loss of this many times the lowest is worth a closer look."""

SETBACK = 0.1
"""A run that ends without this share of its lead is told so."""

COLLAPSE = 1 / 3
"""A run that ends without this share of its lead has diverged."""


@dataclass(frozen=True)
class ConstantGuess:
    """How the best answer that ignores the inputs scores on some samples."""

    samples: int
    errors: dict[str, float]
    labelled: float = 1.0
    """The share of the loss that a training loss holds. There a missing label counts as 0."""

    @classmethod
    def on(cls, samples: Samples, problem: Problem) -> "ConstantGuess":
        by_head = [_errors(head, samples, at) for at, head in enumerate(problem.heads)]
        if len(by_head) == 1 and by_head[0]:
            return cls(len(samples), by_head[0])
        if all("loss" in errors for errors in by_head):
            losses = np.array([errors["loss"] for errors in by_head])
        else:
            losses = np.array(constant_losses(samples, problem))
        shares = samples.shares()
        labelled = [shares[samples.has_label(at)].sum() / len(shares) for at in range(len(losses))]
        is_known = ~np.isnan(losses)
        if not losses[is_known].sum() > 0:
            return cls(len(samples), {})
        loss = float(losses[is_known].mean())
        in_training = float(np.where(is_known, losses * labelled, 0).mean())
        return cls(len(samples), {"loss": loss}, in_training / loss)

    @property
    def noise(self) -> float:
        """A difference between two shares that chance alone would hardly make."""
        return CLEAR_STANDARD_ERRORS / math.sqrt(self.samples)

    def share(self, line: Line, split: str) -> float:
        """Return an epoch's error as a share of this guess's. The lowest of the measures counts."""
        shares = []
        for key, error in self.errors.items():
            value = line[f"{split}_{key}"]
            if split == "train":
                value /= self.labelled
            if error > 0:
                shares.append((1 - value if key == "accuracy" else value) / error)
        return float(min(shares, default=math.nan))

    def was_beaten(self, history: Sequence[Line]) -> bool:
        clear = min(CLEARLY_BETTER, 1 - self.noise)
        return any(self.share(line, "train") < clear for line in history)

    def lead_lost(self, share: float, history: Sequence[Line]) -> float:
        """Return how much of the best lead in `history` a share lacks, or 0 if that is unclear."""
        best = min(CLEARLY_BETTER, *(self.share(line, "train") for line in history))
        return (share - best) / (1 - best) if share - best > self.noise else 0.0


def _errors(head: Head, samples: Samples, at: int) -> dict[str, float]:
    """Return the best constant guess's errors for one head, named as in metrics.jsonl."""
    has_label = samples.has_label(at)
    labels = samples.labels(at, samples.rows[has_label])
    weights = samples.shares()[has_label]
    if not weights.any():
        return {}
    if not head.classes:
        return _regression_errors(head, labels, weights)
    shares = np.bincount(labels.astype(int), weights, head.outputs) / len(labels)
    # An epoch's training accuracy is a plain count, so it says nothing of weighted samples.
    errors = {"accuracy": 1 - float(shares.max())} if samples.weights is None else {}
    if isinstance(head.loss, CrossEntropyConfig):
        masses = (shares * class_weights(head))[shares > 0]
        errors["loss"] = float(-(masses * np.log(masses / masses.sum())).sum())
    return errors


def _regression_errors(head: Head, labels: NDArray[Any], weights: NDArray[Any]) -> dict[str, float]:
    if head.levels:
        losses = [_pinball_loss(labels, weights, level) for level in head.levels]
        return {"loss": fmean(losses)}
    mean = np.average(labels, weights=weights)
    variance = float(np.average((labels - mean) ** 2, weights=weights))
    errors = {"loss": variance} if head.loss and head.loss.type == "mse" else {}
    # A mean of logarithms does not aim at a low RMSE, and nor does a forecast's loss in spreads.
    if head.units.log_shift is None and not head.is_forecast:
        errors["rmse"] = head.units.std * math.sqrt(variance)
    return errors


def _pinball_loss(labels: NDArray[Any], weights: NDArray[Any], level: float) -> float:
    excess = labels - np.quantile(labels, level, weights=weights, method="inverted_cdf")
    return float(np.average(excess * np.where(excess > 0, level, level - 1), weights=weights))


def by_epoch(history: Sequence[Line]) -> list[Line]:
    """Return each epoch's last line, with the training scores of the whole epoch."""
    pooled = []
    for _, group in groupby(history, lambda line: line["epoch"]):
        lines = list(group)
        samples = [line["samples"] for line in lines]
        keys = {"train_loss", "train_accuracy", "train_rmse"} & lines[0].keys()
        pooled.append(lines[-1] | {k: fmean([line[k] for line in lines], samples) for k in keys})
    return pooled


def suspect_epoch(history: Sequence[Line], guess: ConstantGuess) -> int | None:
    """Return the epoch from which the loss went wrong, if it was good once and ended higher."""
    if not guess.was_beaten(history):
        return None
    losses = [line["train_loss"] for line in history]
    limit = SUSPECT_RISE * min(losses)
    if losses[-1] > limit:
        good = [epoch for epoch, loss in enumerate(losses, 1) if loss <= limit]
        return max(good, default=0) + 1
    # The last few steps hardly show in their epoch's training loss.
    losses = [line["val_loss"] for line in history if line["val_loss"] is not None]
    if losses and losses[-1] > SUSPECT_RISE * min(losses):
        return len(history)
    return None
