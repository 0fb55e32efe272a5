"""The results of `eval` on several runs."""

from rich.table import Table
from rich.text import Text

from nirtrain.display.figures import counted
from nirtrain.display.score_text import figure_text, remarks, target_prefix, with_error
from nirtrain.display.streams import print_result
from nirtrain.display.terminal import plain_table, show_result
from nirtrain.metrics.differences import verdict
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
    for run in comparison.runs:
        lines = (line for target in run.targets for line in remarks(run, target))
        for line in dict.fromkeys(lines):
            show_result(Text(f"{printable(run.run)}: {line}"))


def _table(runs: list[Scores]) -> Table:
    by_prefix: dict[str, list[tuple[str, TargetScores]]] = {}
    for run in runs:
        for target in run.targets:
            by_prefix.setdefault(target_prefix(run, target), []).append((run.run, target))
    table = plain_table(left=("metric", "run"), right=("score", "difference from the first", ""))
    for prefix, targets in by_prefix.items():
        for name, metric in METRICS.items():
            heading = prefix + metric.label
            for folder, target in targets:
                if name in target.totals.metrics:
                    score = with_error(target.totals.metrics[name], figure_text(name))
                    table.add_row(heading, printable(folder), score, *_difference(target, name))
                    heading = ""
    return table


def _difference(target: TargetScores, name: str) -> list[str]:
    difference = (target.difference or {}).get(name)
    if difference is None or difference.value is None:
        return []
    if difference.value == 0 and not difference.error:
        return ["none"]
    sign = "+" if difference.value > 0 else ""
    return [sign + with_error(difference, figure_text(name)), verdict(name, difference) or ""]
