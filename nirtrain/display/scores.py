"""The results of `eval` on one run."""

import sys

from rich.table import Table
from rich.text import Text

from nirtrain.display.figures import counted, number, percent, short_name
from nirtrain.display.score_text import remarks, split_name, target_prefix, totals, with_error
from nirtrain.display.slices import show_slices
from nirtrain.display.streams import print_result
from nirtrain.display.terminal import fits, plain_table, show_result
from nirtrain.metrics.scores import Details, Intervals, Rates, Scores, TargetScores, ThresholdScores
from nirtrain.printable import printable

MOST_CLASSES_IN_MATRIX = 40
MISTAKES_SHOWN = 15


def show_scores(scores: Scores) -> None:
    for at, target in enumerate(scores.targets):
        if at:
            print_result("")
        _show_target(scores, target)


def _show_target(scores: Scores, target: TargetScores) -> None:
    run = target_prefix(scores, target) + printable(scores.run)
    epoch = "" if scores.epoch is None else f", epoch {scores.epoch}"
    size = counted(target.samples, "sample")
    print_result(f"{run}{epoch}, on the {split_name(scores.split)} data ({size})\n")
    show_result(_totals(target))
    for remark in remarks(scores, target):
        show_result(Text(remark))
    details = target.details
    if details.intervals:
        print_result("")
        show_result(_quantiles(details.intervals))
    if details.classes:
        print_result("")
        show_result(_by_class(details))
    if details.thresholds:
        positive = short_name(details.positive_class or "")
        print_result(f'\nPredicting "{positive}" when its probability is at least')
        show_result(_thresholds(details))
        if "threshold" in target.tuned_on:
            note = "This table is not cross-validated, so it can differ from the scores at the top."
            show_result(Text(note))
    _show_confusion(details)
    if target.by:
        show_slices(target)


def _show_confusion(details: Details) -> None:
    if not (details.confusion and details.confusion.matrix):
        return
    names = [each.name for each in details.classes]
    matrix = _matrix(names, details.confusion.matrix)
    if matrix:
        print_result("\nConfusion: a row for each true class, a column for each predicted one")
        show_result(matrix)
        return
    mistakes = commonest_mistakes(details)
    if mistakes:
        print_result("\nThe commonest mistakes (--json has the whole confusion matrix)")
        show_result(_mistakes(mistakes))


def _totals(target: TargetScores) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold")
    for row in totals(target).items():
        grid.add_row(*row)
    return grid


def _quantiles(intervals: Intervals) -> Table:
    table = plain_table(left=("quantile",), right=("true values at or below", "ideal"))
    for level, score in intervals.below.items():
        table.add_row(str(level), with_error(score, percent), percent(float(level)))
    return table


def _rates(rates: Rates) -> list[str]:
    return [percent(rates.precision), percent(rates.recall), percent(rates.f1)]


def _by_class(details: Details) -> Table:
    table = plain_table(left=("class",), right=("samples", "precision", "recall", "F1"))
    for each in details.classes:
        table.add_row(short_name(each.name, 36), f"{each.support:,}", *_rates(each.rates))
    return table


def _thresholds(details: Details) -> Table:
    in_use = 0.5 if details.threshold is None else details.threshold
    rows = details.thresholds
    headings = ["precision", "recall", "F1"]
    if rows[0].cost is not None:
        headings.append("cost")
    table = plain_table(left=("threshold",), right=(*headings, ""))
    for row, following in zip(rows, [*rows[1:], None], strict=True):
        if row.threshold == in_use or _says_more(row, following):
            mark = "in use" if row.threshold == in_use else ""
            costs = [] if row.cost is None else [number(row.cost)]
            table.add_row(f"{row.threshold:.4g}", *_rates(row.rates), *costs, mark)
    return table


def _says_more(row: ThresholdScores, following: ThresholdScores | None) -> bool:
    """Return whether a threshold predicts some positives, and other ones than the next does."""
    return row.rates.precision is not None and (following is None or row.rates != following.rates)


def _matrix(classes: list[str], counts: list[list[int]]) -> Table | None:
    """Return the confusion matrix if it fits. Its columns are numbered if names are too wide."""
    if len(classes) > MOST_CLASSES_IN_MATRIX:
        return None
    names = [short_name(name, 16) for name in classes]
    numbers = [f"#{at + 1}" for at in range(len(names))]
    numbered = [f"{mark} {name}" for mark, name in zip(numbers, names, strict=True)]
    for headings, labels in (names, names), (numbers, numbered):
        table = plain_table(left=("",), right=headings)
        for label, row in zip(labels, counts, strict=True):
            table.add_row(label, *(str(count or ".") for count in row))
        if fits(table, sys.stdout):
            return table
    return None


def commonest_mistakes(details: Details) -> list[tuple[str, str, int]]:
    """Return the true class, the predicted one and the number of samples, commonest first."""
    assert details.confusion and details.confusion.matrix
    names = [each.name for each in details.classes]
    cells = [
        (names[true], names[predicted], count)
        for true, row in enumerate(details.confusion.matrix)
        for predicted, count in enumerate(row)
        if count and true != predicted
    ]
    return sorted(cells, key=lambda cell: -cell[2])[:MISTAKES_SHOWN]


def _mistakes(mistakes: list[tuple[str, str, int]]) -> Table:
    table = plain_table(left=("true", "predicted"), right=("samples",))
    for true, predicted, count in mistakes:
        table.add_row(short_name(true), short_name(predicted), f"{count:,}")
    return table
