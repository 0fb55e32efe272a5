"""The results of `eval` on several runs."""

from rich.table import Table
from rich.text import Text

from nirtrain.display.figures import counted
from nirtrain.display.score_text import (
    difference_cells,
    figure_text,
    remarks,
    target_prefix,
    threshold_rule,
    with_error,
)
from nirtrain.display.slices import show_slice_differences
from nirtrain.display.streams import print_result
from nirtrain.display.terminal import plain_table, show_result
from nirtrain.metrics.estimates import Score
from nirtrain.metrics.scores import Comparison, Scores, TargetScores
from nirtrain.metrics.table import METRICS
from nirtrain.printable import printable


def show_comparison(comparison: Comparison) -> None:
    heading = f"On {counted(comparison.samples, 'sample')}"
    if comparison.left_out:
        heading += f", leaving out {comparison.left_out:,} that a run trained on"
    print_result(f"{heading}\n")
    show_result(_table(comparison.runs))
    print_result("\n+/- is one standard error. Better or worse means by more than two.")
    _show_thresholds(comparison.runs)
    for run in comparison.runs:
        lines = (line for target in run.targets for line in remarks(run, target))
        for line in dict.fromkeys(lines):
            show_result(Text(f"{printable(run.run)}: {line}"))
    for run in comparison.runs[1:]:
        for target in run.targets:
            if target.by and target.difference:
                show_slice_differences(target_prefix(run, target) + printable(run.run), target)


def _table(runs: list[Scores]) -> Table:
    by_prefix: dict[str, list[tuple[str, TargetScores]]] = {}
    for run in runs:
        for target in run.targets:
            by_prefix.setdefault(target_prefix(run, target), []).append((run.run, target))
    table = plain_table(left=("metric", "run"), right=("score", "difference from first", ""))
    for prefix, targets in by_prefix.items():
        for name, metric in METRICS.items():
            heading = prefix + metric.label
            for folder, target in targets:
                if name in target.totals.metrics:
                    _add_rows(table, heading, folder, target, name)
                    heading = ""
    return table


def _add_rows(table: Table, heading: str, folder: str, target: TargetScores, name: str) -> None:
    score = with_error(target.totals.metrics[name], figure_text(name))
    difference = (target.difference or {}).get(name, Score())
    table.add_row(heading, printable(folder), score, *difference_cells(name, difference))
    aligned = target.difference_at_same_threshold or {}
    if name in aligned:
        table.add_row("", "", "at one threshold", *difference_cells(name, aligned[name]))


def _show_thresholds(runs: list[Scores]) -> None:
    """Say which threshold each run uses, if they differ: that alone changes some metrics."""
    rules: dict[str, dict[str, str]] = {}
    for run in runs:
        for target in run.targets:
            if target.details.thresholds:
                by_run = rules.setdefault(target_prefix(run, target), {})
                by_run[printable(run.run)] = threshold_rule(target.details)
    for prefix, by_run in rules.items():
        if len(set(by_run.values())) > 1:
            for folder, rule in by_run.items():
                print_result(f"{prefix}{folder} predicts {rule}.")
    if any(target.difference_at_same_threshold for run in runs for target in run.targets):
        print_result(
            'The thresholds differ. "At one threshold" is the difference that remains when the '
            "first run is given the later run's threshold."
        )
