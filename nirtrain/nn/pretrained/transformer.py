"""ViT (Dosovitskiy et al. 2021) and DINOv2 (Oquab et al. 2023), as transformers has them.

The tokens are one row of pixels. The features are the class token, after the last layer norm.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.window import POINT, Window
from nirtrain.graph.value import Value, constant, where
from nirtrain.nn.activation import ACTIVATIONS
from nirtrain.nn.formulas import attend
from nirtrain.nn.pretrained.part import Part


@dataclass(frozen=True)
class BlockNames:
    """A family's names for the parts of a block."""

    first_norm: str
    second_norm: str
    widen: str
    narrow: str


VIT = BlockNames("layernorm_before", "layernorm_after", "intermediate.dense", "output.dense")
DINOV2 = BlockNames("norm1", "norm2", "mlp.fc1", "mlp.fc2")


def vision_transformer(names: BlockNames, model: Part, x: Value) -> Value:
    x = _tokens(model["embeddings"], x)
    blocks = list(model["encoder.layer"])
    for block in blocks:
        seen = block[names.first_norm].layer_norm(x)
        asking = seen
        if block is blocks[-1]:  # only the class token is read from here on
            x = x.pool(POINT, takes_max=False)
            asking = seen.pool(POINT, takes_max=False)
        y = block["attention.output.dense"].conv(_attention(block, asking, seen))
        x = x + _scaled(block, "layer_scale1", y)
        y = block[names.widen].conv(block[names.second_norm].layer_norm(x))
        y = block[names.narrow].conv(ACTIVATIONS["gelu"](y))
        x = x + _scaled(block, "layer_scale2", y)
    return model["layernorm"].layer_norm(x)


def _scaled(block: Part, name: str, x: Value) -> Value:
    """DINOv2 has a learnt factor for each channel of a branch, and ViT has none."""
    return x * block[name]["lambda1"].vectors(x.channels) if name in block else x


def _attention(block: Part, asking: Value, seen: Value) -> Value:
    projections = block["attention.attention"]
    query = projections["query"].conv(asking)
    key = projections["key"].conv(seen)
    value = projections["value"].conv(seen)
    return attend(query, key, value, block.backbone.heads)


def _tokens(embeddings: Part, x: Value) -> Value:
    """Return the class token and a token for each patch, with their positions added."""
    projection = embeddings["patch_embeddings.projection"]
    patches = projection.conv(x, stride=projection["weight"].shape[-1], padded=False)
    height, width, channels = patches.shape
    count = 1 + patches.pixels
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
    """Return how much each token takes of each position that was learnt on a square of `side`."""
    shares = np.pad(np.kron(_bicubic(side, height), _bicubic(side, width)), ((1, 0), (1, 0)))
    shares[0, 0] = 1
    return shares.ravel()


def _bicubic(old: int, new: int) -> NDArray[np.float64]:
    """Return the matrix that resamples by Keys's (1981) cubic, as PyTorch does."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    distance = np.abs(taps - centres)
    near = (1.25 * distance - 2.25) * distance * distance + 1
    far = -0.75 * (((distance - 5) * distance + 8) * distance - 4)
    weights = np.where(distance <= 1, near, far)
    shares = np.zeros((new, old))
    np.add.at(shares, (np.arange(new)[:, None], taps.clip(0, old - 1)), weights)
    return shares
