"""A labelled table after parsing. Splitting and fitting see this, whatever the source was."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig
from nirtrain.data.cells import Column, Frame, TensorColumn, value_name
from nirtrain.data.copies import Copies
from nirtrain.data.groups import group_keys
from nirtrain.data.kinds.base import Parsed, left_out
from nirtrain.data.kinds.category import Category
from nirtrain.data.kinds.history import History
from nirtrain.data.kinds.infer import infer
from nirtrain.data.kinds.protocol import ColumnKind
from nirtrain.data.kinds.registry import AnyInput
from nirtrain.data.kinds.tensor import Tensor
from nirtrain.data.parser import Notation, Parser
from nirtrain.data.read.table import Table
from nirtrain.data.roles import Roles, groups_in, local_dates, times_in, weights_in
from nirtrain.data.samples import Samples
from nirtrain.data.schema import Schema
from nirtrain.data.series.own_columns import own_cells
from nirtrain.data.series.scoring import facts_of, in_spreads
from nirtrain.data.series.training import Forecasts, known_forecasts, later_forecasts, new_forecasts
from nirtrain.data.tasks.base import Labels, ParsedLabels, Target, by_target, no_labels
from nirtrain.data.tasks.choice import AnyTarget, infer_target
from nirtrain.data.tasks.forecast import Forecast
from nirtrain.data.threads import each
from nirtrain.data.unfamiliar import Unfamiliar
from nirtrain.errors import DoubtError, InputError
from nirtrain.progress import Progress

Input = Parsed[AnyInput | None]
MOST_RESPELLINGS_SHOWN = 4
FEWEST_ROWS_OF_KEY = 1000
"""A column of `data.series` is a feature only with this many rows for each of its values. With
fewer, the network would learn the series by heart."""


@dataclass(frozen=True)
class Examples:
    """The parsed rows of a table, without those that have no label or a weight of 0."""

    table: Table
    roles: Roles
    frame: Frame
    """The cells of the inputs."""
    inputs: list[Input]
    targets: list[AnyTarget]
    labels: list[Labels]
    """The labels for each head of each target."""
    notes: list[str]
    weights: NDArray[np.float32] | None = None
    groups: NDArray[np.int64] | None = None
    group_keys: NDArray[np.uint64] | None = None
    """A hash of each row's group, by which the group is recognized in another file."""
    times: NDArray[np.float64] | None = None
    new_classes: dict[str, list[str]] = field(default_factory=dict)
    """The classes or tags that the training data lacked, by the target's name."""
    out_of_reach: NDArray[np.float64] | None = None
    """See `Samples.out_of_reach`."""
    table_rows: NDArray[np.int64] | None = None
    """See `Samples.table_rows`."""
    forecasts: Forecasts | None = None
    """Under `data.horizon`, each example is a forecast of a table's row from some origin."""

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def features(self) -> dict[str, NDArray[Any]]:
        """The values of each input with one value in a cell, by name. Texts become numbers."""
        return {
            parsed.kind.name: _numbered(parsed.values)
            for parsed in self.inputs
            if parsed.kind and parsed.values.ndim == 1
        }

    @property
    def tensor(self) -> Parsed[Tensor] | None:
        if self.inputs and isinstance(self.inputs[0].kind, Tensor):
            return Parsed(self.inputs[0].kind, self.inputs[0].values)
        return None

    @property
    def strata(self) -> NDArray[np.int32]:
        """The classes that the split keeps in proportion."""
        labels = self.labels[0] if self.targets[0].classes else np.zeros(len(self))
        return np.nan_to_num(labels).astype(np.int32)

    def samples(self, schema: Schema, unfamiliar: Unfamiliar | None = None) -> Samples:
        """Encode all the rows. For new data, `unfamiliar` counts what training never saw."""
        values = [parsed.values for parsed in self.inputs]
        inputs, beside = schema.encode(values, self.frame.origin, unfamiliar)
        if self.forecasts:
            targets = in_spreads(self.labels[0], inputs)
            facts = facts_of(self.forecasts, self.labels[0])
        else:
            targets = schema.encode_labels(self.labels)
            facts = None
        return Samples(
            inputs=inputs,
            targets=targets,
            forecasts=facts,
            rows=np.arange(len(self)),
            frame=self.frame,
            weights=self.weights,
            groups=self.groups,
            unfamiliar=unfamiliar,
            new_classes=self.new_classes,
            out_of_reach=self.out_of_reach,
            table_rows=self.table_rows,
            beside=beside,
        )

    def correct_for_training(
        self, schema: Schema, samples: Samples, rows: NDArray[np.int64]
    ) -> None:
        """Change the features of the training `rows`, so that none shows its own label."""
        features = samples.inputs if samples.beside is None else samples.beside
        for kind, parsed in zip(schema.inputs, self.inputs, strict=True):
            if isinstance(kind, ColumnKind) and kind.learns_from_labels:
                of_column = features[:, 0, 0, schema.spans[kind.name]]
                kind.correct_for_training(parsed.values, of_column, rows)

    def for_scoring(self) -> "Examples":
        """Return examples in which a label that the model's units cannot hold has a stand-in."""
        pairs = by_target(self.targets, self.labels)
        labels = [head for target, heads in pairs for head in target.stand_ins(heads)]
        same = (np.array_equal(*x, equal_nan=True) for x in zip(labels, self.labels, strict=True))
        if all(same):
            return self
        true = np.stack(self.labels, axis=1)
        out_of_reach = np.where(np.stack(labels, axis=1) == true, np.nan, true)
        return replace(self, labels=labels, out_of_reach=out_of_reach)

    @cached_property
    def copies(self) -> Copies:
        if self.forecasts:
            return Copies.find(None, [self.forecasts.rows], self.labels[0], self.forecasts.rows)
        array = self.tensor.values if self.tensor else None
        return Copies.find(array, list(self.features.values()), self.labels[0], self.groups)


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
    return (
        _as_forecasts(examples, parser, schema) if schema else _as_new_forecasts(examples, parser)
    )


def _as_forecasts(examples: Examples, parser: Parser, schema: Schema) -> Examples:
    """Return the forecasts of a table that is read by a run's schema."""
    assert schema.history
    own = history_parser(schema, parser)
    column = own.frame.columns[0]
    if "time" in examples.roles.others:
        return _drawn(examples, known_forecasts(schema.history, examples.labels[0], column, own))
    return _drawn(examples, later_forecasts(schema.history, column, own))


def _as_new_forecasts(examples: Examples, parser: Parser) -> Examples:
    """Return the forecasts of a training table, with the target's history as the last input."""
    roles = examples.roles
    inputs: dict[int, Any] = dict(zip(roles.inputs, examples.inputs, strict=True))
    time = roles.others["time"]
    forecasts = new_forecasts(
        examples.targets[0].name,
        examples.labels[0],
        inputs[time],
        [inputs[at] for at in roles.series],
        [parsed for at, parsed in inputs.items() if at not in (time, *roles.series)],
        examples.frame.columns[roles.inputs.index(time)],
        parser,
    )
    inputs[time] = Parsed(forecasts.history.dates, inputs[time].values)
    for at in time, *roles.series:
        if roles.listed.get(at) == "ignore":
            inputs[at] = left_out("in data.ignore")
        elif at != time and len(examples) < FEWEST_ROWS_OF_KEY * len(inputs[at].kind.values):
            inputs[at] = Parsed(None, np.empty(0), "names the series")
    columns = [*examples.frame.columns, examples.frame.columns[roles.inputs.index(time)]]
    examples = replace(
        examples,
        roles=replace(roles, inputs=[*roles.inputs, *roles.targets]),
        frame=replace(examples.frame, columns=columns),
        inputs=list(inputs.values()),
    )
    return _drawn(examples, forecasts)


def _drawn(examples: Examples, forecasts: Forecasts) -> Examples:
    """Return an example for each forecast, from those of the table's rows."""
    rows = forecasts.rows
    [target], [labels] = examples.targets, examples.labels
    assert isinstance(target, Forecast)
    if forecasts.series is not None:
        own = own_cells(
            forecasts.history, forecasts.series, examples.inputs, examples.frame.columns
        )
        history = forecasts.history.model_copy(update={"own": own})
        forecasts = replace(forecasts, history=history, series=None)
    inputs = [replace(x, values=x.values[rows]) if x.kind else x for x in examples.inputs]
    return replace(
        examples,
        frame=examples.frame.take(rows),
        inputs=[*inputs, Parsed(forecasts.history, cast(Any, forecasts.windows))],
        targets=[target.of_values(labels)],
        labels=[labels[rows]],
        notes=examples.notes + forecasts.notes,
        weights=None if examples.weights is None else examples.weights[rows],
        table_rows=rows if examples.table_rows is None else examples.table_rows[rows],
        forecasts=forecasts,
    )


def _numbered(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype != object:
        return values
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(text, len(numbers)) for text in values], np.int32)


def parse_inputs(
    schema: Schema, parser: Parser, *, with_history: bool = True
) -> list[NDArray[Any]]:
    """Return the values of each input. The frame must begin with the schema's inputs, in order."""

    def parse(pair: tuple[AnyInput, Column]) -> NDArray[Any]:
        kind, column = pair
        if column.holds == "lists":
            raise parser.error(column, 0, "is not one value, as it was in training")
        own = history_parser(schema, parser) if isinstance(kind, History) else parser
        return kind.parse(column, own)

    kinds = [kind for kind in schema.inputs if with_history or not isinstance(kind, History)]
    return each(parse, zip(kinds, parser.frame.columns, strict=False), len(parser.frame))


def history_parser(schema: Schema, parser: Parser) -> Parser:
    """Return a parser whose frame begins with the columns that the schema's history reads."""
    columns = parser.frame.columns[len(schema.columns) - 1 :]
    return replace(parser, frame=replace(parser.frame, columns=columns))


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


def rows_left_out(frame: Frame, is_kept: NDArray[np.bool_], which: str) -> list[str]:
    count = len(is_kept) - int(np.count_nonzero(is_kept))
    if not count:
        return []
    rows = "row" if count == 1 else "rows"
    return [f"{frame.short_name}: left out {count:,} {rows} {which}"]


def _respelling_notes(frame: Frame, parsed: Sequence[ParsedLabels]) -> list[str]:
    """Return a note on the labels that were read as a class with another spelling."""
    words = [word for each in parsed for word in each.respellings]
    if not words:
        return []
    note = f"{frame.short_name}: read {', '.join(words[:MOST_RESPELLINGS_SHOWN])}"
    if len(words) > MOST_RESPELLINGS_SHOWN:
        note += f" and {len(words) - MOST_RESPELLINGS_SHOWN} more"
    return [note]
