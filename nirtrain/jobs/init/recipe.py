"""A model and a schedule for data of a given shape and size."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nirtrain.data.preprocessing import Preprocessing
from nirtrain.data.samples import Samples

# A line of YAML, and the remark beside it.
Line = tuple[str, str]

FILTERS = (32, 64, 64, 128)


@dataclass(frozen=True)
class Recipe:
    epochs: int
    data: list[Line]
    layers: list[str]
    """All but the last."""

    training: list[Line]
    model: Sequence[Line] = ()
    """Its keys besides `layers`."""

    keeps_best: bool = True


def choose_recipe(
    shape: tuple[int, int, int], samples: int, classifies: bool, mirrored: bool
) -> Recipe:
    """`mirrored` says that a flip keeps an image's class."""
    if min(shape[:2]) >= 8:
        return _for_images(shape, samples, classifies, mirrored)
    return _for_features(math.prod(shape), samples, classifies)


def survives_mirroring(train: Samples, known: Preprocessing) -> bool:
    """Whether these are colour pictures whose classes each look alike in a mirror, on average."""
    if not known.is_image or known.shape[2] != 3 or not known.classes or train.targets is None:
        return False
    if any(re.search("(?i)left|right|east|west|clockwise", name) for name in known.classes):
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


def _for_features(features: int, samples: int, classifies: bool) -> Recipe:
    batch = 16 if samples < 500 else 32 if samples < 5000 else 128 if samples < 200_000 else 512
    units = 256 if features > 256 else 128 if samples > 100_000 else 64
    hidden = [f"{{type: dense, units: {units}}}", "relu"]
    # Dropout would blur the values that a regression gives.
    hidden += ["{type: dropout, rate: 0.1}"] * classifies
    epochs = _epochs(samples, batch, steps=2000, least=10, most=60)
    return Recipe(epochs, [], hidden * 2, _training(0.005, batch))


def _for_images(
    shape: tuple[int, int, int], samples: int, classifies: bool, mirrored: bool
) -> Recipe:
    height, width, channels = shape
    layers: list[str] = []
    depth = 0
    while not depth or (max(height, width) > 7 and min(height, width) >= 2):
        # A large image starts with fewer filters, as the first layers cost the most there.
        filters = FILTERS[min(depth, 3)] // (2 if height * width > 32 * 32 else 1)
        layers.append(f"{{type: conv, filters: {filters}, kernel: 3, padding: same}}")
        layers += ["relu", "{type: max_pool, size: 2}"]
        height, width, depth = height // 2, width // 2, depth + 1
    dropout = ["{type: dropout, rate: 0.25}"] * classifies
    layers += [*dropout, "{type: dense, units: 128}", "relu", *dropout]

    data: list[Line] = [("normalize: standardize", "")] if channels > 1 else []
    changes = ["flip: true"] * mirrored
    # A regression may well be about where something is.
    if classifies and (shift := min(shape[:2]) // 16):
        changes.append(f"shift: {shift}")
    if changes:
        data.append((f"augment: {{{', '.join(changes)}}}", "drop flip if sides matter" * mirrored))
    batch = 32 if samples < 10_000 else 128
    epochs = _epochs(samples, batch, steps=4000, least=10, most=40)
    return Recipe(epochs, data, layers, _training(0.002 if batch == 32 else 0.004, batch))


def _epochs(samples: int, batch: int, steps: int, least: int, most: int) -> int:
    """Enough for about that many steps."""
    return min(most, max(least, 5 * round(steps * batch / samples / 5)))


def _training(rate: float, batch: int) -> list[Line]:
    return [
        ("optimizer: {type: adamw, weight_decay: 0.1}", ""),
        ("lr:", ""),
        (f"  base: {rate}", "the peak"),
        ("  schedule: one_cycle", "rises, then falls to nearly 0"),
        (f"minibatch: {batch}", ""),
    ]
