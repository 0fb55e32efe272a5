"""Prepares a backbone for `precision: int8`, by running it on three made-up pictures.

Rounding is more accurate if it knows how large each channel usually is. That follows mostly from
the weights, so no real picture is needed, and a picture's features depend on no other data.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.integers import UsualInput
from nirtrain.backends.window import Shape
from nirtrain.data.samples import Problem
from nirtrain.graph import precision
from nirtrain.graph.parameter import Parameter
from nirtrain.graph.rewrites import optimized
from nirtrain.graph.value import Value, ordered
from nirtrain.model.forward import Forward
from nirtrain.model.tensors import Tensors
from nirtrain.nn.pretrained import NEVER_IN_INTEGERS
from nirtrain.random import Stream

BACKDROPS = None, 255, 0
"""The level of each picture's upper half, as products often stand before white or black."""

DISCS = 300


def in_integers(features: Value, weights: Tensors, problem: Problem) -> Value:
    """Return the same features, with every product that gains by it done in integers."""
    [features] = optimized([features])
    assert problem.backbone
    exact = NEVER_IN_INTEGERS.get(problem.backbone.family, ())
    products = [y for y in precision.integer_products(features) if not _reads(y, exact)]
    if not products:
        return features
    inputs = list(dict.fromkeys(product.inputs[0] for product in products))
    wanted = [each.mean("pixels") for x in inputs for each in (x, x * x)]
    forward = Forward(wanted, weights, _of_bytes(problem), "float32", piece=1, passes=(1, 1))
    found = [forward(picture[None]) for picture in _pictures(problem.shape)]
    means = [np.concatenate(each).mean(axis=0) for each in zip(*found, strict=True)]
    usual = {x: UsualInput(means[2 * at], means[2 * at + 1]) for at, x in enumerate(inputs)}
    return precision.with_integers(features, {y: usual[y.inputs[0]] for y in products})


def _reads(product: Value, names: tuple[str, ...]) -> bool:
    """Return whether the product's weight comes from a parameter whose name begins so."""
    sources = (value.op for value in ordered([product.inputs[1]]))
    return any(isinstance(op, Parameter) and op.name.startswith(names) for op in sources)


def _of_bytes(problem: Problem) -> Problem:
    """Return the problem for pixels from 0 to 255, whatever the scale of the user's own."""
    assert problem.backbone
    is_gray = problem.shape[2] == 1
    mean = np.array([0.0] if is_gray else problem.backbone.mean)
    std = np.array([1.0] if is_gray else problem.backbone.std, np.float32)
    return replace(problem, offset=255 * mean, scale=(1 / (255 * std)).astype(np.float32))


def _pictures(shape: Shape) -> Iterator[NDArray[np.uint8]]:
    for seed, backdrop in enumerate(BACKDROPS):
        picture = _discs(shape, seed)
        if backdrop is not None:
            picture[: shape[0] // 2] = backdrop
        yield picture


def _discs(shape: Shape, seed: int) -> NDArray[np.uint8]:
    """Return ever smaller discs, on top of each other, with a little noise.

    Such "dead leaves" have edges at every scale, as photographs do (Lee, Mumford and Huang 2001).
    """
    height, width, channels = shape
    stream = Stream(seed).child("probe")
    draws = stream.child("discs").uniform(DISCS * (3 + channels)).reshape(DISCS, -1)
    picture = np.zeros(shape)
    for count, (down, across, brightness, *colour) in enumerate(draws, 1):
        squared_radius = height * width / (count * np.sqrt(count))
        rows = np.square(np.arange(height) - down * height)
        columns = np.square(np.arange(width) - across * width)
        is_inside = rows[:, None] + columns < squared_radius
        picture[is_inside] = 160 * brightness + 80 * np.array(colour)
    noise = 15 * stream.child("noise").uniform(picture.size).reshape(shape)
    return (picture + noise).astype(np.uint8)
