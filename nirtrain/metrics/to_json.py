"""Scores as the JSON that `eval --json` prints, and that the Python API returns."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from nirtrain.metrics.estimates import Score, score_json
from nirtrain.metrics.scores import (
    Baseline,
    Comparison,
    Details,
    Scores,
    Slice,
    TargetScores,
    ThresholdScores,
    Totals,
)
from nirtrain.metrics.table import METRICS

Json = dict[str, Any]


def scores_json(scores: Scores) -> Json:
    """Return one target's keys at the top level, and several targets' under "targets"."""
    targets = {target.name: target_json(scores, target) for target in scores.targets}
    listed = {"targets": targets, "unlabelled": scores.unlabelled}
    if scores.has_several_targets:
        whole = {"samples": scores.samples, "overlap": scores.overlap}
        return _run_json(scores) | whole | score_json("loss", scores.loss) | listed
    [only] = targets.values()
    # A lone column of tags has both forms.
    return only | listed if only["task"] == "tags" else only


def comparison_json(comparison: Comparison) -> Json:
    return {
        "samples": comparison.samples,
        "left_out": comparison.left_out,
        "runs": [scores_json(scores) for scores in comparison.runs],
    }


def target_json(scores: Scores, target: TargetScores) -> Json:
    found = _run_json(scores) | {
        "task": target.task,
        "samples": target.samples,
        "weighted": target.weighted,
        "metric": target.metric,
        "tuned_on": target.tuned_on,
    }
    found |= _totals_json(target.totals)
    found |= _baselines_json(target.baselines)
    found |= _details_json(target.details)
    if target.details.confusion:
        found.setdefault("auc", None)
    found["overlap"] = target.overlap
    if target.overlap:
        rest = target.without_overlap
        found["without_overlap"] = _totals_json(rest) if rest else {}
    found["unfamiliar"] = target.unfamiliar
    if target.difference is not None:
        found["difference"] = _metrics_json(target.difference)
        found["no_worse"] = target.is_no_worse
    if target.difference_at_same_threshold is not None:
        found["difference_at_same_threshold"] = _metrics_json(target.difference_at_same_threshold)
    if target.by is not None:
        found["by"] = {each.value: _slice_json(each) for each in target.by.slices}
    return found


def _run_json(scores: Scores) -> Json:
    return {
        "run": scores.run,
        "finished": scores.finished,
        "epoch": scores.epoch,
        "split": scores.split,
        "before_refit": scores.before_refit,
        "epoch_cross_validated": scores.epoch_cross_validated,
    }


def _key(metric: str) -> str:
    return METRICS[metric].json_key or metric


def _metrics_json(metrics: Mapping[str, Score]) -> Json:
    found: Json = {}
    for name, score in metrics.items():
        found |= score_json(_key(name), score)
    return found


def _totals_json(totals: Totals) -> Json:
    return score_json("loss", totals.loss) | _metrics_json(totals.metrics)


def _baselines_json(baselines: Sequence[Baseline]) -> Json:
    found: Json = {}
    for baseline in baselines:
        found |= {f"{baseline.key}_{_key(name)}": value for name, value in baseline.values.items()}
        if baseline.label is not None:
            found.setdefault(f"{baseline.key}_class", baseline.label)
    return found


def _slice_json(each: Slice) -> Json:
    found = {"samples": each.samples} | _totals_json(each.totals) | _baselines_json(each.baselines)
    if each.difference is not None:
        found["difference"] = _metrics_json(each.difference)
    return found


def _threshold_json(row: ThresholdScores) -> Json:
    found = {"threshold": row.threshold} | asdict(row.rates)
    return found if row.cost is None else found | {"cost": row.cost}


def _details_json(details: Details) -> Json:
    found: Json = {}
    if details.classes:
        found["new_classes"] = details.new_classes
        found["classes"] = [each.name for each in details.classes]
        found["support"] = [each.support for each in details.classes]
        found["precision"] = [each.rates.precision for each in details.classes]
        found["recall"] = [each.rates.recall for each in details.classes]
        found["f1"] = [each.rates.f1 for each in details.classes]
        found["confusion"] = details.confusion.matrix if details.confusion else None
    if details.confusion:
        found["correct"] = details.confusion.correct
    if details.positive_class is not None:
        found["positive_class"] = details.positive_class
    if details.reliability:
        found["temperature"] = details.reliability.temperature
        found["calibration"] = [
            {"samples": each.samples, "predicted": each.predicted}
            | score_json("observed", each.observed)
            for each in details.reliability.bins
        ]
    if details.thresholds:
        found["threshold"] = details.threshold
        found["thresholds"] = [_threshold_json(row) for row in details.thresholds]
    if details.r2:
        found["r2"] = details.r2.value
    if details.intervals:
        found["quantiles"] = [
            {"level": level} | score_json("below", score)
            for level, score in details.intervals.below.items()
        ]
        found |= score_json("coverage", details.intervals.coverage)
        found["interval_width"] = details.intervals.width
    return found
