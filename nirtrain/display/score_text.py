"""Scores as text, for the terminal and for the report."""

from collections.abc import Callable
from math import isclose

from nirtrain.display.figures import counted, number, percent, short_name
from nirtrain.metrics.differences import verdict
from nirtrain.metrics.estimates import Score
from nirtrain.metrics.predictions import has_rare_class
from nirtrain.metrics.scores import Baseline, Details, Scores, TargetScores
from nirtrain.metrics.table import METRICS

Writer = Callable[[float | None], str]

RARE_CLASS_METRICS = ("auc", "f1")
"""The metrics that show, as accuracy does not, whether a model ignores a rare class."""

MOST_NEW_CLASSES_SHOWN = 5
ALWAYS_CROSS_VALIDATED = ("threshold", "quantiles")
LEAST_PERCENT = 0.0001
"""A smaller error is rounded up to this, so that no score reads as certain."""


def figure_text(metric: str) -> Writer:
    """Return the function that writes a metric's figures."""
    return percent if METRICS[metric].as_percent else number


def metric_column(metric: str) -> tuple[str, Writer]:
    """Return a short heading for a metric on the validation data, and how to write its figures."""
    return f"val {METRICS[metric].short_label or metric}", figure_text(metric)


def with_error(score: Score, write: Writer) -> str:
    if score.error is None:
        return write(score.value)
    error = max(score.error, LEAST_PERCENT) if write is percent else score.error
    return f"{write(score.value)} +/- {write(error)}"


def difference_cells(metric: str, difference: Score) -> list[str]:
    """Return a difference between two runs, and the word "better" or "worse" if it is clear."""
    if difference.value is None:
        return []
    if difference.value == 0 and not difference.error:
        return ["none"]
    sign = "+" if difference.value > 0 else ""
    return [sign + with_error(difference, figure_text(metric)), verdict(metric, difference) or ""]


def threshold_rule(details: Details) -> str:
    """Return when the positive one of two classes is predicted, in words."""
    threshold = 0.5 if details.threshold is None else details.threshold
    positive = short_name(details.positive_class or "")
    return f'"{positive}" when its probability is at least {threshold:.4g}'


def split_name(split: str) -> str:
    return split.replace("_", "-")


def target_prefix(scores: Scores, target: TargetScores) -> str:
    return f"{short_name(target.name)}: " if scores.has_several_targets else ""


def headline(scores: Scores) -> str:
    """Return a line for each target, with its main metric beside the baseline."""
    return "\n".join(_headline(scores, target) for target in scores.targets)


def _headline(scores: Scores, target: TargetScores) -> str:
    main = target.main_metric
    text = f"{target_prefix(scores, target)}{split_name(scores.split).capitalize()} "
    text += f"{_figure(target, main)} on {counted(target.samples, 'sample')}"
    if target.overlap:
        text += f", {target.overlap:,} of them in the training data too"
    text += f"; {_against_baseline(target)}"
    if "wape" in target.totals.metrics:
        text += f"\n{_beside_repeats(target)}"
    if target.details.confusion and has_rare_class([c.support for c in target.details.classes]):
        for name in RARE_CLASS_METRICS:
            if name != main and target.totals.metrics.get(name, Score()).value is not None:
                text += f"; {_figure(target, name)}"
    return text


def _beside_repeats(target: TargetScores) -> str:
    """Return a forecast's MASE and WAPE, beside those of repeating earlier values."""
    rows = {"the model": {name: score.value for name, score in target.totals.metrics.items()}}
    rows |= {baseline.rule: dict(baseline.values) for baseline in target.baselines}
    width = max(map(len, rows))
    lines = []
    for rule, found in rows.items():
        mase = number(found.get("mase"))
        lines.append(f"  {rule:<{width}}  MASE {mase:<8}  WAPE {percent(found.get('wape'))}")
    return "\n".join(lines)


def _against_baseline(target: TargetScores) -> str:
    """Compare with a baseline: on the main metric if one has that, and otherwise on another."""
    main = target.main_metric
    baseline = next((x for x in target.baselines if main in x.values), target.baselines[0])
    name = main if main in baseline.values else next(iter(baseline.values))
    value = target.totals.metrics[name].value
    is_better = value is not None and METRICS[name].gain(value - baseline.values[name]) > 0
    figure = "" if name == main else f"{_figure(target, name)}, "
    verdict = "against" if is_better else "no better than"
    of_baseline = figure_text(name)(baseline.values[name])
    return f"{figure}{verdict} the baseline's {of_baseline} ({_rule(baseline)})"


def _figure(target: TargetScores, name: str) -> str:
    return f"{METRICS[name].label} {with_error(target.totals.metrics[name], figure_text(name))}"


def _rule(baseline: Baseline) -> str:
    if baseline.label is None:
        return baseline.rule
    return f'{baseline.rule} "{short_name(baseline.label)}"'


def totals(target: TargetScores) -> dict[str, str]:
    """Return the headings and texts of a target's main figures. A baseline follows its metric."""
    rows = {}
    for name, score in target.totals.metrics.items():
        label = METRICS[name].label
        text = with_error(score, figure_text(name)) + _metric_note(target, name)
        rows[label[0].upper() + label[1:]] = text
        baselines = [
            f"{figure_text(name)(baseline.values[name])} ({_rule(baseline)})"
            for baseline in target.baselines
            if name in baseline.values
        ]
        if baselines:
            rows[f"Baseline {label}" if "Baseline" in rows else "Baseline"] = ", ".join(baselines)
    details = target.details
    if details.r2:
        rows["R2"] = number(details.r2.value)
    if details.threshold is not None:
        rows["Threshold"] = f"{details.threshold:.4g}"
    if details.intervals:
        aim = 100 * (max(details.intervals.below) - min(details.intervals.below))
        rows["Coverage"] = (
            f"{with_error(details.intervals.coverage, percent)} (aiming at {aim:.6g}%; "
            f"{number(details.intervals.width)} wide on average)"
        )
    if not _loss_is_log_loss(target):
        rows["Loss"] = with_error(target.totals.loss, number)
    if target.overlap:
        rows["Overlap"] = f"{counted(target.overlap, 'sample')} copied from the training data"
    return rows


def _metric_note(target: TargetScores, name: str) -> str:
    details = target.details
    if name == "accuracy" and details.confusion:
        return f" ({details.confusion.correct:,} correct)"
    if name == "cost":
        return " (per sample)"
    if name != "f1":
        return ""
    if details.positive_class is None:
        return " (mean of the classes)"
    return f' (of "{short_name(details.positive_class)}")'


def _loss_is_log_loss(target: TargetScores) -> bool:
    loss = target.totals.loss.value
    log_loss = target.totals.metrics.get("log_loss", Score()).value
    if loss is None or log_loss is None:
        return False
    return isclose(loss, log_loss, rel_tol=1e-4, abs_tol=1e-6)


def remarks(scores: Scores, target: TargetScores) -> list[str]:
    """Return what a reader should know about how a target's figures were made."""
    lines = []
    if target.weighted:
        lines.append("Scores are weighted by data.weight. Counts of samples are not.")
    if target.details.new_classes:
        lines.append(_new_classes(target))
    elif target.out_of_reach:
        lines.append(
            f"The loss leaves out {counted(target.out_of_reach, 'sample')} whose label has no "
            "logarithm. The other scores count every sample."
        )
    cross_validated = [name for name in target.tuned_on if name in ALWAYS_CROSS_VALIDATED]
    if scores.epoch_cross_validated:
        cross_validated = list(dict.fromkeys(["epoch", *cross_validated]))
    if cross_validated:
        lines.append(
            f"{_chosen_here(cross_validated)}. "
            "The scores above are corrected for that, by cross-validation."
        )
    if "temperature" in target.tuned_on:
        lines.append(
            "The probabilities were calibrated on these samples, so the log loss may be a little "
            "worse on new data."
        )
    explained = [*cross_validated, "temperature"]
    flattering = [name for name in target.tuned_on if name not in explained]
    if flattering:
        lines.append(f"{_chosen_here(flattering)}, so new data may score a little worse.")
    if scores.before_refit:
        lines.append(
            "The saved model was trained on all rows. These scores are from a copy that was "
            "trained without the validation rows."
        )
    return lines


def _chosen_here(choices: list[str]) -> str:
    names = ["interval's width" if name == "quantiles" else name for name in choices]
    verb = "was" if len(names) == 1 else "were"
    return f"The {' and the '.join(names)} {verb} chosen on these samples"


def _new_classes(target: TargetScores) -> str:
    new = target.details.new_classes
    names = [short_name(name) for name in new[:MOST_NEW_CLASSES_SHOWN]]
    if len(new) > len(names):
        names.append("...")
    if target.details.confusion:
        fate = "such samples count as errors. Scores of probabilities leave them out"
    else:
        fate = "such tags are not scored"
    return f"The training data had no {', '.join(names)}, so {fate}."
