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
    """Return weights within PyTorch's default range, and batch norm's running statistics."""
    weights: list[Any] = []
    statistics: list[Any] = []
    for layer in layers:
        channels = layer.output[2]
        zeros, ones = np.zeros(channels, np.float32), np.ones(channels, np.float32)
        parameters = None
        running = None
        if layer.kind == "attention":
            kernels = chance.uniform(-1, 1, (4, channels, channels)) / math.sqrt(channels)
            parameters = [(kernel.astype(np.float32), zeros) for kernel in kernels]
        elif layer.kind == "positions":
            parameters = 0.02 * chance.standard_normal(layer.input, np.float32)
        elif layer.kind == "layer_norm":
            parameters = ones, zeros
        elif layer.fan_in:
            image = (layer.window, layer.window, layer.input[2] // layer.groups)
            shape = (*(image if layer.kind == "conv" else (layer.fan_in,)), channels)
            kernel = chance.uniform(-1, 1, shape) / math.sqrt(layer.fan_in)
            bias = zeros if layer.options.get("bias", True) else None
            parameters = kernel.astype(np.float32), bias
        elif layer.kind == "batch_norm":
            parameters = (ones, zeros)
            running = (zeros, ones)
        elif layer.kind == "embedding":
            waves = chance.standard_normal((2, layer.options["waves"], layer.input[2]), "f")
            parameters = waves, zeros
        elif layer.kind == "residual":
            inner, running = initialize(layer.inner, chance)
            shortcut = initialize([layer.shortcut], chance)[0][0] if layer.shortcut else None
            parameters = inner, shortcut
        weights.append(parameters)
        statistics.append(running)
    return weights, statistics


def apply(
    layers: Sequence[Layer], weights: Tree, statistics: Tree, x: Array, key: Array | None
) -> tuple[Array, Tree]:
    """Return the outputs and the new statistics. Without a `key`, run in evaluation mode."""
    moved = []
    by_layer = zip(layers, weights, statistics, strict=True)
    for index, (layer, parameters, running) in enumerate(by_layer):
        match layer.kind:
            case "dense" | "conv":
                x = _product(layer, parameters, x)
            case "max_pool" | "avg_pool":
                x = _pool(layer, x, training=key is not None)
            case "embedding":
                x = _embedding(layer, *parameters, x)
            case "attention":
                x = _attention(layer, parameters, x)
            case "positions":
                x = x + parameters
            case "layer_norm":
                x = jax.nn.standardize(x, epsilon=1e-5) * parameters[0] + parameters[1]
            case "global_avg_pool":
                x = x.mean((1, 2))
            case "batch_norm":
                x, running = _batch_norm(parameters, running, x, training=key is not None)
            case "dropout":
                if key is not None:
                    keep = 1 - layer.options["rate"]
                    mask = jax.random.bernoulli(jax.random.fold_in(key, index), keep, x.shape)
                    x = jnp.where(mask, x / keep, 0)
            case "residual":
                inner, running = apply(layer.inner, parameters[0], running, x, key)
                x = inner + (_product(layer.shortcut, parameters[1], x) if layer.shortcut else x)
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
        strides = (layer.stride,) * 2
        axes = ("NHWC", "HWIO", "NHWC")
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
    """Compute the same features as `torch_model.Embedding`."""
    numbers = x[:, None]
    squeezed = numbers * lax.rsqrt(1 + numbers * numbers / 9)
    bins = ((numbers - jnp.linspace(-2, 2, layer.options["bins"])[:, None]) * 4).clip(0, 1) - 0.5
    turns = squeezed * waves[1] + waves[0]
    rest = turns - lax.stop_gradient(jnp.rint(turns))
    parts = squeezed, bins, rest * (8 - 16 * jnp.abs(rest))
    return jnp.hstack(parts).reshape(len(x), -1) * (1 + gain)


def _pool(layer: Layer, x: Array, training: bool) -> Array:
    size = layer.window
    height, width, channels = layer.output
    # A reshape's gradient is much faster than that of reduce_window.
    if training and size == layer.stride:
        covered = x[:, : height * size, : width * size]
        tiles = covered.reshape(-1, height, size, width, size, channels)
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
