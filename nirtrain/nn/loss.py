"""Losses. Each gives one number for every sample, and the optimizer takes the mean."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.window import Shape
from nirtrain.config.formulas import LossFormula
from nirtrain.config.loss import (
    CrossEntropyConfig,
    DistanceConfig,
    HuberConfig,
    LossConfig,
    PoissonConfig,
    QuantileConfig,
)
from nirtrain.data.samples import Head, Problem
from nirtrain.data.units import Units
from nirtrain.errors import FormulaError, SettingError
from nirtrain.graph.gradients import gradients
from nirtrain.graph.parameter import Parameter
from nirtrain.graph.value import Value, constant, field_of, joined, matrix_of, where
from nirtrain.nn.layer import require_result
from nirtrain.plugins.blame import blaming

LEAST_RATIO = 1e-12
"""Stands for a count of 0 inside a logarithm."""

LARGEST_LOG_RATIO = 40


@dataclass(frozen=True)
class Scored:
    losses: Value
    outputs: Value
    """Probabilities under cross-entropy, scores for other classes, or standardized values."""

    predictions: Value


def choose_loss(config: LossConfig | None, problem: Problem) -> Problem:
    """Give each head the config's loss if that suits it, or else the usual loss of its task."""
    has_numbers = not problem.classifies
    misfits = [config and _misfit(config, head, has_numbers) for head in problem.heads]
    if config and all(misfits):
        raise SettingError(("loss",), f"{config.type} needs {misfits[0]}")

    def chosen(head: Head, misfit: object) -> Head:
        usual = CrossEntropyConfig() if head.classes else DistanceConfig(type="mse")
        return replace(head, loss=usual if misfit or not config else config)

    return replace(problem, heads=list(map(chosen, problem.heads, misfits)))


def _misfit(config: LossConfig, head: Head, has_numbers: bool) -> str | None:
    """Return what the loss needs, if it does not suit this target."""
    if isinstance(config, LossFormula):
        task = "classification" if head.classes else "regression"
        if config.task == task:
            return None
        return f'a {config.task} target; if it suits {task}, give its decorator task="{task}"'
    if isinstance(config, CrossEntropyConfig) and not head.classes:
        return (
            "classes, but the target is a number; "
            "use mse, mae or huber, or set `data.task: classification`"
        )
    is_for_numbers = isinstance(config, PoissonConfig | QuantileConfig) or has_numbers
    if not isinstance(config, CrossEntropyConfig) and is_for_numbers and head.classes:
        return "a number, but the target is classes; set `data.task: regression`"
    if isinstance(config, PoissonConfig):
        if head.is_forecast:
            return "a target that is not scaled for each series; under data.horizon, use mse"
        if head.units.log_shift is not None:
            return "the target as it is, and takes logarithms itself; remove data.target_scale"
        if not (head.units.never_negative and head.units.mean > 0):
            return "a target that is never negative, and not always 0; use mse"
    return None


def class_weights(head: Head) -> NDArray[np.float64]:
    """Return each class's weight in the loss.

    Balanced weights are inverse frequencies that average 1 over the samples. An unseen class has 1.
    """
    counts = np.array(head.class_counts)
    if not (isinstance(head.loss, CrossEntropyConfig) and head.loss.class_weight and counts.any()):
        return np.ones(head.outputs)
    share = counts.sum() / np.count_nonzero(counts)
    return np.asarray(share / np.where(counts > 0, counts, share))


def score_heads(problem: Problem, z: Value) -> Scored:
    """Compare the outputs `z` with the field "targets".

    Each head has one channel of the losses, and one of the predictions.
    """
    if problem.only_head:
        return score(problem.only_head, z, field_of("targets"))
    targets = field_of("targets", (1, 1, len(problem.heads)))
    parts = []
    first = 0
    # Heads that share a formula lie side by side, so a thousand tags cost one pass.
    for _, alike in groupby(problem.heads, _formula):
        head, *others = alike
        count = 1 + len(others)
        start = problem.spans[first].start
        outputs = z.pick(range(start, start + count * head.outputs))
        target = targets.pick(range(first, first + count))
        first += count
        is_labelled = target.equals(target)
        found = _score_alike(head, outputs, where(is_labelled, target, 0))
        parts.append((where(is_labelled, found.losses, 0), found.outputs, found.predictions))
    return Scored(*map(joined, zip(*parts, strict=True)))


def _score_alike(head: Head, z: Value, target: Value) -> Scored:
    """Score several heads that share a formula. `target` has a channel for each of them."""
    count = target.channels
    if head.classes != 2 or head.loss != CrossEntropyConfig():
        found = score(head, z.reshape((1, count, head.outputs)), target.reshape((1, count, 1)))
        return Scored(*(value.reshape((1, 1, value.size)) for value in vars(found).values()))
    # As pixels of two channels each, tags would leave most of every vector empty.
    lead = z.pick(range(1, 2 * count, 2)) - z.pick(range(0, 2 * count, 2))
    wins = lead > 0
    odds = where(wins, -lead, lead).exp()
    losses = (1 + odds).log() + where(wins, lead, 0) - target * lead
    both = joined([where(wins, odds, 1) / (1 + odds), where(wins, 1, odds) / (1 + odds)])
    in_pairs = np.arange(2 * count).reshape(2, -1).T.ravel().tolist()
    return Scored(losses, both.pick(in_pairs), where(wins, 1, 0))


def _formula(head: Head) -> object:
    units = head.units if isinstance(head.loss, PoissonConfig) else None
    return head.loss, head.classes, units, class_weights(head).tolist()


def score(head: Head, z: Value, target: Value) -> Scored:
    """Compare the model's outputs `z` with the targets."""
    config = head.loss
    predictions, top = z.largest()
    if isinstance(config, LossFormula):
        if not head.classes:
            return Scored(formula_losses(config, z, target), z, predictions)
        one_hot = where(constant(np.arange(z.channels)).equals(target), 1, 0)
        return Scored(formula_losses(config, z, one_hot), z.softmax(), predictions)
    if head.classes:
        smoothing = config.label_smoothing if isinstance(config, CrossEntropyConfig) else 0.0
        is_target = constant(np.arange(z.channels)).equals(target)
        miss = smoothing / z.channels
        target = constant(class_weights(head)) * where(is_target, 1 - smoothing + miss, miss)
    if isinstance(config, CrossEntropyConfig):
        power = (z - top).exp()
        total = power.sum("channels")
        terms = target * (total.log() - (z - top))
        return Scored(terms.sum("channels"), power / total, predictions)
    if isinstance(config, PoissonConfig):
        return Scored(_deviance(head.units, z, target), _poisson_mean(head.units, z), predictions)
    if isinstance(config, QuantileConfig):
        level = constant(np.array(head.levels))
        excess = target - z
        losses = excess * where(excess > 0, level, level - 1)
        return Scored(losses.mean("channels"), z, predictions)
    assert config
    return Scored(_distance(config, z - target).mean("channels"), z, predictions)


def formula_losses(config: LossFormula, outputs: Value, target: Value) -> Value:
    """Return each sample's loss, by a user's function."""
    with blaming(config, ("loss",)):
        function = partial(type(config).function, **config.keyword_values)
        losses: Value = function(outputs, target)
        require_result(losses, outputs, "outputs")
        require_result(losses, target, "target")
        if losses.shape != (*outputs.shape[:2], 1):
            raise FormulaError(
                f"a loss gives one number for each sample, and this gives {losses.shape}; "
                'end it with .sum("channels") or .mean("channels")'
            )
        if not _has_gradient(function, outputs.shape):
            raise FormulaError(
                "the loss has no gradient, so nothing would be learnt; `outputs` reach it only "
                "through a comparison, `round` or `detach`"
            )
    return losses.broadcast(losses.shape)


def _has_gradient(function: Callable[[Value, Value], Value], shape: Shape) -> bool:
    """Return whether a loss passes any gradient back to the outputs."""
    gain = matrix_of(Parameter("gain", (1,), "bias"), learned=True)
    return bool(gradients(function(field_of("outputs", shape) * gain, field_of("target", shape))))


def in_series_units(problem: Problem, outputs: Value) -> Value:
    """Return the outputs. A forecast's are in spreads from its first guess, and become values."""
    at = problem.fields.guess
    if at is None:
        return outputs
    x = field_of("inputs", problem.shape)
    count = outputs.channels
    return x.pick([at] * count) + outputs * x.pick([at + 1] * count)


def linked(problem: Problem, z: Value) -> Value:
    """Return the outputs, with each Poisson head's turned into its standardized mean."""
    if not any(isinstance(head.loss, PoissonConfig) for head in problem.heads):
        return in_series_units(problem, z)
    parts = [z.pick(range(span.start, span.stop)) for span in problem.spans]
    return joined(
        [
            _poisson_mean(head.units, part) if isinstance(head.loss, PoissonConfig) else part
            for head, part in zip(problem.heads, parts, strict=True)
        ]
    )


def _poisson_mean(units: Units, z: Value) -> Value:
    """Return the predicted mean. It is standardized, as a regression's outputs always are."""
    log_ratio = (z * _spread(units)).clip(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO)
    return (log_ratio.exp() - 1) * (units.mean / units.std)


def _deviance(units: Units, z: Value, target: Value) -> Value:
    """Return the Poisson deviance of ratios to the target's mean, so that no unit matters."""
    spread = _spread(units)
    ratio = (1 + target * (units.std / units.mean)).clip(LEAST_RATIO, 1e30)
    log_ratio = z * spread
    return (log_ratio.exp() - ratio - ratio * (log_ratio - ratio.log())) * (2 / spread**2)


def _spread(units: Units) -> float:
    """Return the factor from an output to the logarithm of a count.

    That logarithm hardly varies for large counts, while a model's outputs vary by about 1.
    """
    return min(units.std / units.mean, 1.0)


def _distance(config: DistanceConfig | HuberConfig, error: Value) -> Value:
    if isinstance(config, HuberConfig):
        size = error.abs()
        delta = config.delta
        return where(size < delta, 0.5 * error * error, delta * (size - 0.5 * delta))
    return error * error if config.type == "mse" else error.abs()
