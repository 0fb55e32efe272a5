"""A picture's first layer: fixed filters that whiten its patches (Jordan 2024).

Neighbouring pixels are nearly equal, so a learnt first layer is slow to pick up fine detail. These
filters give it at once, and need no backward pass.
"""

import math
from functools import partial
from itertools import combinations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nirtrain.backends.window import Window
from nirtrain.config.model import WhitenConfig
from nirtrain.graph.value import Value
from nirtrain.nn.fitting import Array, Observed
from nirtrain.nn.layer import Layer

SIZE = 3
MOST_CHANNELS = 8
MOST_PIXELS = 200_000
FLOOR = 0.001
"""Added to each variance, as a share of their mean, so that noise is not amplified without end."""

SWEEPS = 10


def whiten(layer: Layer, config: WhitenConfig, x: Value) -> Value:
    layer.require_images(config.type)
    height, width, channels = x.shape
    if layer.key != ("layers", 0):
        raise layer.error("whiten reads the pictures themselves; make it the first layer")
    if channels > MOST_CHANNELS:
        raise layer.error(f"whiten takes up to {MOST_CHANNELS} channels; use conv")
    most = 2 * SIZE**2 * channels
    if config.filters > most:
        raise layer.error(f"these pictures give at most {most} filters; lower `filters`")
    layer.description = f"whiten {config.filters} {SIZE}x{SIZE}"
    shape = config.filters, channels, SIZE, SIZE
    [weight] = layer.fitted(["weight"], shape, partial(_filters, shape), (SIZE, SIZE, channels))
    return x.conv(weight, Window(SIZE, 1, height, width, SIZE // 2, SIZE // 2))


def _filters(shape: tuple[int, ...], observed: Observed) -> list[Array]:
    """Return the strongest principal components, with both signs, so that a relu loses nothing."""
    assert observed.images is not None
    pixels = len(observed.rows) * math.prod(observed.images.shape[1:3])
    images = observed.images[observed.rows[:: math.ceil(pixels / MOST_PIXELS)]]
    seen = (images.astype(np.float64) - observed.offset) * observed.scale
    padded = np.pad(seen, [(0, 0), (1, 1), (1, 1), (0, 0)], "reflect")
    patches = sliding_window_view(padded, (SIZE, SIZE), (1, 2)).reshape(-1, math.prod(shape[1:]))
    places = np.ascontiguousarray(patches.T)
    moments = np.array([(places * each).mean(axis=1) for each in places])
    moments += np.eye(len(moments)) * FLOOR * (moments.diagonal().mean() or 1)
    variances, directions = _principal(moments)
    scaled = directions / np.sqrt(variances)[:, None]
    return [np.stack([scaled, -scaled], axis=1).reshape(-1, *shape[1:])[: shape[0]]]


def _principal(moments: Array) -> tuple[Array, Array]:
    """Return the eigenvalues, largest first, and the eigenvectors as rows.

    This uses one-sided Jacobi rotations, because LAPACK's rounding and signs depend on the CPU.
    """
    rows = moments.copy()
    for _ in range(SWEEPS):
        for a, b in combinations(rows, 2):
            shared = float((a * b).sum())
            if abs(shared) > 1e-15 * float((a * a + b * b).sum()):
                ratio = float((b * b - a * a).sum()) / (2 * shared)
                tangent = math.copysign(1, ratio) / (abs(ratio) + math.sqrt(1 + ratio * ratio))
                cosine = 1 / math.sqrt(1 + tangent * tangent)
                a[:], b[:] = cosine * (a - tangent * b), cosine * (tangent * a + b)
    lengths = np.sqrt((rows * rows).sum(axis=1))
    order = np.argsort(-lengths, kind="stable")
    return lengths[order], (rows / lengths[:, None])[order]
