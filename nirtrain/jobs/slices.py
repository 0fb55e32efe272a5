"""`eval --by`: the scores of the samples that share each value of a column."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import Source
from nirtrain.data.kinds.category import Category
from nirtrain.data.paths import other_sources
from nirtrain.data.read.listing import Split
from nirtrain.data.read.names import option_column
from nirtrain.data.read.sources import open_source
from nirtrain.data.samples import Samples
from nirtrain.data.tasks.base import Target
from nirtrain.data.words import ALWAYS_MISSING
from nirtrain.errors import InputError
from nirtrain.metrics.predictions import Predictions
from nirtrain.metrics.scores import Scores, Slice, Slices, TargetScores, Totals
from nirtrain.metrics.table import METRICS
from nirtrain.runs.trained import TrainedModel

MOST_VALUES = 100_000


@dataclass(frozen=True)
class Partition:
    """The scored samples, divided by their value in a column."""

    column: str
    rows: dict[str, NDArray[np.int64]]
    """The indices of the samples that have each value. A missing value is the empty string."""


def partition(
    model: TrainedModel, source: Source | None, split: str, samples: Samples, column: str
) -> Partition:
    """Divide samples by a column of the table that they came from. The model need not read it."""
    source, part = _source_of(model, source, split)
    table = open_source(source, part, model.config.data, model.schema)
    if not table.has_cells:
        raise InputError(f"--by names a column of a table, and {table.origin} is not a table")
    at = option_column(table, column, "--by")
    rows = samples.rows if samples.table_rows is None else samples.table_rows[samples.rows]
    cells = table.frame([at]).columns[0].take(rows).as_words()
    distinct = np.count_nonzero(cells.counts())
    if distinct > MOST_VALUES:
        raise InputError(
            f'--by: "{cells.name}" has {distinct:,} different values, and the limit is '
            f"{MOST_VALUES:,}; name a column whose values recur"
        )
    category = Category.of(cells, ALWAYS_MISSING, exact=cells.holds == "categories")
    indices = cells.per_cell([category.index(word) for word in cells.words], category.blank)
    order = np.argsort(indices, kind="stable")
    found, starts = np.unique(indices[order], return_index=True)
    values = [category.values[index] for index in found]
    return Partition(cells.name, dict(zip(values, np.split(order, starts[1:]), strict=True)))


def _source_of(model: TrainedModel, given: Source | None, split: str) -> tuple[Source, Split]:
    """Return the source that holds a split's samples, and which of its parts they are in."""
    if given is not None:
        return given, "test"
    for name, source in other_sources(model.config.data).items():
        if name == split:
            return source, name
    return model.config.data.train, "train"


def with_slices(
    scores: Scores, model: TrainedModel, answers: list[Predictions], parts: Partition | None
) -> Scores:
    """Return the scores, with each target's scores for each value if there are `parts`."""
    if parts is None:
        return scores
    found = {target.name: (target, heads) for target, heads in model.schema.by_target(answers)}
    targets = [
        replace(target, by=_slices(target, *found[target.name], parts)) for target in scores.targets
    ]
    return replace(scores, targets=targets)


def _slices(
    scores: TargetScores, target: Target, heads: list[Predictions], parts: Partition
) -> Slices:
    slices = []
    for value, rows in parts.rows.items():
        labelled = rows[heads[0].weights[rows] > 0]
        if not len(labelled):
            continue
        answers = [sliced(head, labelled) for head in heads]
        totals = Totals.of(answers, list(scores.totals.metrics))
        baselines = target.baselines(answers, scores.details.new_classes)
        slices.append(Slice(value, len(labelled), totals, baselines))

    def worst_first(each: Slice) -> float:
        value = each.totals.metrics[scores.main_metric].value
        return np.inf if value is None else float(METRICS[scores.main_metric].gain(value))

    return Slices(parts.column, sorted(slices, key=worst_first))


def sliced(answers: Predictions, rows: NDArray[np.int64]) -> Predictions:
    """Return the predictions for some samples. If all are of one group, errors are over samples."""
    part = answers.take(rows)
    if part.groups is not None and (part.groups == part.groups[0]).all():
        return replace(part, groups=None)
    return part
