"""Linear models from bags of tokens to the goals: one without each fold, and one of all rows."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.cpu.memory import aligned_zeros
from nirtrain.backends.linear import MODELS, Models, SparseRows, descend
from nirtrain.data.kinds.goals import Goals
from nirtrain.data.kinds.tokens import Bags, Texts, pieces
from nirtrain.data.limits import check_memory
from nirtrain.random import Stream

EPOCHS = 8
EVIDENCE = 2 / 3
"""The amount that a sample of an earlier piece adds to the precision of its tokens' weights."""
AT_ONCE = 2**21
"""The number of characters that are fitted together."""

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class FoldModels:
    """A bag's score is the sum of its tokens' weights over its norm, plus an intercept."""

    weights: Floats
    """The shape is (goals, folds + 1, tokens). Each model leaves out one fold, except the last."""
    intercepts: Floats
    """The shape is (goals, folds + 1, 2): an intercept for words, and one for characters."""


@dataclass(frozen=True)
class Loss:
    cost: float
    """The weight of a sample's squared error, against that of the model's squared norm."""
    is_hinge: bool
    intercept_precision: float


RIDGE = Loss(2 / 3, is_hinge=False, intercept_precision=np.inf)
"""The loss for standardized quantities, which need no intercept."""
SQUARED_HINGE = Loss(1.5, is_hinge=True, intercept_precision=1)


def fit_models(
    texts: Texts, places: NDArray[np.int32], rarities: Floats, goals: Goals
) -> FoldModels:
    """Fit the models. `places` numbers the slots in use, and `rarities` has one for each number."""
    # The two intercepts are features after the tokens.
    shape = len(goals.values), goals.fold_count + 1, len(rarities) + 2
    check_memory("data.text", 12 * math.prod(shape), "train on fewer classes, or on less text")
    found = np.empty(shape, np.float32)
    for loss in RIDGE, SQUARED_HINGE:
        chosen = np.flatnonzero(goals.hinges == loss.is_hinge)
        if len(chosen):
            blocks = _fit_blocks(texts, places, rarities, goals, chosen, loss)
            for model, (goal, fold) in enumerate(product(chosen, range(shape[1]))):
                found[goal, fold] = blocks[model // MODELS, :, model % MODELS]
    return FoldModels(found[..., :-2], found[..., -2:])


def _fit_blocks(
    texts: Texts,
    places: NDArray[np.int32],
    rarities: Floats,
    goals: Goals,
    chosen: NDArray[np.intp],
    loss: Loss,
) -> Floats:
    """Return (blocks, features, MODELS): a lane for each model of each chosen goal.

    Much text is fitted a piece at a time. The weights so far are then the prior, each as firm as
    its own token's data has made it.
    """
    per_goal = goals.fold_count + 1
    count = len(chosen) * per_goal
    # Lanes past the last model repeat the first ones.
    lanes = np.arange(-(-count // MODELS) * MODELS).reshape(-1, MODELS) % count
    precisions = np.append(1 / rarities, [loss.intercept_precision] * 2)
    weights = aligned_zeros(lanes.size * len(precisions)).reshape(len(lanes), -1, MODELS)

    shuffled = np.argsort(Stream(0).bits(len(texts)))
    for piece in pieces(texts[shuffled], AT_ONCE):
        rows = shuffled[piece]
        samples = _samples(Bags.of(texts[rows]).renumbered(places), rarities, precisions)
        order = _visiting_order(2 * len(rows))
        for block, of_block in zip(weights, lanes, strict=True):
            goal, fold = np.divmod(of_block, per_goal)
            descend(samples, _models(block, goals, chosen[goal], fold, rows, loss), order)
        evidence = np.bincount(samples.features, samples.values * samples.values, len(precisions))
        precisions += EVIDENCE * evidence
    return weights


def _samples(bags: Bags, rarities: Floats, precisions: NDArray[np.float64]) -> SparseRows:
    """Make a sample of each bag. A text's two bags share no feature, so they are fitted apart."""
    count = len(bags.starts)
    scales = (1 / np.sqrt(bags.sums(rarities))).astype(np.float32)
    intercepts = len(rarities) + np.arange(count) % 2
    features = np.insert(bags.slots, bags.starts, intercepts)
    values = np.insert(scales[bags.owners], bags.starts, 1)
    pushes = values / precisions.astype(np.float32)[features]
    starts = np.append(bags.starts + np.arange(count), len(features))
    curvatures = np.add.reduceat(values * pushes, starts[:-1])
    return SparseRows(starts, features.astype(np.int32), values, pushes, curvatures)


def _visiting_order(samples: int) -> NDArray[np.int64]:
    streams = (Stream(0).child("text", epoch) for epoch in range(EPOCHS))
    return np.concatenate([np.argsort(stream.bits(samples)) for stream in streams])


def _models(
    weights: Floats,
    goals: Goals,
    goal: NDArray[np.intp],
    fold: NDArray[np.intp],
    rows: NDArray[np.intp],
    loss: Loss,
) -> Models:
    """Return one block's models, given each lane's goal and the fold that it leaves out."""
    is_trained_on = goals.folds[rows, None] != fold
    costs = goals.weights[goal, rows[:, None]] * is_trained_on * np.float32(loss.cost)
    return Models(
        weights=weights,
        duals=np.zeros((2 * len(rows), MODELS), np.float32),
        targets=goals.values[goal, rows[:, None]].repeat(2, axis=0),
        costs=costs.repeat(2, axis=0),
        hinges=np.full(MODELS, loss.is_hinge, np.float32),
    )
