"""Quality gates: limits on the scores of a finished run on held-out data."""

import math
from collections.abc import Iterator, Mapping

from nirtrain.errors import InputError, RunError
from nirtrain.metrics.scores import Comparison, Scores, TargetScores
from nirtrain.metrics.table import METRICS
from nirtrain.runs.trained import TrainedModel

MOST_OVERLAP = 0.01
"""The share of copies that a gate allows. Even published test sets repeat a few samples."""


def parameter(name: str) -> str:
    """Return the name of the parameter of `eval` that gates a metric, such as `min_auc`."""
    return f"{'min' if METRICS[name].rises else 'max'}_{name}"


def option(name: str) -> str:
    return "--" + parameter(name).replace("_", "-")


class Gate:
    def __init__(self, limits: Mapping[str, float | None]) -> None:
        """Take the worst value that passes, by the metric's name."""
        self._limits = {name: limit for name, limit in limits.items() if limit is not None}
        for name, limit in self._limits.items():
            if METRICS[name].is_share and not 0 <= limit <= 1:
                raise InputError(f"{option(name)} is from 0 to 1, as in 0.95, not {limit:g}")
            if not 0 <= limit < math.inf:
                raise InputError(f"{option(name)} is a number from 0 up, not {limit:g}")

    def __bool__(self) -> bool:
        return bool(self._limits)

    def check_applies(self, model: TrainedModel, split: str) -> None:
        """Refuse, before any scoring, a gate that cannot judge this run on this split."""
        if not self._limits:
            return
        usable = model.scorers.metrics
        for name in self._limits:
            if name not in usable:
                raise InputError(
                    f"{model.folder.path}: {option(name)} needs {METRICS[name].needs}; "
                    f"use one of {', '.join(map(option, usable))}"
                )
        require_finished(model)
        if split == "training":
            raise InputError(
                f"{model.folder.path}: a gate needs held-out data, and the run has none; "
                "name some with --data"
            )

    def check(self, scores: Scores) -> None:
        """Raise an error unless each limit is met by every target that has its metric."""
        if not self._limits:
            return
        require_labels(scores)
        for name in self._limits:
            if not any(name in target.totals.metrics for target in scores.targets):
                raise InputError(f"{option(name)} needs {METRICS[name].needs}; name another target")
        misses = [
            f'"{target.name}": {miss}' if scores.has_several_targets else miss
            for target in scores.targets
            for miss in self._misses(scores.run, target)
        ]
        if misses:
            raise RunError("; ".join(misses))

    def _misses(self, run: str, target: TargetScores) -> Iterator[str]:
        """Yield each limit that a target misses, leaving out any copies of training samples."""
        copies = target.overlap
        totals = target.without_overlap if copies else target.totals
        if totals is None or copies > MOST_OVERLAP * target.samples:
            such_as = f", such as {', '.join(target.first_copies)}" if target.first_copies else ""
            raise InputError(
                f"{run}: a gate needs held-out data, and {copies:,} of these {target.samples:,} "
                f"samples are copies of training samples{such_as}; remove the overlap"
            )
        without = f", without {copies:,} copies of training samples," if copies else ""
        for name, limit in self._limits.items():
            if name not in totals.metrics:
                continue
            metric = METRICS[name]
            value = totals.metrics[name].value
            if value is None:
                raise InputError(
                    f"{run}: these samples{without} have no {metric.label}, because a class "
                    "is absent; name other data with --data"
                )
            if metric.gain(value - limit) < 0:
                side = "below" if metric.rises else "above"
                yield f"{metric.label} {value:.6g}{without} is {side} {option(name)} {limit:g}"


def check_no_worse(comparison: Comparison) -> None:
    """Raise an error if the second run is clearly worse than the first, for any of its targets."""
    old, new = comparison.runs
    require_labels(new)
    failures = []
    for target in new.targets:
        if target.difference is None:
            continue
        metric = METRICS[target.main_metric]
        subject = f'{metric.label} of "{target.name}"' if new.has_several_targets else metric.label
        if target.is_no_worse is None:
            raise InputError(
                f"--no-worse cannot compare the {subject} of {old.run} and {new.run}: "
                + _why_incomparable(old, target)
            )
        if not target.is_no_worse:
            difference = target.difference[target.main_metric]
            failures.append(
                f"its {subject} differs by {difference.value:+.4g} +/- {difference.error:.2g}"
            )
    if all(target.difference is None for target in new.targets):
        raise InputError(f"--no-worse: {old.run} does not have this target; name another")
    if failures:
        raise RunError(f"{new.run} is worse than {old.run}: {'; '.join(failures)}")


def _why_incomparable(old: Scores, target: TargetScores) -> str:
    if target.main_metric not in (target.difference or {}):
        return f"it needs {METRICS[target.main_metric].needs} in both runs"
    positive = target.details.positive_class
    if positive not in (each.details.positive_class for each in old.targets):
        return "they have different positive classes; train both with the same data.positive"
    return "the data lacks a class, or has too few samples or groups; name other data"


def require_finished(model: TrainedModel) -> None:
    if not model.is_finished:
        advice = model.record.failure or f"finish it with: {model.folder.command('resume')}"
        raise InputError(f"{model.folder.path}: a gate needs a finished run; {advice}")


def require_labels(scores: Scores) -> None:
    if scores.unlabelled:
        raise InputError(
            f'{scores.run}: no sample has a label for "{scores.unlabelled[0]}", so a gate cannot '
            "pass it; name other data, or gate one target with --target"
        )
