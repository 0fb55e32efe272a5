"""Reasons for a prediction: how far each column moved it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.summary.summary import MOST_COLUMNS, column_spans
from nirtrain.data.tasks.base import Field
from nirtrain.errors import InputError
from nirtrain.model.predictor import Outputs
from nirtrain.progress import SILENT, Progress
from nirtrain.runs.trained import TrainedModel
from nirtrain.scoring.shapley import Design

VALUES_AT_ONCE = 2**20


@dataclass(frozen=True)
class Contributions:
    """One target's reasons for some rows."""

    values: NDArray[np.float64]
    """The Shapley values, with a row for each sample and a column for each input."""

    base: NDArray[np.float64]
    explained: NDArray[np.intp]
    """The index of the target's output that each row's base and values add up to."""

    @staticmethod
    def joined(pieces: "Sequence[Contributions]") -> "Contributions":
        return Contributions(
            np.concatenate([piece.values for piece in pieces]),
            np.concatenate([piece.base for piece in pieces]),
            np.concatenate([piece.explained for piece in pieces]),
        )


class Explainer:
    """Finds the Shapley values of a model's input columns. A row's do not depend on other rows."""

    def __init__(self, model: TrainedModel, progress: Progress = SILENT) -> None:
        self._model = model
        self._progress = progress
        self.background = _background(model, progress)
        """The features of the rows that a row is compared with."""

        width = self.background.shape[1]
        spans = column_spans(model.schema, width)
        self.columns = list(spans)
        self.column_of = np.empty(width, np.intp)
        """The index of each feature's column."""
        for column, span in enumerate(spans.values()):
            self.column_of[span] = column
        self.design = Design.of(len(spans), len(self.background))

    def contributions(self, features: NDArray[Any], predicted: Outputs) -> list[Contributions]:
        """Return each target's reasons, given the rows' features and the model's outputs."""
        rows = features[:, 0, 0]
        background = self.background.astype(np.promote_types(rows.dtype, np.float32))
        of_background = self.outputs(background)
        found = []
        for (target, scorers), outputs in zip(self._model.decoders, of_background, strict=True):
            explained = target.explained(scorers, predicted)
            base = outputs.mean(axis=0, dtype=np.float64)[explained]
            found.append(Contributions(np.empty((len(rows), len(self.columns))), base, explained))

        with self._progress.task("reasons", len(rows), "rows") as advance:
            for at, row in enumerate(rows):
                of_mixed = self._mixed_outputs(row, background)
                for reasons, mixed, plain in zip(found, of_mixed, of_background, strict=True):
                    output = reasons.explained[at]
                    reasons.values[at] = self.design.values(mixed[:, output], plain[:, output])
                advance(1)
        return found

    def outputs(self, rows: NDArray[Any]) -> list[NDArray[Any]]:
        """Return each target's calibrated outputs for rows of features."""
        whole = Outputs.joined(self._model.predict(rows[:, None, None]))
        return [target.outputs(scorers, whole) for target, scorers in self._model.decoders]

    def _mixed_outputs(self, row: NDArray[Any], background: NDArray[Any]) -> list[NDArray[Any]]:
        design = self.design
        step = max(VALUES_AT_ONCE // len(row), 1)
        pieces = []
        for start in range(0, len(design.donors), step):
            some = slice(start, start + step)
            mixed = background.take(design.donors[some], axis=0)
            np.copyto(mixed, row, where=design.from_row[some].take(self.column_of, axis=1))
            pieces.append(self.outputs(mixed))
        return [np.concatenate(outputs) for outputs in zip(*pieces, strict=True)]

    def as_dict(self, found: list[Contributions]) -> dict[str, Any]:
        """Return what `Run.contributions` gives."""
        by_target: dict[str, Any] = {}
        for target, reasons in zip(self._model.schema.targets, found, strict=True):
            by_target[target.name] = {
                "columns": list(self.columns),
                "values": reasons.values,
                "base": reasons.base,
            }
            if target.classes:
                by_target[target.name]["classes"] = np.array(target.classes)[reasons.explained]
        return by_target if len(by_target) > 1 else by_target[target.name]

    def legend(self) -> str:
        """Return a message on how to read the columns of `fields`."""
        outputs = {
            'probability of the class that the column "reasons for" names'
            if target.classes
            else "prediction"
            for target in self._model.schema.targets
        }
        return (
            f'The column "base" is the average {" or ".join(sorted(outputs))}. Each "reason" '
            'is a column of your data, and its "effect" is how much it raised or lowered the '
            "result."
        )

    def fields(self, found: list[Contributions], count: int) -> Iterator[Field]:
        """Yield the columns that `predict --reasons` adds, with the largest effect first."""
        for target, reasons in zip(self._model.schema.targets, found, strict=True):
            prefix = f"{target.name} " if len(found) > 1 else ""
            if target.classes:
                yield Field(f"{prefix}reasons for", reasons.explained, target.classes)
            yield Field(f"{prefix}base", reasons.base.astype(np.float32))
            order = np.argsort(-np.abs(reasons.values), axis=1, kind="stable")[:, :count]
            effects = np.take_along_axis(reasons.values, order, axis=1).astype(np.float32)
            for place in range(order.shape[1]):
                yield Field(f"{prefix}reason {place + 1}", order[:, place], self.columns)
                yield Field(f"{prefix}effect {place + 1}", effects[:, place])


def _background(model: TrainedModel, progress: Progress) -> NDArray[Any]:
    schema = model.schema
    if schema.history:
        raise InputError(
            f"{model.folder.path}: a forecast has no reasons by column, as the columns also change "
            "how its history is read; to see a column's effect, predict with two values of it"
        )
    if schema.is_image and not schema.columns:
        raise InputError(
            f"{model.folder.path}: reasons name the columns of a table or of an array of features, "
            "and this run reads only pictures; ask for the predictions alone"
        )
    width = model.predictor.model.problem.shape[2]
    columns = len(column_spans(schema, width))
    if columns > MOST_COLUMNS:
        raise InputError(
            f"{model.folder.path}: the model reads {columns:,} columns, and the limit for reasons "
            f"is {MOST_COLUMNS:,}; `{model.folder.command('explain')}` ranks them over all rows"
        )
    if model.summary is None:
        from nirtrain.runs.migration.background import typical_rows

        progress.say(
            f"An older nirtrain began {model.folder.path}, so its reasons compare each row with "
            "the training data's medians. Train it again to compare with all of that data."
        )
        return typical_rows(schema, width)
    assert model.summary.background is not None
    return model.summary.background
