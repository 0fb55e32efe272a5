"""Telling whether a table's row is unlike the training rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.summary.groups import STEPS, Grid, Points, similar_groups

MOST_CENTRES = 64
USUAL_SHARE = 0.99
ROOM = 1.5
"""The limit is this many times the squared distance within which the usual rows lie."""

LEAST_LIMIT = STEPS**2 / 4
"""A floor for the limit, since in a table of few different rows all may lie on a centre."""


@dataclass(frozen=True)
class KnownRows:
    """The centres of groups of similar training rows, and how far from them rows usually lie."""

    places: NDArray[np.int64]
    """The indices of the model's features that are compared."""

    offset: NDArray[np.float64]
    scale: NDArray[np.float64]
    centres: NDArray[np.int16]
    limit: NDArray[np.float64]
    """The largest squared distance from a familiar row to its nearest centre."""

    @staticmethod
    def of(features: NDArray[Any], places: NDArray[np.int64]) -> "KnownRows":
        """Summarize training rows that come in a random order.

        One half gives the centres. The other half, which is new to them, gives the limit.
        """
        grid = Grid.of(features[:, places])
        points = grid.points(features[:, places])
        half = len(points) // 2
        groups = similar_groups(points[:half], MOST_CENTRES)
        centres = np.rint(points[groups].mean(axis=1))
        distances = _Centres(centres).nearest(points[half:])
        usual = np.quantile(distances, USUAL_SHARE, method="higher")
        limit = np.array(max(ROOM * usual, LEAST_LIMIT))
        return KnownRows(places, grid.offset, grid.scale, centres.astype(np.int16), limit)

    def lacks(self, features: NDArray[Any]) -> NDArray[np.bool_]:
        """Return, for each row, whether it is far from every centre."""
        points = Grid(self.offset, self.scale).points(features.take(self.places, axis=1))
        return self._centres.nearest(points) > self.limit

    @cached_property
    def _centres(self) -> "_Centres":
        return _Centres(self.centres.astype(np.float64))


class _Centres:
    def __init__(self, centres: Points) -> None:
        self._doubled = -2 * centres
        self._lengths = np.square(centres).sum(axis=1, keepdims=True)

    def nearest(self, points: Points) -> NDArray[np.float64]:
        """Return the squared distance from each point to its nearest centre."""
        distances = self._doubled @ points.T
        distances += self._lengths
        return np.asarray(distances.min(axis=0) + np.einsum("pf,pf->p", points, points))
