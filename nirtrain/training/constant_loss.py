"""The loss of a guess that ignores the inputs, under any loss, including a plug-in's."""

import math

import numpy as np

from nirtrain.backends import open_backend
from nirtrain.data.samples import Head, Problem, Samples
from nirtrain.graph.value import field_of
from nirtrain.model.forward import Forward, power_of_two
from nirtrain.model.tensors import Tensors
from nirtrain.nn.loss import score_heads

MOST_SAMPLES = 4096
MOST_VALUES = 2**20
RAREST_SHARE = 1e-6


def constant_losses(samples: Samples, problem: Problem) -> list[float]:
    """Return each head's mean loss on some of its labelled samples, or NaN if it has none."""
    assert samples.targets is not None
    most = power_of_two(min(MOST_SAMPLES, MOST_VALUES / problem.outputs))
    chosen = slice(None, None, math.ceil(len(samples) / most))
    labels = samples.targets[samples.rows[chosen]].reshape(-1, len(problem.heads))

    # The guess is fed in as the inputs of a network that has no layers.
    guess = np.concatenate([_usual_outputs(head) for head in problem.heads]).astype(np.float32)
    shape = (1, 1, len(guess))
    identity = Problem(shape, problem.heads, np.zeros(len(guess)), np.ones(len(guess), np.float32))
    scored = score_heads(identity, field_of("inputs", shape))
    no_weights = Tensors([], open_backend("numpy"))
    forward = Forward([scored.losses], no_weights, identity, "float32", most, (1, most))
    [losses] = forward(np.tile(guess, (len(labels), 1, 1, 1)), targets=labels)

    weights = samples.shares()[chosen, None] * ~np.isnan(labels)
    with np.errstate(invalid="ignore"):
        return list((losses * weights).sum(axis=0) / weights.sum(axis=0))


def _usual_outputs(head: Head) -> list[float]:
    """Return the logits of the classes' shares, or else zeros: a standardized target's mean."""
    if not (head.classes and head.has_probabilities):
        return [0.0] * head.outputs
    total = sum(head.class_counts)
    return [math.log(max(count / total, RAREST_SHARE)) for count in head.class_counts]
