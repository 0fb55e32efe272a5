"""Random resized crops (Szegedy et al. 2015), as two products that resample rows and columns."""

import math

import numpy as np

from nirtrain.graph.ops import Uniform
from nirtrain.graph.value import Value, constant

WIDEST = 4 / 3
"""The most that a crop's proportions differ from the image's."""


def random_crop(x: Value, least: float) -> Value:
    """Return a random rectangle of at least `least` of the area, stretched to the image's size."""
    area, skew, top, left = (Value(Uniform("keys", 0xC409 << 16 | salt)) for salt in range(4))
    area = least + (1 - least) * area
    # Neither side may be longer than the image's.
    ratio = ((2 * skew - 1) * (-area.log()).clip(0, math.log(WIDEST))).exp()
    return resized(x, top, (area / ratio).sqrt(), left, (area * ratio).sqrt())


def resized(x: Value, top: Value, tall: Value, left: Value, wide: Value) -> Value:
    """Return a rectangle of the image, stretched to the image's size.

    `tall` and `wide` are shares of the sides. `top` and `left` are shares of the remaining room.
    """
    height, width, channels = x.shape
    x = _bilinear(height, top, tall) @ x.reshape((1, height, width * channels))
    x = x.swap("channels").reshape((1, width, channels * height))
    x = (_bilinear(width, left, wide) @ x).reshape((1, width * channels, height))
    return x.swap("channels").reshape((height, width, channels))


def _bilinear(length: int, start: Value, share: Value) -> Value:
    """Return the weight of each old pixel in each new one, along one axis."""
    old = constant(np.arange(length))
    centres = (old + 0.5) * share + (start * (1 - share) * length - 0.5)
    return (1 - (centres.clip(0, length - 1).reshape((1, length, 1)) - old).abs()).relu()
