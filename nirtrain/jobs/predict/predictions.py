"""Predicting with a run's model."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig, InMemory, Source
from nirtrain.config.load import load_config
from nirtrain.config.root import Config
from nirtrain.data.kinds.protocol import USUAL_SHARE
from nirtrain.data.read.files import suggesting_set
from nirtrain.data.tasks.base import Field
from nirtrain.data.unfamiliar import NOTABLE_SHARE, Unfamiliar
from nirtrain.data.unlabelled import Piece, Unlabelled
from nirtrain.errors import InputError
from nirtrain.jobs.predict.arrays import predict_array
from nirtrain.jobs.predict.familiarity import Tally
from nirtrain.jobs.predict.fields import Rows, predicted_fields
from nirtrain.jobs.predict.forecasts import whole_horizon, with_history
from nirtrain.model.predictor import Outputs
from nirtrain.progress import SILENT, Progress
from nirtrain.runs.trained import TrainedModel

READING_KEYS = (
    "delimiter",
    "header",
    "decimal",
    "date_order",
    "encoding",
    "sheet",
    "picture_folder",
)
OTHER_KEYS = ("missing", "units", "pictures", "skip_unreadable")
ROWS_CHECKED_IN_PYTHON = 64
ROWS_CHECKED_BY_COMMAND = 10_000
"""A plain prediction checks this many rows for being unfamiliar, and a sample of the rest."""

PATHS = str, os.PathLike
Predicted = NDArray[Any] | dict[str, NDArray[Any]]


def predict_values(
    model: TrainedModel,
    data: Any,
    probabilities: bool = False,
    progress: Progress = SILENT,
    quantiles: bool = False,
) -> Predicted:
    """Return each sample's value, class or list of tags; or its probabilities or quantiles.

    For several targets, return a dict of those that have what was asked for.
    """
    if probabilities:
        _check_probabilities(model)
    if quantiles and not any(scorer.head.levels for scorer in model.scorers):
        raise InputError(
            f"{model.folder.path}: only a model trained with the quantile loss gives quantiles"
        )
    if isinstance(data, PATHS) or not model.reads_arrays or model.config.data.pictures is not None:
        parts: Iterable[Outputs] = _predict_by_piece(model, data, progress)
    else:
        parts = predict_array(model, data, progress)
    whole = Outputs.joined(parts)
    found = {}
    for target, scorers in model.decoders:
        head = scorers[0].head
        if not (probabilities or quantiles):
            found[target.name] = target.predictions(scorers, whole)
        elif (head.has_probabilities or not probabilities) and (head.levels or not quantiles):
            found[target.name] = target.outputs(scorers, whole)
    return found if len(model.decoders) > 1 else found[target.name]


def _predict_by_piece(model: TrainedModel, data: Any, progress: Progress) -> Iterator[Outputs]:
    # For one row as a dict, as a service sends it, the check would be a large part of the time.
    is_served = model.row_reader is not None and _only_dict(data) is not None
    tally = None if is_served else Tally.if_possible(model, ROWS_CHECKED_IN_PYTHON)
    found = Unfamiliar(strays=[] if tally else None)
    for piece in _pieces(model, data, found, progress):
        features = model.features(piece.inputs, piece.beside)
        yield from model.predict(features)
        if tally:
            tally.count(features, piece.strays)
    count = None
    if tally and tally.is_notable(NOTABLE_SHARE):
        count = f"{tally.sentence()}; Run.unfamiliar marks each one."
    _say_surprises(found, count, progress)


def predict_unfamiliar(model: TrainedModel, data: Any, progress: Progress) -> NDArray[np.bool_]:
    """Return whether each sample is unlike the training data."""
    tally = Tally(model)
    marks = [
        tally.mark(model.features(piece.inputs, piece.beside), piece.strays)
        for piece in _pieces(model, data, Unfamiliar(strays=[]), progress)
    ]
    return np.concatenate(marks)


def predict_contributions(model: TrainedModel, data: Any, progress: Progress) -> dict[str, Any]:
    """Return each column's share in each sample's prediction, as `Run.contributions` gives it."""
    from nirtrain.jobs.predict.reasons import Contributions, Explainer

    explainer = Explainer(model, progress)
    found = Unfamiliar()
    parts = []
    for piece in _pieces(model, data, found, progress):
        features = model.features(piece.inputs, piece.beside)
        whole = Outputs.joined(model.predict(features))
        parts.append(explainer.contributions(features, whole))
    _say_surprises(found, None, progress)
    return explainer.as_dict([Contributions.joined(each) for each in zip(*parts, strict=True)])


def _pieces(
    model: TrainedModel, data: Any, found: Unfamiliar, progress: Progress
) -> Iterable[Piece]:
    """Return the pieces of data from Python. Reading them counts its surprises into `found`."""
    row = _only_dict(data)
    features = model.row_reader.features(row, found) if row and model.row_reader else None
    if features is not None:
        return [Piece(features, None, [], found.take_strays(1))]
    reader = Unlabelled(model.schema, model.strict_data, progress, unfamiliar=found)
    return reader.pieces(as_source(data))


def as_source(data: Any) -> Source:
    """Return the source of a path, or of data in memory."""
    return Path(data).expanduser() if isinstance(data, PATHS) else InMemory.of(data)


def _say_surprises(found: Unfamiliar, count: str | None, progress: Progress) -> None:
    """Say in one line which columns held surprises, and the count of unfamiliar samples."""
    sentences = found.lines()
    if count:
        sentences.append(count)
    if sentences:
        progress.say(" ".join(sentences))


def _only_dict(data: Any) -> dict[Any, Any] | None:
    """Return the dict that the data consists of, if it may be a single row."""
    row = data[0] if isinstance(data, list) and len(data) == 1 else data
    if not isinstance(row, dict):
        return None
    first = next(iter(row.values()), None)
    return None if hasattr(first, "__len__") and not isinstance(first, str) else row


def predict_rows(
    model: TrainedModel,
    paths: list[Path],
    keep: Sequence[str] = (),
    probabilities: bool = False,
    overrides: Sequence[str] = (),
    progress: Progress = SILENT,
    *,
    reasons: int | None = None,
    unfamiliar: bool = False,
    history: Path | None = None,
) -> Iterator[Rows]:
    """Yield the predictions for files, a piece at a time. A forecast needs no file."""
    if probabilities:
        _check_probabilities(model)
    explainer = None
    if reasons:
        from nirtrain.jobs.predict.reasons import Explainer

        explainer = Explainer(model, progress)
    tally = Tally(model) if unfamiliar else Tally.if_possible(model, ROWS_CHECKED_BY_COMMAND)
    data = _overridden(model.config, overrides) if overrides else model.config.data
    with suggesting_set():
        model = with_history(model, history, progress, data if overrides else None)
    source: Source = paths
    if not paths:
        rows = whole_horizon(model)
        source = InMemory.of(rows)
        keep = list(dict.fromkeys([*rows, *keep]))
    found = Unfamiliar(strays=[] if tally else None)
    reader = Unlabelled(model.schema, data, progress, keep, binds=bool(overrides), unfamiliar=found)
    with suggesting_set():
        for piece in reader.pieces(source):
            features = model.features(piece.inputs, piece.beside)
            whole = Outputs.joined(model.predict(features))
            predicted = list(predicted_fields(model, whole, probabilities))
            added = []
            if tally and unfamiliar:
                marks = tally.mark(features, piece.strays)
                added.append(Field("unfamiliar", marks.astype(np.int64)))
            elif tally:
                tally.count(features, piece.strays)
            if explainer and reasons:
                contributions = explainer.contributions(features, whole)
                added += explainer.fields(contributions, reasons)
            kept = (column.as_words() for column in piece.columns)
            given = [Field(c.name, c.codes, c.words, original=c.original) for c in kept]
            yield Rows(given, predicted, added)
    count = None
    if tally and tally.is_notable(0 if unfamiliar else USUAL_SHARE):
        advice = "" if unfamiliar else "; --unfamiliar marks each one"
        count = f"{tally.sentence()}{advice}."
    _say_surprises(found, count, progress)
    if explainer:
        progress.say(explainer.legend())


def _overridden(config: Config, overrides: Sequence[str]) -> DataConfig:
    """Return the data config under `--set`, without the training file's notation."""
    allowed = READING_KEYS + OTHER_KEYS
    for override in overrides:
        key = override.partition("=")[0].removeprefix("data.")
        if key not in allowed:
            keys = ", ".join(f"data.{name}" for name in allowed)
            raise InputError(f"--set {override}: predict takes only {keys}")
    unstated = config.data.model_copy(update=dict.fromkeys(READING_KEYS))
    return load_config(config.model_copy(update={"data": unstated}), overrides).config.data


def _check_probabilities(model: TrainedModel) -> None:
    if not any(scorer.head.has_probabilities for scorer in model.scorers):
        raise InputError(
            f"{model.folder.path}: only a classifier trained with cross_entropy or a plug-in loss "
            "for classes gives probabilities; ask for the predictions alone"
        )
