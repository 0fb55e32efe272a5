"""Predicting with a run's model."""

import gc
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.load import load_config
from nirtrain.config.loss import CrossEntropyConfig
from nirtrain.data.dataset import source_paths
from nirtrain.data.files import suggesting_set
from nirtrain.data.unlabelled import Piece, Unlabelled
from nirtrain.errors import InputError
from nirtrain.jobs.predict.csv import Field, csv_text, number_field, text_field
from nirtrain.jobs.trained import TrainedModel
from nirtrain.progress import SILENT, Progress

READING_KEYS = ("delimiter", "header", "decimal", "date_order", "encoding", "sheet")
OTHER_FORMATS = {
    *(".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".npy", ".npz", ".json", ".gz", ".zip"),
    *(".yaml", ".yml", ".safetensors", ".onnx"),
}


def predict_values(model: TrainedModel, data: Any, probabilities: bool = False) -> NDArray[Any]:
    """A class or a value for each sample; classes named by whole numbers come as integers."""
    _check_probabilities(model, probabilities)
    reader = Unlabelled(model.preprocessing, model.config.data, SILENT)
    is_path = isinstance(data, str | os.PathLike)
    pieces = reader.from_path(Path(data).expanduser()) if is_path else reader.from_memory(data)
    answers = (_infer(model, piece) for piece in pieces)
    found = np.concatenate([outputs if probabilities else best for best, outputs in answers])
    classes = model.preprocessing.classes
    if probabilities or classes is None:
        return found
    whole = all(re.fullmatch("0|-?[1-9][0-9]{0,17}", name) for name in classes)
    return np.array([int(name) for name in classes] if whole else classes).take(found)


def predict_csv(
    model: TrainedModel,
    path: Path,
    keep: Sequence[str] = (),
    probabilities: bool = False,
    overrides: Sequence[str] = (),
    progress: Progress = SILENT,
) -> Iterator[str]:
    """The predictions as CSV, a bounded piece at a time."""
    _check_probabilities(model, probabilities)
    known, config = model.preprocessing, model.config
    if overrides:
        for override in overrides:
            if override.partition("=")[0].removeprefix("data.") not in READING_KEYS:
                keys = ", ".join(f"data.{key}" for key in READING_KEYS)
                raise InputError(f"--set {override}: predict takes only {keys}")
        unstated = config.data.model_copy(update=dict.fromkeys(READING_KEYS))
        config = load_config(config.model_copy(update={"data": unstated}), overrides).config
    reader = Unlabelled(known, config.data, progress, keep, forced=bool(overrides))
    with suggesting_set():
        for index, piece in enumerate(reader.from_path(path)):
            best, outputs = _infer(model, piece)
            fields: list[Field] = [
                text_field(known.target, known.classes, best)
                if known.classes
                else number_field(known.target, best, 8)
            ]
            if probabilities and known.classes:
                fields.append(number_field("confidence", outputs.max(axis=1), 6))
                fields += map(number_field, known.classes, outputs.T, [6] * len(known.classes))
            given = [
                text_field(column.name, [word.strip(" ") for word in column.words], column.codes)
                for column in piece.columns
            ]
            yield csv_text(given, fields, with_header=index == 0)
            if index % 3 == 2:
                gc.collect()  # An earlier piece's recorded pass holds its features in a cycle.


def check_destination(model: TrainedModel, path: Path, out: Path) -> None:
    """Refuse to write over anything that the predictions come from."""
    sources = [path, *(source for _, source in source_paths(model.config.data))]
    in_run = out.resolve().parent == model.folder.path.resolve() and out.suffix != ".csv"
    if out.exists() and (in_run or any(out.samefile(p) for p in sources if p.exists())):
        raise InputError(f"--out {out} would overwrite the data or the run; name another file")
    if out.is_dir():
        raise InputError(f"--out {out} is a folder; name a file")
    if out.suffix.lower() in OTHER_FORMATS:
        raise InputError(f"--out {out}: predictions are CSV; name {out.with_suffix('.csv')}")


def _infer(model: TrainedModel, piece: Piece) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each sample's class index or value, and the model's outputs."""
    known, inference = model.preprocessing, model.infer(piece.samples)
    if known.classes:
        return inference.predictions, inference.outputs
    values = inference.outputs[:, 0].astype(np.float64) * known.target_std + known.target_mean
    return values, inference.outputs


def _check_probabilities(model: TrainedModel, wanted: bool) -> None:
    if wanted and not isinstance(model.engine.loss, CrossEntropyConfig):
        raise InputError(
            f"{model.folder.path}: only a classifier trained with the cross_entropy loss gives "
            "probabilities; ask for the predictions alone"
        )
