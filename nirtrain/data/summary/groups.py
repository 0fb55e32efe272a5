"""Sorting rows into equal groups of similar ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

STEPS = 16
"""The grid's steps in one standard deviation of a number, or between a flag's two values."""

FURTHEST = 64 * STEPS
FEWEST_IN_GROUP = 4
REFINEMENTS = 2

Points = NDArray[np.float64]
"""A row of whole numbers for each sample."""


@dataclass(frozen=True)
class Grid:
    """Puts features on one scale, as whole numbers."""

    offset: NDArray[np.float64]
    scale: NDArray[np.float64]

    @staticmethod
    def of(features: NDArray[Any]) -> "Grid":
        values = features.astype(np.float64)
        mean = values.mean(axis=0)
        spread = values.std(axis=0)
        low = values.min(axis=0)
        high = values.max(axis=0)
        # By its standard deviation, a rare flag would outweigh all the other features.
        is_flag = ((values == low) | (values == high)).all(axis=0)
        unit = np.where(is_flag, high - low, spread)
        return Grid(mean, STEPS / np.where(unit > 0, unit, 1.0))

    def points(self, features: NDArray[Any]) -> Points:
        points: Points = features - self.offset
        points *= self.scale
        np.minimum(points, FURTHEST, out=points)
        np.maximum(points, -FURTHEST, out=points)
        return np.rint(points, out=points)


def similar_groups(points: Points, most: int) -> NDArray[np.intp]:
    """Return a row of indices for each group. A few of the last points may be left over.

    The points are halved again and again, until there are `most` groups or they would be too small.
    """
    count = 1
    while 2 * count <= most and 2 * count * FEWEST_IN_GROUP <= len(points):
        count *= 2
    groups = np.arange(len(points) // count * count).reshape(1, -1)
    while len(groups) < count:
        order = _across(points[groups])
        groups = np.take_along_axis(groups, order, axis=1).reshape(2 * len(groups), -1)
    return groups


def _across(groups: Points) -> NDArray[np.intp]:
    """Return the order of each group's points along a direction in which they differ much.

    The direction starts as the feature that varies most. It is then the line between the two
    halves' centres, as in 2-means.
    """
    count, size, _ = groups.shape
    totals = groups.sum(axis=1)
    variation = size * np.einsum("gpf,gpf->gf", groups, groups) - totals * totals
    positions = groups[np.arange(count), :, variation.argmax(axis=1)]
    for _ in range(REFINEMENTS):
        sides = np.sign(size * positions - positions.sum(axis=1, keepdims=True))
        sides = size * sides - sides.sum(axis=1, keepdims=True)
        direction = np.rint(sides[:, None, :] @ groups / size**2)
        positions = (groups @ direction.transpose(0, 2, 1))[:, :, 0]
    return np.argsort(positions, axis=1, kind="stable")
