"""The recipe for a table or an array of features, from its shape alone."""

import math

from nirtrain.data.samples import Problem
from nirtrain.jobs.init.recipe import Line, Recipe

FEWEST_IN_FOLDS = 20
RATE = 0.005
STEPS = 1500
MOST_BINS = 768
"""Of all the numbers together: the first dense layer's cost grows with it."""


def choose_folds(samples: int, groups: int) -> int | None:
    """`groups` counts the sets of samples that no split may part."""
    if not FEWEST_IN_FOLDS <= samples <= 300_000 or groups < 2:
        return None
    return min(8 if samples <= 100_000 else 4, groups)


def for_features(problem: Problem, samples: int, is_validated: bool) -> Recipe:
    batch = min(max(2 ** round(math.log2(samples / 24)), 32), 256 if samples < 200_000 else 512)
    epochs = min(max(round(STEPS * batch / samples), 10), 150)
    # Weights shrink by this share in an epoch. Labels are noisier than quantities, and need more.
    shrinkage = 0.25 if problem.classes else 0.02
    decay = shrinkage / RATE / max(samples / batch, 20)
    activation = "relu" if samples >= 2000 else "silu"
    layers = [_embedding(problem, samples)]
    for units in 128, 96:
        layers += [f"{{type: dense, units: {units}}}", activation]
    training: list[Line] = [
        ("optimizer:", ""),
        ("  type: adamw", ""),
        ("  betas: [0.9, 0.99]", ""),
        (f"  weight_decay: {float(f'{decay:.2g}')}", ""),
        ("  groups: [{match: layers.0.gain, lr_factor: 50}]", "useful features gain weight fast"),
        (f"lr: {{base: {RATE}, schedule: {{type: wsd, decay: 0.7}}}}", ""),
        (f"minibatch: {batch}", ""),
        ("average: 0.97", "of the weights over the last steps"),
    ]
    if is_validated:
        training.append((f"early_stopping: {{patience: {max(epochs // 4, 3)}}}", ""))
    return Recipe(epochs, [], layers, training, [("init: lecun", "")])


def _embedding(problem: Problem, samples: int) -> str:
    """More rows can fill more bins. A very wide table has only its numbers as they are."""
    room = MOST_BINS // max(len(problem.fields.numbers), 1)
    if room < 4:
        return "{type: embedding, bins: 0, waves: 0}"
    return f"{{type: embedding, bins: {min(max(round(1.4 * samples ** (1 / 3)), 18), room, 128)}}}"
