"""Each parameter's weight, gradient and update norm, for `measure_norms`.

The gradient comes from a pass of its own, so the step itself is the same as without measuring.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.model.tensors import Tensors
from nirtrain.schedules.steps import Steps
from nirtrain.training.trainer import Trainer

Norms = dict[str, dict[str, float]]
"""By a parameter's name, the Euclidean norm of its "weight", "gradient" and "update"."""

MEASURES = "weight", "gradient", "update"


def norm(values: NDArray[Any]) -> float:
    return math.sqrt(np.square(values, dtype=np.float64).sum())


def step_to_measure(epoch: Steps, first: int, end: int, earlier: Norms) -> int | None:
    """Return which of an epoch's steps from `first` to before `end` to measure, if any.

    It is the last with a full batch, as a short batch's noisier gradient would show as a jump.
    A short one serves only if the line of scores has no `earlier` norms.
    """
    full = np.flatnonzero(epoch.sizes[first:end] == epoch.full_sizes[first:end])
    if len(full):
        return first + int(full[-1])
    return None if earlier else end - 1


class MeasuredStep:
    """Make one before a step, and ask for its `norms` after it."""

    def __init__(self, trainer: Trainer, position: int, batch_size: int) -> None:
        self._weights = trainer.model.weights
        totals = trainer.summed_gradient(position, batch_size)
        names = [parameter.name for parameter in trainer.model.groups.all_learned]
        self._gradients = {name: norm(totals.read_packed(name)) / batch_size for name in names}
        self._before = {name: self._weights.read_packed(name) for name in names}

    def norms(self) -> Norms:
        """Return the norms of the batch's mean gradient, and of the change that the step made."""
        found = {}
        for name, before in self._before.items():
            with np.errstate(all="ignore"):  # a divergence is reported by the caller
                update = self._weights.read_packed(name) - before
            found[name] = {"gradient": self._gradients[name], "update": norm(update)}
        return found


def add_weights(norms: Norms, weights: Tensors) -> None:
    for name, measured in norms.items():
        measured["weight"] = norm(weights.read_packed(name))


def mean_over_members(members: Sequence[Norms], order: Sequence[str]) -> Norms:
    """Return the members' mean norms to seven digits, with the parameters in the given order."""

    def mean(name: str, measure: str) -> float:
        return float(f"{fmean(norms[name][measure] for norms in members):.7g}")

    names = [name for name in order if name in members[0]]
    return {name: {measure: mean(name, measure) for measure in MEASURES} for name in names}
