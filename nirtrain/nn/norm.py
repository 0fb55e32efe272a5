"""Batch normalization."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.model import BatchNormConfig
from nirtrain.graph.ops import ByPlace
from nirtrain.graph.value import Value
from nirtrain.nn.layer import Layer, Measurement


def batch_norm(layer: Layer, config: BatchNormConfig, x: Value) -> Value:
    """Normalize (Ioffe and Szegedy 2015) over fixed groups of samples (Hoffer et al. 2017)."""
    weight = layer.parameter("weight", (x.channels,), start=1)
    bias = layer.parameter("bias", (x.channels,))
    mean = layer.parameter("running_mean", (x.channels,), role="statistic")
    variance = layer.parameter("running_var", (x.channels,), role="statistic", start=1)
    if all(map(layer.trains, layer.parameters[-2:])):
        mean, variance = x.moments(config.group)
        _measure(layer, config, x.pixels, mean, variance)
    return (x - mean) * (1 / (variance + config.eps).sqrt()) * weight + bias


def _measure(
    layer: Layer, config: BatchNormConfig, pixels: int, mean: Value, variance: Value
) -> None:
    """Have each step update the running statistics.

    The running variance is unbiased, so a group with one value for each channel is left out.
    """

    def in_group(samples: int) -> NDArray[Any]:
        first = np.arange(samples) // config.group * config.group
        values: NDArray[Any] = np.minimum(config.group, samples - first) * pixels
        return values

    def counts(samples: int) -> NDArray[Any]:
        return np.where(in_group(samples) > 1, 1.0, 0.0)

    def unbiased(samples: int) -> Any:
        return counts(samples) * in_group(samples) / np.maximum(in_group(samples) - 1, 1)

    measured = mean * Value(ByPlace(counts)), variance * Value(ByPlace(unbiased))
    values = dict(zip(layer.parameters[-2:], measured, strict=True))
    layer.trace.measurements.append(
        Measurement(values, config.momentum, lambda samples: int(counts(samples).sum()))
    )
