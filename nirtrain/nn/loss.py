"""Losses. Each gives every sample's own loss and gradient; the optimizer takes the mean."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Formula, Recorder, Tensor
from nirtrain.backends.special import exp, log
from nirtrain.config.loss import CrossEntropyConfig, DistanceConfig, HuberConfig, LossConfig
from nirtrain.errors import SettingError


def one_hot(index: Any, label: Any, weight: Any, hit: Any, miss: Any) -> Any:
    return weight * np.where(index == label, hit, miss)


def shifted_exp(z: Any, top: Any) -> Any:
    return exp(z - top)


def cross_entropy(
    z: Any, top: Any, power: Any, total: Any, target: Any, target_total: Any
) -> tuple[Any, Any, Any]:
    probability = power / total
    return target * (log(total) - (z - top)), probability * target_total - target, probability


def mse(z: Any, target: Any, share: Any) -> tuple[Any, Any]:
    error = z - target
    return share * error * error, 2 * share * error


def mae(z: Any, target: Any, share: Any) -> tuple[Any, Any]:
    error = z - target
    return share * np.abs(error), np.where(error > 0, share, np.where(error < 0, -share, 0))


def huber(z: Any, target: Any, share: Any, delta: Any) -> tuple[Any, Any]:
    error = z - target
    slope = np.where(error > delta, delta, np.where(error < -delta, -delta, error))
    return share * slope * (error - 0.5 * slope), share * slope


DISTANCES: dict[str, Formula] = {"mse": mse, "mae": mae, "huber": huber}


@dataclass(frozen=True)
class Scored:
    losses: Tensor
    gradient: Tensor
    outputs: Tensor
    """Probabilities under cross-entropy, else the model's own outputs."""

    predictions: Tensor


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
    ops: Recorder,
    config: LossConfig,
    class_weights: NDArray[np.float64] | None,
    z: Tensor,
    target: Tensor,
) -> Scored:
    """Compare the model's outputs `z` with the targets. Regression has no `class_weights`."""
    outputs = z.shape[3]
    predictions, top = ops.argmax(z)
    if class_weights is not None:
        smoothing = config.label_smoothing if isinstance(config, CrossEntropyConfig) else 0.0
        index = ops.constant(np.arange(outputs, dtype=np.float64)[None])
        weight, miss = ops.constant(class_weights[None]), smoothing / outputs
        target = ops.map(one_hot, index, target, weight, 1 - smoothing + miss, miss)
    if isinstance(config, CrossEntropyConfig):
        power = ops.map(shifted_exp, z, top)
        terms, gradient, z = ops.map(
            cross_entropy, z, top, power, ops.sum_channels(power), target, ops.sum_channels(target)
        )
    else:
        settings = (config.delta,) if isinstance(config, HuberConfig) else ()
        terms, gradient = ops.map(DISTANCES[config.type], z, target, 1 / outputs, *settings)
    return Scored(ops.sum_channels(terms), gradient, z, predictions)
