"""Cross-validating the choice of the epoch that a run keeps.

The best of many epochs' scores is partly luck, and flatters a small validation set. So the samples
are dealt into folds, and each fold keeps its outputs from the epoch that is best on the other
folds. `eval` scores those outputs. The choice of the saved model is not affected.
"""

from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.samples import Problem, Samples
from nirtrain.data.split import deal_folds
from nirtrain.metrics.predictions import Predictions
from nirtrain.metrics.table import LOSS, METRICS, rank
from nirtrain.metrics.thresholds import FOLDS
from nirtrain.model.predictor import Outputs
from nirtrain.model.weights import Weights
from nirtrain.scoring.scorer import Scorers

MOST_SAMPLES = 10_000
"""On more validation samples, luck adds too little to be worth the time."""

MOST_OUTPUTS = 2**20
"""The most outputs of all the samples together, as they are saved in every checkpoint."""


class EpochChoice:
    """Keeps each validation fold's outputs, from the epoch that is best on the other folds."""

    def __init__(self, validation: Samples, scorers: Scorers) -> None:
        self._scorers = scorers
        labels = np.nan_to_num(validation.labels(0, validation.rows))
        strata = labels if scorers[0].head.classes else np.zeros(len(labels))
        self._folds = deal_folds(strata.astype(np.int32), FOLDS, 0, _groups(validation), None)
        self.tensors: dict[str, NDArray[Any]] = {}
        """The fields of `Outputs`, and as "ranks" each fold's best score on the other folds."""

    @staticmethod
    def suits(validation: Samples, problem: Problem) -> bool:
        count = len(validation)
        is_small = count <= MOST_SAMPLES and count * problem.outputs <= MOST_OUTPUTS
        return is_small and len(np.unique(_groups(validation))) >= FOLDS

    def consider(self, answers: list[Predictions], outputs: Outputs) -> None:
        """Take one epoch's outputs for each fold whose other folds score best in this epoch."""
        if not self.tensors:
            self.tensors = {name: array.copy() for name, array in outputs._asdict().items()}
            self.tensors["ranks"] = np.full((FOLDS, 2), np.inf)
        for fold, best in enumerate(self.tensors["ranks"]):
            is_in_fold = self._folds == fold
            found = self._rank(answers, ~is_in_fold)
            if found < tuple(best):
                best[:] = found
                for name in "outputs", "predictions", "losses":
                    self.tensors[name][is_in_fold] = getattr(outputs, name)[is_in_fold]

    def _rank(self, answers: list[Predictions], counts: NDArray[np.bool_]) -> tuple[float, float]:
        """Return the `rank` of an epoch on some samples. This skips the standard errors."""
        name = self._scorers.metric
        assert name
        losses = []
        values = []
        for scorer, whole in zip(self._scorers, answers, strict=True):
            head = replace(whole, weights=whole.weights * counts)
            losses.append(LOSS.value(head))
            values.append(METRICS[name].value(head) if scorer.metric else None)
        return rank({"val_loss": _mean(losses), f"val_{name}": _mean(values)}, name)


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def chosen_outputs(tensors: Weights) -> Outputs | None:
    """Return the outputs among an `EpochChoice`'s tensors, or None if there are no tensors."""
    return Outputs(*(tensors[name] for name in Outputs._fields)) if tensors else None


def _groups(validation: Samples) -> NDArray[np.int64]:
    """Return each sample's group. The samples of one group must not choose for each other."""
    return validation.rows if validation.groups is None else validation.groups[validation.rows]
