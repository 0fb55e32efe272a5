"""The results of `explain`."""

from dataclasses import dataclass
from itertools import islice

from nirtrain.display.figures import counted, number, short_name
from nirtrain.display.streams import print_result
from nirtrain.display.terminal import plain_table, show_result
from nirtrain.metrics.to_json import Json
from nirtrain.printable import printable

MOST_COLUMNS_SHOWN = 30
LONGEST_BAR = 20


@dataclass(frozen=True)
class Bar:
    column: str
    rise: float
    error: float | None
    length: float
    """The bar's length, as a share of the longest."""


def bars(explained: Json) -> list[Bar]:
    rises = explained["importance"]
    errors = explained["importance_se"]
    largest = max(0, *rises.values()) or 1
    shown = islice(rises.items(), MOST_COLUMNS_SHOWN)
    return [Bar(name, rise, errors[name], max(rise, 0) / largest) for name, rise in shown]


def show_importance(explained: Json, target: str = "") -> None:
    if targets := explained.get("targets"):
        for at, (name, of_target) in enumerate(targets.items()):
            if at:
                print_result("")
            show_importance(of_target, f'"{short_name(name)}" in ')
        return
    size = counted(explained["samples"], "sample")
    split = explained["split"].replace("_", "-")
    print_result(f"{target}{printable(explained['run'])}, on the {split} data ({size})")
    print_result(f"The loss is {number(explained['loss'])}. Shuffling a column adds this to it:\n")
    table = plain_table(left=("column",), right=("rise", "+/-"))
    table.add_column("")
    for bar in bars(explained):
        drawn = "#" * round(LONGEST_BAR * bar.length)
        table.add_row(short_name(bar.column, 32), number(bar.rise), number(bar.error), drawn)
    show_result(table)
    more = len(explained["importance"]) - MOST_COLUMNS_SHOWN
    if more > 0:
        print_result(f"\n--json has the other {counted(more, 'column')}.")
