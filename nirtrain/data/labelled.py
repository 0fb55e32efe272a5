"""Parsing a labelled table into examples."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig
from nirtrain.data.cells import Column, Frame, TensorColumn, value_name
from nirtrain.data.examples import Examples, Input
from nirtrain.data.groups import group_keys
from nirtrain.data.inputs import parse_inputs, rows_left_out
from nirtrain.data.kinds.base import Parsed
from nirtrain.data.kinds.category import Category
from nirtrain.data.kinds.history import History
from nirtrain.data.kinds.infer import infer
from nirtrain.data.kinds.tensor import Tensor
from nirtrain.data.parser import Notation, Parser
from nirtrain.data.read.table import Table
from nirtrain.data.roles import Roles, groups_in, local_dates, times_in, weights_in
from nirtrain.data.schema import Schema
from nirtrain.data.tasks.base import Labels, ParsedLabels, Target, no_labels
from nirtrain.data.tasks.choice import infer_target
from nirtrain.data.threads import each
from nirtrain.errors import DoubtError, InputError
from nirtrain.progress import Progress

MOST_RESPELLINGS_SHOWN = 4


def parse_examples(
    table: Table,
    roles: Roles,
    config: DataConfig,
    progress: Progress,
    schema: Schema | None = None,
    new_targets: bool = False,
    takes_new_classes: bool = False,
) -> Examples:
    """Parse a labelled table, and leave out the rows that cannot be used.

    A `schema` gives the kinds of the columns; without one they are inferred. With `new_targets`,
    only the inputs follow the schema.
    """
    positions = [*roles.inputs, *roles.targets, *roles.others.values()]
    frame = table.frame(positions)
    notes = table.said()
    # The schema's notation applies to the run's training source, and to rows in memory.
    is_settled = schema and not new_targets and (table.binds or not table.is_file)
    parser = Parser(table, frame, config, None if is_settled else Notation(frame))
    input_count = len(roles.inputs)
    target_count = len(roles.targets)
    table_rows = np.arange(len(frame))

    def column(role: str) -> Column:
        return parser.frame.columns[input_count + target_count + list(roles.others).index(role)]

    def keeping(is_kept: NDArray[np.bool_]) -> Parser:
        kept = parser.frame if is_kept.all() else parser.frame.take(np.flatnonzero(is_kept))
        return replace(parser, frame=kept)

    if "weight" in roles.others:
        is_weighed = weights_in(column("weight"), parser) != 0
        parser = keeping(is_weighed)
        table_rows = table_rows[is_weighed]
        notes += rows_left_out(frame, is_weighed, "of weight 0")
    cells = parser.frame.columns[input_count : input_count + target_count]
    if schema and not new_targets:
        targets = schema.targets
    else:
        listed = (roles.listed.get(at) for at in roles.targets)
        targets = _inferred(partial(infer_target, parser=parser), cells, listed)
    parsed = [
        target.parse(each, parser, takes_new_classes=takes_new_classes)
        for target, each in zip(targets, cells, strict=True)
    ]
    labels = [head for each in parsed for head in each.labels]
    new_classes = {t.name: each.new_classes for t, each in zip(targets, parsed, strict=True)}
    notes += _respelling_notes(frame, parsed)
    is_labelled = _labelled(labels, cells[0], parser)
    notes += rows_left_out(frame, is_labelled, _lacking(targets))
    if not is_labelled.all():
        parser = keeping(is_labelled)
        labels = [each[is_labelled] for each in labels]
        table_rows = table_rows[is_labelled]

    if parser.frame.columns[0].holds == "pictures":
        from nirtrain.data.kinds.picture import decoded

        with progress.task("reading", len(parser.frame), "pictures") as advance:
            tensor = schema.tensor if schema else None
            pixels, is_readable = decoded(parser.frame, config, tensor, advance, cached=True)
        notes += rows_left_out(frame, is_readable, "with an unreadable picture")
        parser = replace(parser, frame=pixels)
        labels = [each[is_readable] for each in labels]
        table_rows = table_rows[is_readable]
    cells = parser.frame.columns[:input_count]
    inputs: list[Input]
    if schema:
        values = parse_inputs(schema, parser, with_history=False)
        inputs = list(map(Parsed, schema.inputs, values))
    else:
        of_series = {roles.others.get("time"): "horizon"} if config.horizon else {}
        of_series |= dict.fromkeys(roles.series, Category.config_key)
        listed = (of_series.get(at) or roles.listed.get(at) for at in roles.inputs)
        inputs = _inferred(partial(_infer_input, parser=parser), cells, listed)

    found: dict[str, Any] = {}
    if len(table_rows) < len(frame):
        found["table_rows"] = table_rows
    if "weight" in roles.others:
        found["weights"] = weights = weights_in(column("weight"), parser)
        problem = "is not a number from 0 up, as data.weight needs; fill it in, or remove the row"
        parser.refuse(column("weight"), ~(weights >= 0), problem)
    if "group" in roles.others:
        found["groups"] = groups_in(column("group"))
        found["group_keys"] = group_keys(column("group"))
    if "time" in roles.others and not config.horizon:
        found["times"] = times_in(column("time"), replace(parser, notation=Notation(frame)))
    del table_rows  # a table of series may be long, and drawing its forecasts takes memory
    frame = replace(parser.frame, columns=cells)
    examples = Examples(
        table, roles, frame, inputs, targets, labels, notes, **found, new_classes=new_classes
    )
    if not config.horizon:
        return examples

    from nirtrain.data.series.examples import as_forecasts, as_new_forecasts

    return as_forecasts(examples, parser, schema) if schema else as_new_forecasts(examples, parser)


def _infer_input(column: Column, listed: str | None, parser: Parser) -> Input:
    if isinstance(column, TensorColumn):
        return Tensor.infer(column, parser)
    if listed == History.config_key:
        dates = local_dates(column, parser)
        if dates is None:
            problem = "is not a date or a year, as data.horizon needs; write it like 2023-01-31"
            raise parser.error(column, 0, problem)
        return dates
    return infer(column, parser, listed)


def _inferred(work: Callable[..., Any], columns: Sequence[Column], listed: Any) -> list[Any]:
    """Call `work` on each column, and return the results.

    The doubts about all the columns are raised as one error, so that `init` can answer them
    together.
    """

    def attempt(pair: tuple[Column, str | None]) -> Any:
        try:
            return work(pair[0], listed=pair[1])
        except DoubtError as doubt:
            return doubt

    found = each(attempt, zip(columns, listed, strict=True), len(columns[0]) if columns else 0)
    doubts = [result for result in found if isinstance(result, DoubtError)]
    if doubts:
        raise DoubtError(str(doubts[0]), [answer for doubt in doubts for answer in doubt.answers])
    return found


def _labelled(labels: Sequence[Labels], first: Column, parser: Parser) -> NDArray[np.bool_]:
    is_labelled = np.asarray(~np.isnan(labels).all(axis=0))
    if not parser.table.has_cells and not is_labelled.all():
        row = int(is_labelled.argmin())
        raise InputError(
            f'{parser.frame.locate(row)}: "{first.cell(row)}" is not a label; correct it'
        )
    if not is_labelled.any():
        raise no_labels(parser, first.name)
    return is_labelled


def _lacking(targets: Sequence[Target]) -> str:
    """Return the words that describe the rows which have no label."""
    if len(targets) > 1:
        return "with no target"
    codes = ", ".join(map(value_name, targets[0].gap_codes))
    return f'with no "{targets[0].name}"' + (f", counting {codes}" if codes else "")


def _respelling_notes(frame: Frame, parsed: Sequence[ParsedLabels]) -> list[str]:
    """Return a note on the labels that were read as a class with another spelling."""
    words = [word for each in parsed for word in each.respellings]
    if not words:
        return []
    note = f"{frame.short_name}: read {', '.join(words[:MOST_RESPELLINGS_SHOWN])}"
    if len(words) > MOST_RESPELLINGS_SHOWN:
        note += f" and {len(words) - MOST_RESPELLINGS_SHOWN} more"
    return [note]
