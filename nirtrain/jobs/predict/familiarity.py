"""Marking and counting the samples that are unlike the training data.

A sample is unfamiliar if it is far from the training samples as a whole, or if it has a stray: a
cell that is like none in its column, such as a new category.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.summary.summary import Summary
from nirtrain.data.unfamiliar import Strays
from nirtrain.errors import InputError
from nirtrain.runs.names import CONFIG
from nirtrain.runs.trained import TrainedModel

ROWS_AT_ONCE = 1024
STRIDE = 32
"""A plain prediction checks a table's first rows, and after them only one in this many."""


class Tally:
    """Finds and counts the unfamiliar samples of one prediction."""

    def __init__(self, model: TrainedModel, first_rows: int = 0) -> None:
        self._schema = model.schema
        self._summary = _usable_summary(model)
        self._first_rows = first_rows
        self._samples = 0
        self._is_exact = True
        self.estimate = 0

    @staticmethod
    def if_possible(model: TrainedModel, first_rows: int) -> "Tally | None":
        """Return a tally, or None if the run cannot tell. Predictions themselves need none."""
        try:
            return Tally(model, first_rows)
        except InputError:
            return None

    def mark(self, features: NDArray[Any], strays: Strays) -> NDArray[np.bool_]:
        """Check every sample of a piece, and return which are unfamiliar."""
        marks = self._has_stray(len(features), strays) | self._is_far(features)
        self._samples += len(features)
        self.estimate += int(np.count_nonzero(marks))
        return marks

    def count(self, features: NDArray[Any], strays: Strays) -> None:
        """Check enough of a piece to estimate the count. Every picture and stray is checked."""
        first = max(self._first_rows - self._samples, 0)
        if first >= len(features) or self._schema.is_image:
            self.mark(features, strays)
            return
        has_stray = self._has_stray(len(features), strays)
        rows = np.append(np.arange(first), np.arange(first, len(features), STRIDE))
        others = self._is_far(features[rows]) & ~has_stray[rows]
        counted = np.count_nonzero(has_stray) + np.count_nonzero(others[:first])
        sampled = others[first:]
        estimated = np.count_nonzero(sampled) * (len(features) - first) // len(sampled)
        self._samples += len(features)
        self.estimate += int(counted + estimated)
        self._is_exact = False

    def is_notable(self, usual_share: float) -> bool:
        """Return whether any picture is unfamiliar, or more than that share of a table's rows."""
        if self._schema.is_image:
            return self.estimate > 0
        return self.estimate > usual_share * self._samples

    def sentence(self) -> str:
        """Return how many are unfamiliar, with no full stop."""
        noun = "picture" if self._schema.is_image else "row"
        if self._samples == 1:
            return f"The {noun} is unfamiliar to the model"
        count = f"{self.estimate:,}" if self._is_exact else f"About {self.estimate:,}"
        verb = "is" if self.estimate == 1 else "are"
        return f"{count} of {self._samples:,} {noun}s {verb} unfamiliar to the model"

    def _has_stray(self, count: int, strays: Strays) -> NDArray[np.bool_]:
        has_stray = np.zeros(count, bool)
        if strays:
            open_columns = {self._schema.columns[at].name for at in self._summary.open_columns}
            for column, rows in strays:
                if column not in open_columns:
                    has_stray[rows] = True
        return has_stray

    def _is_far(self, features: NDArray[Any]) -> NDArray[np.bool_]:
        is_far = np.zeros(len(features), bool)
        for start in range(0, len(features), ROWS_AT_ONCE):
            some = slice(start, start + ROWS_AT_ONCE)
            for known in self._summary.rows, self._summary.pictures:
                if known:
                    is_far[some] |= known.lacks(features[some, 0, 0])
        return is_far


def _usable_summary(model: TrainedModel) -> Summary:
    """Return the run's summary, or refuse a run that cannot tell what is unfamiliar."""
    path = model.folder.path
    schema = model.schema
    if schema.is_image and not model.frozen:
        raise _no_backbone(model)
    summary = model.summary
    if summary is None:
        raise InputError(
            f"{path}: an older nirtrain began this run, and kept no summary of the training data "
            f"by which to tell what is unfamiliar; train it again from {path / CONFIG}"
        )
    if schema.is_image and not summary.pictures:
        raise _no_backbone(model)
    if not (summary.pictures or summary.rows or len(summary.open_columns) < len(schema.columns)):
        raise InputError(
            f"{path}: unfamiliar rows are told by their numbers and recurring categories, and "
            "this run's training data has too few of those; ask for the predictions alone"
        )
    return summary


def _no_backbone(model: TrainedModel) -> InputError:
    return InputError(
        f"{model.folder.path}: unfamiliar pictures are told by the features that a frozen "
        "backbone gave in training, and this run has none; train with model.pretrained, "
        "model.freeze, and no augmentation but flip"
    )
