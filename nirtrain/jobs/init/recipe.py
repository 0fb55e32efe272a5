"""The settings that `init` chooses for a model, and its recipe for training on images."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nirtrain.backends import gains_by_bfloat16
from nirtrain.data.samples import Samples
from nirtrain.data.schema import Schema

# A line of YAML, and the remark beside it.
Line = tuple[str, str]

BATCH_SIZES = (2500, 32), (10_000, 64), (40_000, 128), (math.inf, 256)
"""Pairs of a number of images, and the batch size for fewer images than that."""


@dataclass(frozen=True)
class Recipe:
    epochs: int
    data: list[Line]
    layers: list[str]
    """All layers but the last."""

    training: list[Line]
    model: Sequence[Line] = ()
    """The keys of `model` besides `layers`."""


def bfloat16_line() -> Line:
    """Return the line that sets bfloat16. It is commented out unless this CPU gains by it."""
    line = "precision: bfloat16" if gains_by_bfloat16() else "# precision: bfloat16"
    return line, "faster on AMD's Zen 4 or later"


def survives_mirroring(train: Samples, schema: Schema) -> bool:
    """Return whether these are colour pictures whose class averages look alike in a mirror."""
    if (
        not schema.is_image
        or schema.shape[2] != 3
        or not schema.classes
        or len(schema.heads) > 1
        or train.targets is None
    ):
        return False
    if any(re.search("(?i)left|right|east|west|clockwise", name) for name in schema.classes):
        return False
    rows = train.rows[:: max(1, len(train) // 4000)]
    overall = train.inputs[rows].mean(axis=0, dtype=np.float64)
    asymmetry = contrast = 0.0
    for label in np.unique(train.targets[rows]):
        images = train.inputs[rows[train.targets[rows] == label]].astype(np.float32)
        if len(images) > 1:
            odd = (images - images[:, :, ::-1]) / 2
            by_chance = odd.var(axis=0, ddof=1).sum() / len(images)
            asymmetry += float(np.square(odd.mean(axis=0)).sum() - by_chance)
            contrast += float(np.square(images.mean(axis=0) - overall).sum())
    # The ratio is about 0.3 for digits, and within 0.02 of 0 for photographs.
    return asymmetry < 0.05 * contrast


def for_images(
    shape: tuple[int, int, int], samples: int, classifies: bool, mirrored: bool
) -> Recipe:
    """Return the recipe for images. `mirrored` says that a flip keeps an image's class."""
    changes = ["flip: true"] if mirrored else []
    shift = min(shape[:2]) // 16
    if classifies and shift:  # a regression's target may well depend on where something is
        changes.append(f"shift: {shift}")
    data: list[Line] = [("normalize: standardize", "")]
    if changes:
        remark = "remove flip if left and right matter" if mirrored else ""
        data.append((f"augment: {{{', '.join(changes)}}}", remark))

    # Muon's step costs the same at any batch size, so the batch is as large as the data allows.
    batch = next(size for limit, size in BATCH_SIZES if samples < limit)
    whitens = 16 < min(shape[:2]) <= max(shape[:2]) <= 32 and shape[2] <= 3
    # A small data set gets more epochs, and so needs more weight decay.
    epochs = min(30, max(8 if whitens else 7, round(1600 / math.sqrt(samples))))
    decay = min(1, (70 if whitens else 35) / math.sqrt(samples))
    training: list[Line] = []
    # Label smoothing distorts the probabilities, and calibration needs many samples to undo that.
    if classifies and samples >= 10_000:
        training.append(("loss: {type: cross_entropy, label_smoothing: 0.1}", ""))
    training += [
        (f"optimizer: {{type: muon, momentum: 0.85, weight_decay: {decay:.2g}}}", ""),
        ("lr:", ""),
        ("  base: 0.007", "the peak learning rate"),
        ("  schedule: {type: wsd, decay: 0.7}", "`resume --epochs` can extend this schedule"),
        (f"minibatch: {batch}", ""),
    ]
    if whitens:
        training.append(bfloat16_line())
    return Recipe(epochs, data, _convolutions(*shape, whitens=whitens), training)


def _convolutions(height: int, width: int, channels: int, *, whitens: bool) -> list[str]:
    """Return the layers for images of this size.

    Most convolutions and all batch norms come after pooling, where they cost little.
    """
    sides = np.array([height, width])
    layers = []

    def conv(filters: int, trims: bool = False) -> None:
        trims &= sides.min() >= 4
        sides[:] -= 2 * trims
        padding = "" if trims else ", padding: same"
        layers.append(f"{{type: conv, filters: {filters}, kernel: 3{padding}}}")

    def pool() -> None:
        if sides.min() >= 2:
            sides[:] //= 2
            layers.append("{type: max_pool, size: 2}")

    if whitens:  # a stride takes the place of a pool, and of the convolution after it
        sides[:] = -(-sides // 2)
        layers += f"{{type: whiten, filters: {16 if channels == 1 else 32}}}", "relu"
        layers.append("{type: conv, filters: 32, kernel: 4, stride: 2, padding: same}")
    else:
        while sides.max() > 16 and sides.min() >= 2:
            conv(16 if sides.prod() > 32 * 32 else 32)
            layers.append("relu")
            pool()
        conv(32)
    layers.append("relu")
    conv(32, trims=True)
    pool()
    layers += "batch_norm", "relu"
    conv(64, trims=True)
    if whitens:
        layers.append("batch_norm")
    layers.append("relu")
    conv(96 if whitens else 64, trims=True)
    return [*layers, "batch_norm", "relu"]
