"""The results of `export`."""

from rich.table import Table

from nirtrain.display.figures import counted, short_name
from nirtrain.display.streams import print_message, print_result
from nirtrain.display.terminal import plain_table, show_result
from nirtrain.graph.onnx_builder import Port
from nirtrain.jobs.export.model import Exported
from nirtrain.printable import printable

INPUTS_SHOWN = 40


def show_export(exported: Exported) -> None:
    table = plain_table(left=("", "name", "type", "holds"), right=())
    table.columns[-1].no_wrap = False
    for port in exported.inputs[:INPUTS_SHOWN]:
        _add_row(table, "in", port)
    for port in exported.outputs:
        _add_row(table, "out", port)
    show_result(table)
    hidden = len(exported.inputs) - INPUTS_SHOWN
    if hidden > 0:
        print_result(f"and {counted(hidden, 'more input')}")
    print_message(f"Wrote {exported.path}")


def _add_row(table: Table, side: str, port: Port) -> None:
    dtype = "string" if port.dtype.kind == "O" else port.dtype.name
    shape = ", ".join(["batch", *map(str, port.shape)])
    table.add_row(side, short_name(port.name), f"{dtype}[{shape}]", printable(port.description))
