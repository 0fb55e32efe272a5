"""Predicting with a run's model."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from nirtrain.config.data import InMemory
from nirtrain.config.load import load_config
from nirtrain.data.read.files import suggesting_set
from nirtrain.data.tasks.base import Field
from nirtrain.data.unlabelled import Piece, Unlabelled
from nirtrain.errors import InputError
from nirtrain.jobs.predict.arrays import predict_array
from nirtrain.jobs.predict.fields import Rows, predicted_fields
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
    reader = Unlabelled(model.schema, model.strict_data, progress)
    for piece in _pieces(model, reader, data):
        yield from model.predict(piece.inputs, piece.beside)
    for line in reader.unfamiliar.lines():
        progress.say(line)


def _pieces(model: TrainedModel, reader: Unlabelled, data: Any) -> Iterable[Piece]:
    row = data[0] if isinstance(data, list) and len(data) == 1 else data
    if isinstance(row, dict) and model.row_reader:
        features = model.row_reader.features(row, reader.unfamiliar)
        if features is not None:
            return [Piece(features, None, [])]
    source = Path(data).expanduser() if isinstance(data, PATHS) else InMemory.of(data)
    return reader.pieces(source)


def predict_rows(
    model: TrainedModel,
    paths: list[Path],
    keep: Sequence[str] = (),
    probabilities: bool = False,
    overrides: Sequence[str] = (),
    progress: Progress = SILENT,
) -> Iterator[Rows]:
    """Yield the predictions for files, a piece at a time."""
    if probabilities:
        _check_probabilities(model)
    schema, config = model.schema, model.config
    if overrides:
        for override in overrides:
            if override.partition("=")[0].removeprefix("data.") not in READING_KEYS + OTHER_KEYS:
                keys = ", ".join(f"data.{key}" for key in READING_KEYS + OTHER_KEYS)
                raise InputError(f"--set {override}: predict takes only {keys}")
        unstated = config.data.model_copy(update=dict.fromkeys(READING_KEYS))
        config = load_config(config.model_copy(update={"data": unstated}), overrides).config
    reader = Unlabelled(schema, config.data, progress, keep, binds=bool(overrides))
    with suggesting_set():
        for piece in reader.pieces(paths):
            whole = Outputs.joined(model.predict(piece.inputs, piece.beside))
            predicted = list(predicted_fields(model, whole, probabilities))
            kept = (column.spelt() for column in piece.columns)
            given = [Field(c.name, c.codes, c.words, original=c.original) for c in kept]
            yield Rows(given, predicted)
    for line in reader.unfamiliar.lines():
        progress.say(line)


def _check_probabilities(model: TrainedModel) -> None:
    if not any(scorer.head.has_probabilities for scorer in model.scorers):
        raise InputError(
            f"{model.folder.path}: only a classifier trained with the cross_entropy loss gives "
            "probabilities; ask for the predictions alone"
        )
