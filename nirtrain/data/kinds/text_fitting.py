"""Learning the scores of a column of text from the training rows."""

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.kinds.goals import Goals
from nirtrain.data.kinds.learnt import Learnt
from nirtrain.data.kinds.out_of_fold import OutOfFold
from nirtrain.data.kinds.text_models import FoldModels, fit_models
from nirtrain.data.kinds.text_scores import WEIGHTS_AT_ONCE, TextScores, places_of
from nirtrain.data.kinds.tokens import SLOTS, Bags, Texts, pieces
from nirtrain.random import Stream


def fit_scores(texts: Texts, goals: Goals) -> tuple[TextScores, OutOfFold]:
    """Return the scores of the model of all rows, and those of each row's own fold."""
    slots, rarities = _rarities(texts)
    models = fit_models(texts, places_of(slots), rarities[:-1].astype(np.float32), goals)
    weights = np.pad(models.weights[:, -1], ((0, 0), (0, 1)))
    scores = TextScores(
        slots=Learnt(slots),
        table=Learnt(np.vstack([rarities, weights], dtype="<f2")),
        intercepts=Learnt(models.intercepts[:, -1].T.ravel()),
    )
    return scores, OutOfFold.of(texts, _corrections(texts, goals.folds, models, scores))


def stand_in_scores(texts: Texts, goals: int) -> TextScores:
    """Return scores of the right shape without a fit. Random weights keep different texts apart."""
    slots, rarities = _rarities(texts)
    table = np.zeros((1 + goals, len(rarities)), "<f2")
    table[0] = rarities
    table[1] = Stream(0).uniform(len(rarities))
    intercepts = np.zeros(2 * goals, np.float32)
    return TextScores(slots=Learnt(slots), table=Learnt(table), intercepts=Learnt(intercepts))


def _rarities(texts: Texts) -> tuple[NDArray[np.int32], NDArray[np.float16]]:
    """Return the slots in use, and the squared IDF of each, and last of a slot that is not."""
    counts = np.zeros(SLOTS, np.int64)
    for piece in pieces(texts):
        counts += np.bincount(Bags.of(texts[piece]).slots, minlength=SLOTS)
    slots = np.flatnonzero(counts).astype(np.int32)
    idf = 1 + np.log(len(texts) / np.maximum(np.append(counts[slots], 0), 2))
    return slots, np.square(idf).astype(np.float16)


def _corrections(
    texts: Texts, folds: NDArray[np.int8], models: FoldModels, scores: TextScores
) -> NDArray[np.float32]:
    """Return, for each text, its own fold's scores less the usual ones."""
    table = scores.table.array[:, :-1]
    corrections = np.empty((len(texts), 2 * scores.goals), np.float32)
    for fold in range(models.weights.shape[1] - 1):
        rows = np.flatnonzero(folds == fold)
        changes = np.vstack([table[:1], models.weights[:, fold] - table[1:]])
        shifts = models.intercepts[:, fold].T.ravel() - scores.intercepts.array
        for piece in pieces(texts[rows], WEIGHTS_AT_ONCE // len(table)):
            sums = Bags.of(texts[rows[piece]]).renumbered(scores.places).sums(changes)
            by_bag = (sums[1:] / np.sqrt(sums[:1])).T
            corrections[rows[piece]] = by_bag.reshape(-1, len(shifts)) + shifts
    return corrections
