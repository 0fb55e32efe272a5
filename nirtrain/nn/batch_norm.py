"""Batch normalization (Ioffe and Szegedy 2015) over fixed groups (Hoffer et al. 2017)."""

from typing import Any

import numpy as np

from nirtrain.backends.base import Tensor
from nirtrain.backends.special import identity
from nirtrain.config.model import BatchNormConfig
from nirtrain.nn.layer import Backward, Layer, Pass, Place, Slot


def squared_distance(x: Any, mean: Any) -> Any:
    return (x - mean) * (x - mean)


def about_group_mean(variance: Any, mean: Any, group_mean: Any) -> Any:
    return variance + squared_distance(mean, group_mean)


def inverse_deviation(variance: Any, eps: Any) -> Any:
    return 1 / np.sqrt(variance + eps)


def normalize(x: Any, mean: Any, inverse: Any, weight: Any, bias: Any) -> Any:
    return (x - mean) * inverse * weight + bias


def gradient_moments(dy: Any, x: Any, mean: Any, inverse: Any) -> tuple[Any, Any]:
    return dy, dy * (x - mean) * inverse


def input_gradient(
    dy: Any, x: Any, mean: Any, inverse: Any, weight: Any, mean_dy: Any, mean_product: Any
) -> Any:
    return (dy - mean_dy - (x - mean) * inverse * mean_product) * inverse * weight


def weighted(a: Any, b: Any, a_weight: Any, b_weight: Any) -> tuple[Any, Any]:
    return a * a_weight, b * b_weight


def move_towards(total: Any, running: Any, share: Any, momentum: Any) -> tuple[Any]:
    return (running + momentum * (total * share - running),)


class BatchNorm(Layer):
    def __init__(self, place: Place, config: BatchNormConfig) -> None:
        super().__init__(place, "batch_norm")
        self.config = config
        self.pixels = place.input[0] * place.input[1]
        shape = place.input[2:]
        self.slots = [
            Slot(f"{place.name}.weight", shape, "offset", start=1),
            Slot(f"{place.name}.bias", shape, "offset"),
            Slot(f"{place.name}.running_mean", shape, "statistic"),
            Slot(f"{place.name}.running_var", shape, "statistic", start=1),
        ]

    def counted(self, samples: int) -> int:
        """How many of a batch's samples move the running statistics."""
        return int(np.count_nonzero(self._values_in_group(samples) > 1))

    def _values_in_group(self, samples: int) -> Any:
        group = self.config.group
        sizes = np.minimum(group, samples - np.arange(samples) // group * group)
        return sizes[:, None] * self.pixels

    def forward(self, step: Pass, x: Tensor) -> tuple[Tensor, Backward]:
        ops, group = step.ops, self.config.group
        weight, bias, mean, variance = (ops.vector(step.values[slot.name]) for slot in self.slots)
        if step.training:
            own_mean = ops.mean_pixels(identity, x)
            own_variance = ops.mean_pixels(squared_distance, x, own_mean)
            [mean] = ops.mean_groups(group, own_mean)
            [variance] = ops.mean_groups(
                group, ops.map(about_group_mean, own_variance, own_mean, mean)
            )
        inverse = ops.map(inverse_deviation, variance, self.config.eps)

        def backward(dy: Tensor) -> Tensor:
            own_dy, own_product = ops.mean_pixels(gradient_moments, dy, x, mean, inverse)
            values = self._values_in_group(ops.samples)
            counts = ops.constant((values > 1) * 1.0)
            unbiased = ops.constant((values > 1) * values / np.maximum(values - 1, 1))
            pixels = ops.constant(np.full(values.shape, float(self.pixels)))
            sums = (
                *ops.map(weighted, own_product, own_dy, pixels, pixels),
                *ops.map(weighted, mean, variance, counts, unbiased),
            )
            for slot, terms in zip(self.slots, sums, strict=True):
                ops.column_sums(terms, step.gradients[slot.name])
            if not self.place.follows_learning:
                return None
            moments = ops.mean_groups(group, own_dy, own_product)
            return ops.map(input_gradient, dy, x, mean, inverse, weight, *moments)

        return ops.map(normalize, x, mean, inverse, weight, bias), backward
