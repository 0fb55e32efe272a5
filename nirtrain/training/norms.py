"""Each parameter's weight, gradient and update norm, for `measure_norms`."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.model.tensors import Tensors
from nirtrain.schedules.annealing import Floats
from nirtrain.schedules.steps import Steps
from nirtrain.training.feed import StepScores
from nirtrain.training.trainer import Trainer

Norms = dict[str, dict[str, float]]
"""The Euclidean norms of each parameter's "weight", "gradient" and "update", by its name."""

MEASURES = "weight", "gradient", "update"
SMALLEST_SUM = 1e-25
"""A smaller sum may have lost squares that float32 cannot hold."""


def norm(values: NDArray[Any]) -> float:
    """Return the Euclidean norm. NumPy's pairwise sum keeps seven digits even in float32."""
    with np.errstate(over="ignore"):
        total = float(np.square(values).sum())
    if not SMALLEST_SUM < total < math.inf:
        total = float(np.square(values, dtype=np.float64).sum())
    return math.sqrt(total)


def step_to_measure(epoch: Steps, first: int, end: int, earlier: Norms) -> int | None:
    """Return which of an epoch's steps from `first` to before `end` to measure, if any.

    It is the last with a full batch, as a short batch's noisier gradient would show as a jump.
    A short one serves only if the line of scores has no `earlier` norms.
    """
    full = np.flatnonzero(epoch.sizes[first:end] == epoch.full_sizes[first:end])
    if len(full):
        return first + int(full[-1])
    return None if earlier else end - 1


def measured_step(
    trainer: Trainer,
    position: int,
    batch_size: int,
    rates: Floats,
    steps_done: int,
    momenta: Floats | None,
) -> tuple[StepScores, Norms]:
    """Take one step. Also return the norms of its mean gradient, and of the change that it made."""
    weights = trainer.model.weights
    before = {
        each.name: weights.read_packed(each.name) for each in trainer.model.groups.all_learned
    }
    norms: Norms = {}

    def measure(totals: Tensors) -> None:
        for name in before:
            norms[name] = {"gradient": norm(totals.read_packed(name)) / batch_size}

    scores = trainer.train(position, batch_size, rates, steps_done, momenta, measure)
    for name, change in before.items():
        with np.errstate(all="ignore"):  # the caller reports a divergence
            change -= weights.read_packed(name)
        norms[name]["update"] = norm(change)
    return scores, norms


def add_weights(norms: Norms, weights: Tensors) -> None:
    for name, measured in norms.items():
        measured["weight"] = norm(weights.read_packed(name))


def mean_over_members(members: Sequence[Norms], order: Sequence[str]) -> Norms:
    """Return the members' mean norms to seven digits, with the parameters in the given order."""

    def mean(name: str, measure: str) -> float:
        return float(f"{fmean(norms[name][measure] for norms in members):.7g}")

    names = [name for name in order if name in members[0]]
    return {name: {measure: mean(name, measure) for measure in MEASURES} for name in names}
