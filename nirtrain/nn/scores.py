"""A shortcut from each score of a text column to the output that it was fitted for."""

import numpy as np

from nirtrain.data.samples import Fields
from nirtrain.graph.value import Value, constant
from nirtrain.nn.layer import Layer

CLASS_FACTOR = 2.0
"""The factor that takes the sum of a class's word and character scores to about a logit."""
QUANTITY_FACTOR = 0.5


def with_scores(layer: Layer, widths: list[int], x: Value, y: Value) -> Value:
    """Return the outputs `y`, plus each one's scores times learnt gains.

    `widths` counts each head's outputs. Scores that were fitted for other targets are passed over.
    """
    fields = layer.trace.fields
    goals, factors = _wiring(fields, widths)
    blocks = [block for block in fields.scores if len(block) == goals[-1] + 1]
    for number, block in enumerate(blocks):
        gain = layer.parameter(f"gain.{number}", (y.channels,), start=1)
        shares = constant(np.array(factors) * 2 / len(blocks))
        y = y + x.pick([block[goal] for goal in goals]) * (gain * shares)
    return y


def _wiring(fields: Fields, widths: list[int]) -> tuple[list[int], list[float]]:
    """Return, for each output, its score's place in a block, and the factor on that score."""
    goals: list[int] = []
    factors: list[float] = []
    for classes, width in zip(fields.targets, widths, strict=True):
        first = goals[-1] + 1 if goals else 0
        if not classes:
            goals += [first] * width
            factors += [QUANTITY_FACTOR] * width
        elif classes == 2:  # one score says how far the second class leads the first
            goals += [first, first]
            factors += [-CLASS_FACTOR / 2, CLASS_FACTOR / 2]
        else:
            goals += range(first, first + classes)
            factors += [CLASS_FACTOR] * classes
    return goals, factors
