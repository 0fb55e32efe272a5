"""The JAX function that matches a layer list. Batch norm spans the whole batch."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from benchmarks.layers import Layer

Tree = Any

_ACTIVATIONS = {
    "relu": jax.nn.relu,
    "leaky_relu": jax.nn.leaky_relu,
    "sigmoid": jax.nn.sigmoid,
    "tanh": jnp.tanh,
    "silu": jax.nn.silu,
    "gelu": partial(jax.nn.gelu, approximate=False),
}


def initialize(layers: Sequence[Layer], chance: np.random.Generator) -> tuple[Tree, Tree]:
    """Weights within PyTorch's default range, and batch norm's running statistics."""
    weights: list[Any] = []
    statistics: list[Any] = []
    for layer in layers:
        channels = layer.output[2]
        zeros, ones = np.zeros(channels, np.float32), np.ones(channels, np.float32)
        own, running = None, None
        if layer.kind == "attention":
            kernels = chance.uniform(-1, 1, (4, channels, channels)) / math.sqrt(channels)
            own = [(kernel.astype(np.float32), zeros) for kernel in kernels]
        elif layer.kind == "positions":
            own = 0.02 * chance.standard_normal(layer.input, np.float32)
        elif layer.kind == "layer_norm":
            own = ones, zeros
        elif layer.fan_in:
            image = (layer.window, layer.window, layer.input[2] // layer.groups)
            shape = (*(image if layer.kind == "conv" else (layer.fan_in,)), channels)
            kernel = chance.uniform(-1, 1, shape) / math.sqrt(layer.fan_in)
            own = kernel.astype(np.float32), zeros if layer.options.get("bias", True) else None
        elif layer.kind == "batch_norm":
            own, running = (ones, zeros), (zeros, ones)
        elif layer.kind == "embedding":
            own = chance.standard_normal((2, layer.options["waves"], layer.input[2]), "f"), zeros
        elif layer.kind == "residual":
            inner, running = initialize(layer.inner, chance)
            own = inner, initialize([layer.shortcut], chance)[0][0] if layer.shortcut else None
        weights.append(own)
        statistics.append(running)
    return weights, statistics


def apply(
    layers: Sequence[Layer], weights: Tree, statistics: Tree, x: Array, key: Array | None
) -> tuple[Array, Tree]:
    """The outputs and the new statistics; without a key, in evaluation mode."""
    moved = []
    for index, (layer, own, running) in enumerate(zip(layers, weights, statistics, strict=True)):
        match layer.kind:
            case "dense" | "conv":
                x = _product(layer, own, x)
            case "max_pool" | "avg_pool":
                x = _pool(layer, x, training=key is not None)
            case "embedding":
                x = _embedding(layer, *own, x)
            case "attention":
                x = _attention(layer, own, x)
            case "positions":
                x = x + own
            case "layer_norm":
                x = jax.nn.standardize(x, epsilon=1e-5) * own[0] + own[1]
            case "global_avg_pool":
                x = x.mean((1, 2))
            case "batch_norm":
                x, running = _batch_norm(own, running, x, training=key is not None)
            case "dropout":
                if key is not None:
                    keep = 1 - layer.options["rate"]
                    mask = jax.random.bernoulli(jax.random.fold_in(key, index), keep, x.shape)
                    x = jnp.where(mask, x / keep, 0)
            case "residual":
                inner, running = apply(layer.inner, own[0], running, x, key)
                x = inner + (_product(layer.shortcut, own[1], x) if layer.shortcut else x)
            case _:
                x = _ACTIVATIONS[layer.kind](x)
        moved.append(running)
    return x, moved


def _product(layer: Layer, weights: Tree, x: Array) -> Array:
    kernel, bias = weights
    if layer.kind == "dense":
        x = x.reshape(len(x), -1) @ kernel
    elif layer.window == layer.stride == layer.groups == 1 and layer.input[:2] == layer.output[:2]:
        x = x @ kernel[0, 0]  # as a transformer's author would write it
    else:
        strides, axes = (layer.stride,) * 2, ("NHWC", "HWIO", "NHWC")
        options = {"dimension_numbers": axes, "feature_group_count": layer.groups}
        x = lax.conv_general_dilated(x, kernel, strides, layer.padding, **options)
    return x if bias is None else x + bias


def _attention(layer: Layer, weights: Tree, x: Array) -> Array:
    by_head = len(x), layer.input[0] * layer.input[1], layer.options.get("heads", 1), -1
    query, key, value = ((x @ kernel + bias).reshape(by_head) for kernel, bias in weights[:3])
    mixed = jax.nn.dot_product_attention(query, key, value).reshape(x.shape)
    kernel, bias = weights[3]
    return mixed @ kernel + bias


def _embedding(layer: Layer, waves: Array, gain: Array, x: Array) -> Array:
    """As `torch_model.Embedding`."""
    numbers = x[:, None]
    squeezed = numbers * lax.rsqrt(1 + numbers * numbers / 9)
    bins = ((numbers - jnp.linspace(-2, 2, layer.options["bins"])[:, None]) * 4).clip(0, 1) - 0.5
    turns = squeezed * waves[1] + waves[0]
    rest = turns - lax.stop_gradient(jnp.rint(turns))
    parts = squeezed, bins, rest * (8 - 16 * jnp.abs(rest))
    return jnp.hstack(parts).reshape(len(x), -1) * (1 + gain)


def _pool(layer: Layer, x: Array, training: bool) -> Array:
    size, (height, width, channels) = layer.window, layer.output
    if (
        training and size == layer.stride
    ):  # A reshape's gradient is much faster than that of reduce_window.
        tiles = x[:, : height * size, : width * size].reshape(
            -1, height, size, width, size, channels
        )
        return tiles.max((2, 4)) if layer.kind == "max_pool" else tiles.mean((2, 4))
    window = (1, size, size, 1), (1, layer.stride, layer.stride, 1), "VALID"
    if layer.kind == "max_pool":
        return lax.reduce_window(x, -jnp.inf, lax.max, *window)
    return lax.reduce_window(x, 0.0, lax.add, *window) / size**2


def _batch_norm(weights: Tree, running: Tree, x: Array, training: bool) -> tuple[Array, Tree]:
    mean, variance = running
    if training:
        axes = tuple(range(x.ndim - 1))
        mean, variance = x.mean(axes), x.var(axes)
        running = 0.9 * running[0] + 0.1 * mean, 0.9 * running[1] + 0.1 * variance
    return (x - mean) * (weights[0] * lax.rsqrt(variance + 1e-5)) + weights[1], running
