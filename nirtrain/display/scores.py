"""The results of `eval`."""

import sys

from rich.table import Table

from nirtrain.display.figures import counted, number, percent, short_name
from nirtrain.display.streams import print_result
from nirtrain.display.terminal import fits, plain_table, show_result
from nirtrain.printable import printable
from nirtrain.training.metrics import Scores

MOST_CLASSES_IN_MATRIX = 40
MISTAKES_SHOWN = 15


def headline(scores: Scores) -> str:
    """The one figure that matters, with its standard error."""
    if scores["task"] == "regression":
        figure = f"RMSE {_with_error(scores, 'rmse')}"
    else:
        figure = f"accuracy {_with_error(scores, 'accuracy')}"
    copies = f", {scores['overlap']:,} of them in the training data too" * bool(scores["overlap"])
    size = counted(scores["samples"], "sample")
    return f"{scores['split'].capitalize()} {figure} on {size}{copies}"


def show_scores(scores: Scores) -> None:
    epoch = f", epoch {scores['epoch']}" if scores["epoch"] is not None else ""
    size = counted(scores["samples"], "sample")
    print_result(f"{printable(scores['run'])}{epoch}, on the {scores['split']} data ({size})\n")
    show_result(_totals(scores))
    if scores["task"] == "regression":
        return
    print_result("")
    show_result(_by_class(scores))
    if scores["confusion"] is None:
        return
    if len(scores["classes"]) <= MOST_CLASSES_IN_MATRIX and (matrix := _matrix(scores)):
        print_result("\nConfusion: a row for each true class, a column for each predicted one")
        show_result(matrix)
    elif scores["correct"] < scores["samples"]:
        print_result("\nThe commonest mistakes (--json has the whole confusion matrix)")
        show_result(_mistakes(scores))


def _with_error(scores: Scores, key: str) -> str:
    text, error = percent if key == "accuracy" else number, scores[f"{key}_se"]
    return text(scores[key]) + ("" if error is None else f" +/- {text(error)}")


def totals(scores: Scores) -> dict[str, str]:
    if scores["task"] == "regression":
        rows = {
            "RMSE": _with_error(scores, "rmse"),
            "Baseline": f"{number(scores['baseline_rmse'])} (always the mean)",
            "MAE": number(scores["mae"]),
            "R2": number(scores["r2"]),
        }
    else:
        commonest = short_name(scores["baseline_class"])
        rows = {
            "Accuracy": f"{_with_error(scores, 'accuracy')} ({scores['correct']:,} correct)",
            "Baseline": f'{percent(scores["baseline_accuracy"])} (always "{commonest}")',
        }
        if scores["auc"] is not None:
            rows["AUC"] = number(scores["auc"])
    rows["Loss"] = _with_error(scores, "loss")
    if copies := scores["overlap"]:
        rows["Overlap"] = f"{counted(copies, 'sample')} identical to training samples"
    return rows


def _totals(scores: Scores) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold")
    for row in totals(scores).items():
        grid.add_row(*row)
    return grid


def _by_class(scores: Scores) -> Table:
    table = plain_table(left=("class",), right=("samples", "precision", "recall", "F1"))
    for at, name in enumerate(scores["classes"]):
        shares = (percent(scores[key][at]) for key in ("precision", "recall", "f1"))
        table.add_row(short_name(name, 36), f"{scores['support'][at]:,}", *shares)
    return table


def _matrix(scores: Scores) -> Table | None:
    """Columns are headed by name or, where that is too wide, by the number of the class's row."""
    names = [short_name(name, 16) for name in scores["classes"]]
    numbers = [f"#{at + 1}" for at in range(len(names))]
    numbered = [f"{mark} {name}" for mark, name in zip(numbers, names, strict=True)]
    for headings, labels in (names, names), (numbers, numbered):
        table = plain_table(left=("",), right=headings)
        for label, row in zip(labels, scores["confusion"], strict=True):
            table.add_row(label, *(str(count or ".") for count in row))
        if fits(table, sys.stdout):
            return table
    return None


def commonest_mistakes(scores: Scores) -> list[tuple[str, str, int]]:
    """The true class, the predicted one, and how many samples."""
    cells = [
        (-count, true, predicted)
        for true, row in enumerate(scores["confusion"])
        for predicted, count in enumerate(row)
        if count and true != predicted
    ]
    names, shown = scores["classes"], sorted(cells)[:MISTAKES_SHOWN]
    return [(names[true], names[predicted], -negated) for negated, true, predicted in shown]


def _mistakes(scores: Scores) -> Table:
    table = plain_table(left=("true", "predicted"), right=("samples",))
    for true, predicted, count in commonest_mistakes(scores):
        table.add_row(short_name(true), short_name(predicted), f"{count:,}")
    return table
