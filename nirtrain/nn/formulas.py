"""The built-in layers that are written just as a plug-in is.

A config cannot be read without them, so this file imports no NumPy: a mistake in a config is
reported before the engine is loaded.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from nirtrain import plugins
from nirtrain.config.section import Count, Fraction, NonNegative, Positive

if TYPE_CHECKING:
    from nirtrain.graph.value import Value
    from nirtrain.nn.layer import Layer

POSITION_SPREAD = 0.02
"""The standard deviation of the first position vectors, as in Dosovitskiy et al. 2021."""


@plugins.layer("layer_norm")
def layer_norm(
    layer: Layer,
    x: Value,
    *,
    eps: Annotated[Positive, Field(description="Added to the variance.")] = 1e-5,
) -> Value:
    """Normalizes each sample's features, or in an image each pixel's channels."""
    weight = layer.parameter("weight", (x.channels,), start=1)
    bias = layer.parameter("bias", (x.channels,))
    centred = x - x.mean("channels")
    variance = (centred * centred).mean("channels")
    return centred * (1 / (variance + eps).sqrt()) * weight + bias


@plugins.layer("leaky_relu")
def leaky_relu(
    layer: Layer,
    x: Value,
    *,
    slope: Annotated[NonNegative, Field(description="The slope below zero.")] = 0.01,
) -> Value:
    """Like `relu`, but negative inputs are multiplied by `slope` rather than set to 0."""
    return x.leaky_relu(slope)


@plugins.layer("global_avg_pool")
def global_avg_pool(layer: Layer, x: Value) -> Value:
    """The mean of each channel over the whole image."""
    return x.mean("pixels")


@plugins.layer("dropout")
def dropout(
    layer: Layer,
    x: Value,
    *,
    rate: Annotated[Fraction, Field(description="The share of values that are zeroed.")] = 0.5,
) -> Value:
    """While training, zeroes values at random and scales up the rest."""
    layer.description = f"dropout {rate:g}"
    if not layer.training or not rate:
        return x
    is_dropped = layer.random(x.shape) < rate
    return is_dropped.where(0, x) * (1 / (1 - rate))


@plugins.layer("positions")
def positions(layer: Layer, x: Value) -> Value:
    """Adds a learnt vector to each pixel, so that `attention` can tell where the pixel is."""
    layer.require_images("positions")
    return x + layer.parameter("weight", x.shape, spread=POSITION_SPREAD)


@plugins.layer("attention")
def attention(
    layer: Layer,
    x: Value,
    *,
    heads: Annotated[
        Count, Field(description="The number of attention heads, which divide the channels.")
    ] = 1,
) -> Value:
    """Self-attention among the pixels, with as many channels out as in."""
    layer.require_images("attention")
    if x.pixels == 1:
        raise layer.error("attention needs several pixels, and has one; put it before the pool")
    if x.channels % heads:
        raise layer.error(f"{heads} heads must divide the {x.channels} channels; change `heads`")
    layer.description = f"attention {heads} heads" if heads > 1 else "attention"
    query = layer.linear("query", x, x.channels)
    key = layer.linear("key", x, x.channels)
    value = layer.linear("value", x, x.channels)
    return layer.linear("output", attend(query, key, value, heads), x.channels)


def attend(query: Value, key: Value, value: Value, heads: int) -> Value:
    """Return for each query a mean of the values, weighted by how well their keys match it.

    This is the scaled dot-product attention of Vaswani et al. 2017.
    """

    def by_head(x: Value) -> Value:
        return x.reshape((x.pixels, heads, x.channels // heads)).swap("height")

    scale = 1 / math.sqrt(query.channels // heads)
    scores = by_head(query) @ by_head(key).swap("channels")
    powers = ((scores - scores.largest()[1]) * scale).exp()
    # The softmax's division waits for the mixed values, which are usually fewer.
    mixed = powers @ by_head(value) / powers.sum("channels")
    return mixed.swap("height").reshape(query.shape)
