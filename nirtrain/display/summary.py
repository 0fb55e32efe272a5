"""The summary of the data and the model that is shown before training."""

from typing import TYPE_CHECKING

from rich.table import Table

from nirtrain.data.dataset import Dataset
from nirtrain.data.kinds.base import LEFT_OUT
from nirtrain.data.split import EVERY_MEMBER
from nirtrain.data.tasks.base import Target
from nirtrain.display.figures import counted, dimensions, short_name
from nirtrain.display.terminal import plain_table
from nirtrain.printable import printable

if TYPE_CHECKING:
    from nirtrain.nn.network import Network

MOST_CLASSES_SHOWN = 12
MOST_COLUMNS_SHOWN = 40


def summary(dataset: Dataset, *more: tuple[str, str], every_column: bool = True) -> Table:
    """Return rows of a label and a text: those that describe the data, and then `more`.

    Without `every_column`, only the columns that the model leaves out are listed.
    """
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    grid.add_row("Data", _sizes(dataset))
    grid.add_row("Task", _task(dataset))
    if backbone := dataset.schema.backbone:
        revision = f" at {backbone.revision[:7]}" if backbone.revision else ""
        grid.add_row("Backbone", printable(backbone.name + revision))
    left_out = [(name, text) for name, text in dataset.columns if text.startswith(LEFT_OUT)]
    if every_column and dataset.columns:
        grid.add_row("Columns", _columns(dataset.columns))
    elif dataset.columns:
        used = len(dataset.schema.inputs)
        grid.add_row("Columns", f"{used:,} used as inputs; `nirtrain plan` lists them")
        if left_out:
            grid.add_row("", _columns(left_out))
    for label, text in (*(("Note", note) for note in dataset.notes), *more):
        grid.add_row(label, printable(text))
    return grid


def model_size(network: "Network", members: int | None = None) -> str:
    layers = counted(len(network.layers), "layer")
    size = f"{layers}, {counted(network.parameter_count, 'parameter')}"
    return f"{members} networks, each with {size}" if members else size


def layer_table(network: "Network") -> Table:
    table = plain_table(left=("layer", "kind"), right=("output", "parameters"))
    for layer in network.layers:
        parameters = f"{layer.parameter_count:,}" if layer.parameter_count else ""
        table.add_row(layer.name, layer.description, dimensions(layer.output), parameters)
    table.add_row("total", "", "", f"{network.parameter_count:,}")
    return table


def _sizes(dataset: Dataset) -> str:
    splits = {"training": dataset.train, "validation": dataset.validation, "test": dataset.test}
    fold = dataset.train.fold
    if fold is not None:
        folds = fold[fold != EVERY_MEMBER].max(initial=0) + 1
        in_folds = {f"training in {counted(folds, 'fold')}": splits.pop("training")}
        splits = in_folds | {name: s for name, s in splits.items() if s and s.fold is None}
    sizes = ", ".join(f"{len(samples):,} {name}" for name, samples in splits.items() if samples)
    shape = dataset.schema.shape
    if dataset.schema.history:
        return f"{sizes} forecasts, made from the table's rows; a row can be in many"
    if dataset.schema.is_image:
        return f"{sizes}; images of {dimensions(shape)}"
    return f"{sizes}; {counted(shape[-1], 'feature')}"


def _task(dataset: Dataset) -> str:
    schema = dataset.schema
    is_named = bool(schema.columns) or len(schema.targets) > 1
    lines = [_target(target, is_named) for target in schema.targets[:MOST_COLUMNS_SHOWN]]
    if len(schema.targets) > len(lines):
        lines.append(f"and {len(schema.targets) - len(lines):,} more")
    return "\n".join(lines)


def _target(target: Target, is_named: bool) -> str:
    task = f'{target.task} of "{short_name(target.name)}"' if is_named else target.task
    classes = target.classes
    if classes is None:
        return task
    names = [short_name(name) for name in classes[:MOST_CLASSES_SHOWN]]
    if len(classes) > MOST_CLASSES_SHOWN:
        names.append("...")
    return f"{task}, {len(classes):,} classes: {', '.join(names)}"


def _columns(columns: list[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    # In a wide table, the columns that were left out are the ones to know about.
    ranked = sorted(range(len(columns)), key=lambda at: "left out" not in columns[at][1])
    for at in sorted(ranked[:MOST_COLUMNS_SHOWN]):
        grid.add_row(short_name(columns[at][0]), printable(columns[at][1]))
    rest = len(columns) - MOST_COLUMNS_SHOWN
    if rest > 0:
        grid.add_row("...", f"and {rest:,} more")
    return grid
