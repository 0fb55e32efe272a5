"""Permutation importance (Breiman 2001): how much the loss rises when a column is shuffled."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.samples import Samples
from nirtrain.data.schema import Schema
from nirtrain.errors import InputError
from nirtrain.jobs.evaluate import answer
from nirtrain.metrics.estimates import mean
from nirtrain.metrics.predictions import Predictions
from nirtrain.metrics.to_json import Json
from nirtrain.progress import SILENT, Progress
from nirtrain.random import Stream
from nirtrain.runs.trained import TrainedModel

MULTIPLY_ADDS = 1e11
"""The budget of work for all columns together. It sets how many rows are shuffled."""

FEWEST_TRIALS = 128
MOST_TRIALS = 20_000
MOST_SHUFFLES = 10
VALUES_AT_ONCE = 2**22


def require_columns(model: TrainedModel) -> None:
    if model.schema.history:
        raise InputError(
            f"{model.folder.path}: explain cannot shuffle the columns of a forecast, as they also "
            "change how its history is read; to see what one is worth, train with it under "
            "data.ignore, and compare the two runs"
        )
    if model.schema.is_image:
        raise InputError(
            f"{model.folder.path}: explain shuffles the columns of a table or of an array of "
            f"features, and this run reads pictures; `{model.folder.command('report')}` shows "
            "those that it gets most wrong"
        )


def explain(model: TrainedModel, split: str, samples: Samples, progress: Progress = SILENT) -> Json:
    """Return the importance of each column, largest first, as `explain --json` prints it."""
    columns = _columns(model.schema)
    work = len(columns) * model.predictor.model.network.parameter_count
    trials = int(min(max(MULTIPLY_ADDS / work, FEWEST_TRIALS), MOST_TRIALS))
    rows = samples.rows[samples.shares() > 0]
    unseen = rows if samples.overlap is None else rows[~samples.overlap[rows]]
    if split == "training" or len(unseen) < min(len(rows), 2):
        progress.say(
            "The run trained on these samples, so a column that it only memorized can seem to "
            "matter; name other data with --data."
        )
    else:
        rows = unseen
    if len(rows) < 2:
        raise InputError(
            "explain needs at least two samples to shuffle; name more with --data, or use "
            "`nirtrain predict --reasons 3` for one row"
        )
    rows = rows[np.argsort(Stream(0).child("explain").bits(len(rows)))[:trials]]
    sources = model.schema.sources
    answers = answer(model, split, samples.copied(rows))
    before = np.stack([each.losses for each in answers], axis=1)
    # Each row in turn takes the cell of the next, the one after, and so on: never its own.
    shuffles = min(trials // len(rows), MOST_SHUFFLES, len(rows) - 1)
    donors = np.concatenate([np.roll(rows, -1 - turn) for turn in range(shuffles)])
    donated = samples.inputs[donors]

    names = list(columns)
    changes: dict[str, NDArray[Any]] = {}
    step = max(VALUES_AT_ONCE // max(donated.size, shuffles * before.size), 1)
    with progress.task("shuffling", len(names), "columns") as advance:
        for start in range(0, len(names), step):
            some = names[start : start + step]
            stacked = samples.copied(np.tile(rows, shuffles * len(some)))
            for name, copy in zip(some, np.split(stacked.inputs, len(some)), strict=True):
                copy[..., columns[name]] = donated[..., columns[name]]
            losses = _losses(model, stacked).reshape(len(some), shuffles, *before.shape)
            changes |= zip(some, (losses - before).mean(axis=1), strict=True)
            advance(len(some))
    common = {"run": str(model.folder.path), "split": split}
    targets = {
        name: common | _importance(before, changes, places, answers[places[0]].within_reach())
        for name, places in sources.items()
        if answers[places[0]].within_reach().weights.any()
    }
    return next(iter(targets.values())) if len(sources) == 1 else common | {"targets": targets}


def _importance(
    before: NDArray[Any], changes: dict[str, NDArray[Any]], places: list[int], plain: Predictions
) -> Json:
    """Return one target's importances, by the mean loss of its heads, which are at `places`."""
    rises = {name: mean(each[:, places].mean(axis=1), plain) for name, each in changes.items()}
    names = sorted(rises, key=lambda name: -rises[name].value)
    return {
        "samples": int(np.count_nonzero(plain.weights)),
        "loss": mean(before[:, places].mean(axis=1), plain).value,
        "importance": {name: rises[name].value for name in names},
        "importance_se": {name: rises[name].standard_error(plain) for name in names},
    }


def _columns(schema: Schema) -> dict[str, slice]:
    """Return the slice of the features that belongs to each column, by its name."""
    if not schema.columns:
        return {f"x[{at}]": slice(at, at + 1) for at in range(schema.shape[2])}
    return schema.spans


def _losses(model: TrainedModel, samples: Samples) -> NDArray[Any]:
    return np.concatenate([piece.losses for piece in model.infer(samples)], dtype=np.float64)
