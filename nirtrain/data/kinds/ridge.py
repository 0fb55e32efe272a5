"""Ridge regression from bags of tokens to the targets, once without each fold of the rows."""

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.kinds.goals import Goals
from nirtrain.data.kinds.tokens import SLOTS, Bags, Texts, pieces
from nirtrain.random import Stream

PENALTY = 1.5
TOLERANCE = 0.02
"""Of the residual, as a share of the first."""
MOST_STEPS = 100
AT_ONCE = 2**21
"""Characters."""

Floats = NDArray[np.float32]


def fit_ridge(texts: Texts, rarities: Floats, goals: Goals) -> Floats:
    """For each goal and fold, the weights of the slots. A bag's score is their sum over its norm.

    Much text is fitted a piece at a time. The weights so far are then the prior, each as firm as
    its own slot's data has made it.
    """
    found = np.zeros((len(goals.values), goals.folds.max() + 1, SLOTS), np.float32)
    precisions = PENALTY / rarities
    order = np.argsort(Stream(0).bits(len(texts)))
    for rows in (order[piece] for piece in pieces(texts[order], AT_ONCE)):
        bags = Bags.of(texts[rows])
        used, owners = bags.transposed()
        norms, variances = np.sqrt(bags.sums(rarities)), 1 / precisions[used]
        bags = Bags(np.searchsorted(used, np.arange(SLOTS))[bags.slots], bags.owners, bags.starts)
        for goal, fold in np.ndindex(found.shape[:2]):
            roots = np.sqrt(goals.weights[goal, rows] * (goals.folds[rows] != fold)).repeat(2)
            errors = goals.values[goal, rows].repeat(2) - bags.sums(found[goal, fold, used]) / norms
            change = _solved(bags, owners, roots / norms, variances, roots * errors)
            found[goal, fold, used] += change
        precisions[used] += owners.sums(1 / (norms * norms))
    return found


def _solved(bags: Bags, owners: Bags, scales: Floats, variances: Floats, errors: Floats) -> Floats:
    """By conjugate gradients on the dual, (X V X' + I) a = errors. The weights are V X' a."""

    def weights(dual: Floats) -> Floats:
        return np.asarray(variances * owners.sums(scales * dual))

    dual, rest, direction = np.zeros_like(errors), errors, errors
    size = first = (rest * rest).sum()
    for _ in range(MOST_STEPS):
        if size <= TOLERANCE**2 * first:
            break
        image = scales * bags.sums(weights(direction)) + direction
        step = size / (direction * image).sum()
        dual, rest = dual + step * direction, rest - step * image
        before, size = size, (rest * rest).sum()
        direction = rest + size / before * direction
    return weights(dual)
