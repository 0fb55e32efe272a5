"""The results of `sweep`."""

import sys
from pathlib import Path

from rich.text import Text

from nirtrain.display.figures import counted, duration, number
from nirtrain.display.score_text import metric_column
from nirtrain.display.streams import print_message, print_result, write
from nirtrain.display.terminal import fits, plain_table, render, show_result
from nirtrain.jobs.sweep.ranking import Ranking
from nirtrain.printable import printable
from nirtrain.shell import quoted


def show_ranking(ranking: Ranking, folder: Path) -> None:
    rows = ranking.rows
    first = rows[0]
    name = ranking.metric.removeprefix("val_")
    heading, text = ("val loss", number) if name == "loss" else metric_column(name)
    named = len({row.config for row in rows}) > 1 or not first.settings
    keys = ["config"] if named else []
    keys += map(printable, first.settings)
    has_test = any(row.test_mean is not None for row in rows)
    tested = [heading.replace("val", "test")] if has_test else []
    headings = heading, "+/-", *tested, "updates", "time", "run"
    table = plain_table(("", *keys), headings)
    narrow = plain_table([""], headings)
    marked = sum(row.tied for row in rows) > 1
    for row in rows:
        cells = [printable(row.config)] if named else []
        cells += map(printable, row.settings.values())
        if row.invalid:
            figures = {heading: "invalid"}
        elif failed := row.diverged:
            how_many = f"{len(failed)} of {len(row.runs)}" if len(row.runs) > 1 else ""
            figures = {heading: "diverged", "+/-": how_many, "run": failed[0].folder}
        else:
            figures = {
                heading: text(row.mean),
                "+/-": text(row.error),
                **dict.fromkeys(tested, text(row.test_mean)),
                "updates": f"{row.steps:,.0f}",
                "time": duration(row.seconds or 0),
                "run": row.runs[0].folder,
            }
        mark = "*" if marked and row.tied else ""
        numbers = [figures.get(key, "") for key in headings]
        table.add_row(mark, *cells, *numbers)
        narrow.add_row(mark, *numbers)
    if fits(table, sys.stdout):
        show_result(table)
    else:  # each row's settings go above its figures
        top, *lines = render(narrow, sys.stdout).splitlines(keepends=True)
        write(sys.stdout, top)
        for row, line in zip(rows, lines, strict=True):
            show_result(Text(printable(row.label)))
            write(sys.stdout, line)

    print_result("")
    if first.mean is None:
        show_result(Text(ranking.verdict))
        return
    basis = f"over {len(first.runs)} seeds"
    if len(first.runs) == 1:
        basis = f"for {counted(first.validation_samples, 'validation sample')}, with one seed"
    show_result(Text(f"+/- is one standard error {basis}. {ranking.verdict}"))
    if tested:
        show_result(Text("The test scores play no part in the ranking."))
    print_message(f"Next: nirtrain eval {quoted(folder / first.runs[0].folder)}")
    print_message(f"  or: nirtrain report {quoted(folder)}")
