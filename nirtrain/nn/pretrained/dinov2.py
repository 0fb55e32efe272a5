"""DINOv2 (Oquab et al. 2023), as transformers has it. The tokens are one row of pixels."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.window import POINT, Window
from nirtrain.graph.value import Value, constant, where
from nirtrain.nn.activation import ACTIVATIONS
from nirtrain.nn.formulas import attend
from nirtrain.nn.pretrained.part import Part


def dinov2(model: Part, x: Value) -> Value:
    x, blocks = _tokens(model["embeddings"], x), list(model["encoder.layer"])
    for index, block in enumerate(blocks, 1):
        asking = seen = block["norm1"].layer_norm(x)
        if index == len(blocks):  # only the class token is read from here on
            x, asking = (each.pool(POINT, takes_max=False) for each in (x, seen))
        y = block["attention.output.dense"].conv(_attention(block, asking, seen))
        x = x + y * block["layer_scale1.lambda1"].vectors(x.channels)
        y = ACTIVATIONS["gelu"](block["mlp.fc1"].conv(block["norm2"].layer_norm(x)))
        x = x + block["mlp.fc2"].conv(y) * block["layer_scale2.lambda1"].vectors(x.channels)
    return model["layernorm"].layer_norm(x)


def _attention(block: Part, asking: Value, seen: Value) -> Value:
    projections = block["attention.attention"]
    query = projections["query"].conv(asking)
    key = projections["key"].conv(seen)
    value = projections["value"].conv(seen)
    return attend(query, key, value, block.backbone.heads)


def _tokens(embeddings: Part, x: Value) -> Value:
    projection = embeddings["patch_embeddings.projection"]
    patches = projection.conv(x, stride=projection["weight"].shape[-1], padded=False)
    (height, width, channels), count = patches.shape, 1 + patches.pixels
    row = Window(1, 1, 1, count)
    x = patches.reshape((1, count - 1, channels))
    x = x.pool(Window(1, 1, 1, count, left=1), takes_max=False)  # room for the class token
    place = constant(np.arange(count)).reshape((1, count, 1))
    x = where(place.equals(0), embeddings["cls_token"].vectors(channels), x)
    if "mask_token" in embeddings:  # only pretraining reads it
        embeddings["mask_token"].vectors(channels, role="statistic")
    learnt = embeddings["position_embeddings"]
    side = math.isqrt(max(math.prod(learnt.shape[:-1]) - 1, 1))
    shares = constant(_position_shares(side, height, width)).reshape((1, count, 1 + side**2))
    return x + shares.conv(learnt.vectors(channels, rows=1 + side**2), row)


@cache
def _position_shares(side: int, height: int, width: int) -> NDArray[Any]:
    """For each token, how much it takes of each position that was learnt on a square of `side`."""
    shares = np.pad(np.kron(_bicubic(side, height), _bicubic(side, width)), ((1, 0), (1, 0)))
    shares[0, 0] = 1
    return shares.ravel()


def _bicubic(old: int, new: int) -> NDArray[np.float64]:
    """Keys's (1981) cubic with a = -0.75, as in PyTorch. The edges repeat."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = np.abs(taps - centres)
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    shares = np.zeros((new, old))
    np.add.at(shares, (np.arange(new)[:, None], taps.clip(0, old - 1)), weights)
    return shares
