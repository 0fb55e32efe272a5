"""Losses. Each gives every sample's own; the optimizer takes the mean."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.loss import CrossEntropyConfig, DistanceConfig, HuberConfig, LossConfig
from nirtrain.errors import SettingError
from nirtrain.graph.value import Value, constant, where


@dataclass(frozen=True)
class Scored:
    losses: Value
    outputs: Value
    """Probabilities under cross-entropy, else the model's own outputs."""

    predictions: Value


def choose_loss(config: LossConfig | None, classes: int | None) -> LossConfig:
    if config is None:
        return CrossEntropyConfig() if classes else DistanceConfig(type="mse")
    if isinstance(config, CrossEntropyConfig) and not classes:
        raise SettingError(
            ("loss",),
            "cross_entropy needs classes, but the target is a number; "
            "use mse, mae or huber, or set `data.task: classification`",
        )
    return config


def balanced_weights(class_counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """Inverse frequencies that average 1 over the samples. An unseen class weighs 1."""
    share = class_counts.sum() / np.count_nonzero(class_counts)
    return np.where(class_counts > 0, share / np.maximum(class_counts, 1), 1.0)


def score(
    config: LossConfig, class_weights: NDArray[np.float64] | None, z: Value, target: Value
) -> Scored:
    """Compare the model's outputs `z` with the targets. Regression has no `class_weights`."""
    predictions, top = z.largest()
    if class_weights is not None:
        smoothing = config.label_smoothing if isinstance(config, CrossEntropyConfig) else 0.0
        is_target, miss = constant(np.arange(z.channels)).equals(target), smoothing / z.channels
        target = constant(class_weights) * where(is_target, 1 - smoothing + miss, miss)
    if isinstance(config, CrossEntropyConfig):
        power = (z - top).exp()
        total = power.sum("channels")
        terms = target * (total.log() - (z - top))
        return Scored(terms.sum("channels"), power / total, predictions)
    return Scored(_distance(config, z - target).mean("channels"), z, predictions)


def _distance(config: DistanceConfig | HuberConfig, error: Value) -> Value:
    if isinstance(config, HuberConfig):
        size, delta = error.abs(), config.delta
        return where(size < delta, 0.5 * error * error, delta * (size - 0.5 * delta))
    return error * error if config.type == "mse" else error.abs()
