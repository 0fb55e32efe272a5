"""The recipe for a table, an array of features or tiny images, from its shape alone."""

import math
from dataclasses import replace

from nirtrain.data.kinds.goals import MANY_GOALS, goal_counts
from nirtrain.data.samples import Problem
from nirtrain.jobs.init.recipe import Line, Recipe

FEWEST_IN_FOLDS = 20
FOLDS_BY_CELLS = (100_000, 16), (2_000_000, 8), (math.inf, 4)
"""Pairs of a number of cells, and the number of folds for a table with at most that many."""
FEW_SAMPLES = 2000
SCREENED_SAMPLES = 1000
"""Fewer samples than this get `relevance` and `linear` in their embedding.

On so few, a network hardly finds the relevant columns or a straight line by itself.
"""
LONG_ENSEMBLES = range(20_000, 300_001)
"""The numbers of samples at which an ensemble scores as well with members of half the size."""
MANY_SAMPLES = 200_000
RATE = 0.005
STEPS = 1500
TEXT_STEPS = 800
MOST_BINS = 768
"""The most bins for all columns together. The first dense layer's cost grows with them."""


def choose_folds(samples: int, columns: int, groups: int) -> int | None:
    """Return how many folds to use. `groups` counts the sets of rows that must stay together."""
    if not FEWEST_IN_FOLDS <= samples < LONG_ENSEMBLES.stop or groups < 2:
        return None
    cells = samples * columns
    folds = next(count for most_cells, count in FOLDS_BY_CELLS if cells <= most_cells)
    return min(folds, groups)


def for_features(problem: Problem, samples: int, is_validated: bool) -> Recipe:
    are_many = samples >= MANY_SAMPLES
    is_flat = problem.shape[:2] == (1, 1)
    has_many_scores = _has_many_scores(problem)
    is_text_alone = has_many_scores and _is_text_alone(problem)
    is_screened = samples < SCREENED_SAMPLES and is_flat and not (problem.beside or has_many_scores)

    batch = min(max(2 ** round(math.log2(samples / 24)), 32), 512 if are_many else 256)
    steps = TEXT_STEPS if is_text_alone else STEPS
    epochs = min(max(round(steps * batch / samples), 10), 60 if is_screened else 150)
    # Weights shrink by this share in an epoch. Labels are noisier than quantities, and need more.
    shrinkage = 0.37 if problem.classifies else 0.03
    if is_text_alone:
        shrinkage /= 2
    decay = shrinkage / RATE / max(samples / batch, 20)

    units = 64 if samples in LONG_ENSEMBLES and problem.only_head else 128
    layers = [f"{{type: dense, units: {units}}}", "silu", "{type: dense, units: 96}", "relu"]
    if is_text_alone:  # the layers only correct the scores, for which one wide layer is best
        layers = ["{type: dense, units: 256}", "silu"]
    gain: list[Line] = []
    if is_flat:
        options = _bins(problem, samples)
        if is_text_alone:
            options = "text_scores: true, bins: 0, waves: 0"
        elif has_many_scores:
            unscored = replace(problem, fields=problem.fields.without_scores())
            options = f"text_scores: true, {_bins(unscored, samples)}"
        group = "match: layers.0.gain, lr_factor: 50"
        if is_screened:
            linear, gain_decay = (0.5, 0.1) if problem.classifies else (0.8, 0)
            options += f", relevance: true, linear: {linear}"
            group += f", weight_decay: {gain_decay}"
        layers.insert(0, f"{{type: embedding, {options}}}")
        gain = [(f"  groups: [{{{group}}}]", "a higher rate for each feature's scale")]
    training: list[Line] = [
        ("optimizer:", ""),
        ("  type: adamw", ""),
        ("  betas: [0.9, 0.99]", ""),
        (f"  weight_decay: {float(f'{decay:.2g}')}", ""),
        *gain,
        (f"lr: {{base: {RATE}, schedule: {{type: wsd, decay: 0.7}}}}", ""),
        (f"minibatch: {batch}", ""),
        (f"average: {0.998 if are_many else 0.97}", "use a moving average of the weights"),
    ]
    are_few = samples < FEW_SAMPLES  # so a validation score is rough
    if is_validated:
        patience = max(epochs // (2 if are_few else 4), 3)
        training.append((f"early_stopping: {{patience: {patience}}}", ""))
    # Members gain from starting far apart, but many noisy labels are learnt best from near zero.
    starts_small = problem.beside or has_many_scores or (problem.classifies and not are_few)
    start = [("init: lecun", "")] if starts_small else []
    return Recipe(epochs, [], layers, training, start)


def _has_many_scores(problem: Problem) -> bool:
    """Return whether a text column has a score for each of many classes, tags or quantities."""
    goals = sum(goal_counts(problem.fields.targets))
    return goals >= MANY_GOALS and any(len(block) == goals for block in problem.fields.scores)


def _is_text_alone(problem: Problem) -> bool:
    """Return whether all the features are text's: two blocks of scores, and a length, for each."""
    blocks = problem.fields.scores
    return not problem.beside and problem.shape[2] == sum(map(len, blocks)) + len(blocks) // 2


def _bins(problem: Problem, samples: int) -> str:
    """Return the embedding's options for bins. More rows get more, and a wide table none."""
    room = MOST_BINS // max(len(problem.fields.numbers), 1)
    if room < 4:
        return "bins: 0, waves: 0"
    if samples in LONG_ENSEMBLES and problem.only_head:
        room = max(room // 2, 4)
    bins = round(samples ** (1 / 3) * (1.1 if problem.classifies else 1.4))
    fewest = 18 if problem.fields.time is None else 48  # for holidays, and the latest level
    return f"bins: {min(max(bins, fewest), room, 128)}"
