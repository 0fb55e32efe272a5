"""The recipe for a table or an array of features, from its shape alone."""

import math

from nirtrain.data.samples import Problem
from nirtrain.jobs.init.recipe import Line, Recipe

FEWEST_IN_FOLDS = 20


def choose_folds(samples: int, groups: int) -> int | None:
    """`groups` counts the sets of samples that no split may part."""
    if samples < FEWEST_IN_FOLDS or groups < 2:
        return None
    return min(8 if samples <= 100_000 else 4 if samples <= 300_000 else 2, groups)


def for_features(problem: Problem, samples: int, is_validated: bool) -> Recipe:
    batch = min(max(2 ** round(math.log2(samples / 24)), 32), 256)
    epochs = min(max(round(1500 * batch / samples), 8), 150)
    hidden = ["{type: dense, units: 128}", "silu", "{type: dropout, rate: 0.1}"]
    training: list[Line] = [
        ("optimizer: {type: adamw, betas: [0.9, 0.95], weight_decay: 0.02}", ""),
        ("lr:", ""),
        ("  base: 0.01", ""),
        ("  schedule: {type: wsd, decay: 0.5}", ""),
        (f"minibatch: {batch}", ""),
        ("average: 0.98", "of the weights over the last steps"),
    ]
    if is_validated:
        training.append((f"early_stopping: {{patience: {max(epochs // 4, 4)}}}", ""))
    return Recipe(epochs, [], ["embedding", *hidden * 2], training)
