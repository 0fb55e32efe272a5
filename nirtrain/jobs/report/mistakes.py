"""A run's scores, with the samples that it gets most wrong."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import Source
from nirtrain.data.samples import Samples
from nirtrain.data.schema import Schema
from nirtrain.data.tasks.base import Field, Target
from nirtrain.jobs.evaluate import answer, choose_samples, score_answers
from nirtrain.jobs.explain import explain
from nirtrain.jobs.report.series import DrawnSeries, drawn_series
from nirtrain.metrics.predictions import Predictions
from nirtrain.metrics.scores import Scores, TargetScores
from nirtrain.metrics.to_json import Json
from nirtrain.progress import SILENT, Progress
from nirtrain.runs.trained import TrainedModel
from nirtrain.scoring.scorer import Scorer

MISTAKES_SHOWN = 24
CELLS_SHOWN = 40


@dataclass(frozen=True)
class Mistake:
    place: str
    """The sample's file, with its line or index."""

    true: str | float
    predicted: str | float
    confidence: float | None
    """The probability of the predicted class, where the model gives one."""

    image: NDArray[Any] | None
    cells: dict[str, str]
    """The sample's first few input cells, by column. An image has none."""


@dataclass(frozen=True)
class Examined:
    """One target's results."""

    run: Scores
    scores: TargetScores
    mistakes: list[Mistake]
    """The mistakes, worst first."""

    explained: Json | None
    """The importance of each column, for a table or an array of features."""

    true: NDArray[Any]
    """Each sample's label: a class index, or a value in the target's units."""
    predicted: NDArray[Any]
    """Each sample's prediction, in the same form."""
    series: list[DrawnSeries]
    """For a forecast, some series to draw."""


def examine(
    model: TrainedModel, source: Source | None, progress: Progress = SILENT
) -> list[Examined]:
    """Examine each target, on the data that `eval` would score."""
    split, samples = choose_samples(model, source, progress)
    answers = answer(model, split, samples, progress)
    scores = score_answers(model, split, samples, answers)
    has_columns = not (model.schema.is_image or model.schema.history)
    can_shuffle = has_columns and np.count_nonzero(samples.shares()) > 1
    explained = explain(model, split, samples, progress) if can_shuffle else None
    by_name = {each.name: each for each in scores.targets}
    found = []
    for target, scorers in model.decoders:
        if target.name not in by_name:
            continue
        heads = [answers[scorer.at] for scorer in scorers]
        mistakes = _mistakes(model.schema, samples, target, scorers, heads)
        importance = explained
        if explained and scores.has_several_targets:
            importance = explained["targets"].get(target.name)
        first = heads[0].take(heads[0].weights > 0)
        series = drawn_series(model, split, first) if model.schema.history else []
        own = by_name[target.name]
        found.append(
            Examined(scores, own, mistakes, importance, first.true, first.predicted, series)
        )
    return found


def _mistakes(
    schema: Schema,
    samples: Samples,
    target: Target,
    scorers: list[Scorer],
    heads: list[Predictions],
) -> list[Mistake]:
    assert samples.frame is not None
    badness = target.badness(heads)
    wrong = np.flatnonzero(samples.has_label(scorers[0].at) & ~np.isnan(badness))
    worst = wrong[np.argsort(-badness[wrong], kind="stable")][:MISTAKES_SHOWN]
    if not len(worst):
        return []
    heads = [head.take(worst) for head in heads]
    true, predicted = target.mistake_fields(heads, samples.new_classes.get(target.name, []))
    has_confidence = len(heads) == 1 and scorers[0].head.has_probabilities
    confidences = heads[0].of_predicted if has_confidence else None
    rows = samples.rows[worst].tolist()
    # Start with the last row, so that a text file is scanned for its line numbers only once.
    places = {row: samples.frame.locate(row) for row in sorted(rows, reverse=True)}
    return [
        Mistake(
            place=places[row],
            true=_shown(true, at),
            predicted=_shown(predicted, at),
            confidence=None if confidences is None else float(confidences[at]),
            image=np.array(samples.inputs[row]) if schema.is_image else None,
            cells={} if schema.is_image else _cells(samples, row, schema),
        )
        for at, row in enumerate(rows)
    ]


def _shown(field: Field, at: int) -> str | float:
    return float(field.values[at]) if field.words is None else str(field.words[field.values[at]])


def _cells(samples: Samples, row: int, schema: Schema) -> dict[str, str]:
    if not (schema.columns and samples.frame):
        values = samples.inputs[row].ravel()[:CELLS_SHOWN]
        return {f"x[{at}]": f"{value:.6g}" for at, value in enumerate(values)}
    cells = (column.take(np.array([row])).as_words() for column in samples.frame.columns)
    read = zip(schema.source_names[:CELLS_SHOWN], cells, strict=False)
    return {name: cell.words[cell.codes[0]].strip() for name, cell in read}
