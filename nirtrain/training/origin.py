"""Finds the layer in which a divergence began.

By the time that a loss is not finite, every weight may be NaN. Training is repeatable, so the
last steps are taken again, and this time watched. A run that does not diverge pays nothing.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.graph.gradients import backward
from nirtrain.graph.parameter import Parameter
from nirtrain.model.model import Model
from nirtrain.model.tensors import Tensors
from nirtrain.nn.layer import Layer
from nirtrain.training.feed import StepScores
from nirtrain.training.norms import norm
from nirtrain.training.trainer import Trainer

BLOWN_UP = 1000
"""A parameter's root mean square starts at 1 or less. Past this, it has left all useful range."""

Floats = NDArray[np.float64]


@dataclass
class OriginFound(Exception):
    """Ends the watched training."""

    sentence: str
    is_before_updates: bool
    """Whether the very first pass went wrong, in which case no rate is to blame."""


def watched_steps(
    trainer: Trainer,
    position: int,
    batch_size: int,
    rates: Floats,
    steps_done: int,
    momenta: Floats | None,
) -> StepScores:
    """Do what `Trainer.train` does, but raise `OriginFound` at the first step that goes wrong."""
    saved = {name: tensors.copy() for name, tensors in trainer.tensors.items()}
    scores = trainer.train(position, batch_size, rates, steps_done, momenta)
    size, layer = _largest_weights(trainer)
    if size <= BLOWN_UP and np.isfinite(scores.losses).all():
        return scores
    for name, tensors in trainer.tensors.items():
        tensors.copy_from(saved[name])
    del saved
    if len(rates) == 1:
        fault = f"were past {BLOWN_UP:,}" if math.isfinite(size) else "were not finite"
        in_update = f"{_named(layer)}, whose weights {fault}"
        in_pass = _origin_in_pass(trainer, position, batch_size)
        raise OriginFound(
            f"It began in {in_pass or in_update} at step {steps_done + 1:,}",
            is_before_updates=bool(in_pass) and steps_done == 0,
        )
    half = len(rates) // 2
    for part in slice(0, half), slice(half, len(rates)):
        start = position + part.start * batch_size
        done = steps_done + part.start
        some_momenta = None if momenta is None else momenta[part]
        watched_steps(trainer, start, batch_size, rates[part], done, some_momenta)
    raise AssertionError("the same steps went wrong together, and not in halves")


def most_grown(model: Model, weights: Tensors, seed: int) -> str | None:
    """Return a sentence on the layer whose weights are furthest above their initial scale."""
    initial = dict(model.network.initial_weights(seed))
    growths = []
    for layer in model.network.layers:
        names = [each.name for each in layer.parameters if each.is_learnable]
        start = math.hypot(*(norm(initial[name]) for name in names if name in initial))
        if start:
            growths.append((math.hypot(*map(norm, map(weights.read_packed, names))) / start, layer))
    if not growths:
        return None
    growth, layer = max(growths, key=lambda pair: pair[0])
    return f"The weights grew most in {_named(layer)}, to {growth:.3g} times their initial size"


def _largest_weights(trainer: Trainer) -> tuple[float, Layer]:
    """Return the largest root mean square of a parameter, and its layer.

    A parameter counts as infinite if it, or the optimizer's state for it, is not finite.
    """

    def size(parameter: Parameter) -> float:
        name = parameter.name
        arrays = [each.read_packed(name) for each in trainer.tensors.values() if name in each]
        if not all(np.isfinite(array).all() for array in arrays):
            return math.inf
        if name not in learned:
            return 0
        weights = trainer.model.weights.read_packed(name)
        return norm(weights) / math.sqrt(parameter.rows * parameter.columns)

    learned = {parameter.name for parameter in trainer.model.groups.all_learned}
    layers = trainer.model.network.layers
    sizes = [(size(parameter), layer) for layer in layers for parameter in layer.parameters]
    return max(sizes, key=lambda pair: pair[0])


def _origin_in_pass(trainer: Trainer, position: int, batch_size: int) -> str | None:
    """Return where a pass over the batch first gives what is not finite, if it does."""
    layers = trainer.trace.layers
    inputs = {at: layer.input for at, layer in enumerate(layers) if layer.input is not None}
    outputs = {at: layer.result for at, layer in enumerate(layers) if layer.result is not None}
    gradients = dict(backward(trainer.losses))
    last = outputs[max(outputs)]
    watched = [*inputs.values(), *outputs.values(), trainer.losses]
    watched += [gradients[x] for x in (*inputs.values(), last) if x in gradients]
    finite = trainer.are_finite(watched, position, batch_size)
    bad = {value for value, is_finite in zip(watched, finite, strict=True) if not is_finite}

    for at, output in outputs.items():
        if inputs[at] in bad and at:  # from a backbone, which is not watched layer by layer
            return f"{_named(layers[at - 1])}, whose output was not finite"
        if output in bad:
            return f"{_named(layers[at])}, whose output was not finite"
    if trainer.losses in bad or gradients.get(last) in bad:
        return f"the loss, though the output of {_named(layers[max(outputs)])} was finite"
    totals = trainer.summed_gradient(position, batch_size)
    for at in reversed(range(len(layers))):
        # A block comes after the layers inside it, and a fault of theirs reaches its input too.
        is_block = at > 0 and layers[at - 1].key[: len(layers[at].key)] == layers[at].key
        to_input = at in inputs and not is_block and gradients.get(inputs[at]) in bad
        if to_input or not _are_finite(totals, layers[at].parameters):
            return f"{_named(layers[at])}, whose gradient was not finite"
    return None


def _are_finite(tensors: Tensors, parameters: list[Parameter]) -> bool:
    arrays: list[NDArray[Any]] = [tensors[each.name] for each in parameters if each.name in tensors]
    return all(np.isfinite(array).all() for array in arrays)


def _named(layer: Layer) -> str:
    return f"{layer.name} ({layer.description})"
