"""Telling whether a picture is unlike the training pictures, by a frozen backbone's features.

The measure is the cosine to the nearest training picture, as in Sun et al. 2022.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

MOST_BYTES = 2**20
MOST_PICTURES = 2048
MOST_PROBES = 512
FALSE_ALARMS = 0.02
"""The share of new pictures like the training ones that is to be called unfamiliar."""

MOST_FALSE_ALARMS = 0.04
"""The largest share of held-out pictures that may be called unfamiliar."""

EXACT_IN_FLOAT32 = 2**24


@dataclass(frozen=True)
class KnownPictures:
    """The features of some training pictures, and how near to them new pictures usually come."""

    directions: NDArray[np.int8]
    limit: NDArray[np.float64]
    """The least cosine between a familiar picture and the nearest of `directions`."""

    @staticmethod
    def of(
        kept: NDArray[Any], probes: NDArray[Any], is_related: NDArray[np.bool_]
    ) -> "KnownPictures | None":
        """Keep some pictures' features, and find the limit from those of the `probes`.

        `is_related` says, for each probe and kept picture, whether the two may be versions of one
        picture. Such a pair says nothing of how near a new picture would come.
        """
        directions = _directions(kept)
        cosines = _cosines(_directions(probes), directions, _lengths(directions))
        has_stranger = ~is_related.all(axis=1)
        if not has_stranger.any():
            return None
        nearest = np.where(is_related, -1.0, cosines).max(axis=1)[has_stranger]
        limit = np.quantile(nearest, FALSE_ALARMS, method="lower")
        return KnownPictures(directions.astype(np.int8), np.array(limit))

    def admitting(self, held_out: NDArray[Any]) -> "KnownPictures":
        """Lower the limit if too many held-out pictures miss it.

        That happens if the training pictures have near copies, which make the limit too strict.
        """
        nearest = _cosines(_directions(held_out), *self._known).max(axis=1)
        limit = np.quantile(nearest, MOST_FALSE_ALARMS, method="nearest")
        return KnownPictures(self.directions, np.array(min(self.limit, limit)))

    def lacks(self, features: NDArray[Any]) -> NDArray[np.bool_]:
        """Return, for each picture, whether it is far from all the known ones.

        A backbone's features are the last in each row.
        """
        directions = _directions(features[:, -self.directions.shape[1] :])
        return np.asarray(_cosines(directions, *self._known).max(axis=1) < self.limit)

    @cached_property
    def _known(self) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
        directions = self.directions.astype(np.float32)
        return directions, _lengths(directions)


def most_pictures(width: int) -> int:
    """Return how many pictures are kept, if each has that many features."""
    return min(MOST_BYTES // width, MOST_PICTURES)


def _directions(features: NDArray[Any]) -> NDArray[np.float32]:
    """Scale each row to whole numbers, so small that float32 holds a product of two rows."""
    largest = min(math.isqrt(EXACT_IN_FLOAT32 // features.shape[1]), np.iinfo(np.int8).max)
    peaks = np.abs(features).max(axis=1, keepdims=True)
    return np.asarray(np.rint(features / np.where(peaks > 0, peaks, 1) * largest), np.float32)


def _lengths(directions: NDArray[np.float32]) -> NDArray[np.float64]:
    squares = np.einsum("pf,pf->p", directions, directions)
    return np.asarray(np.sqrt(np.maximum(squares, 1, dtype=np.float64)))


def _cosines(
    directions: NDArray[np.float32], known: NDArray[np.float32], lengths: NDArray[np.float64]
) -> NDArray[np.float64]:
    return np.asarray(directions @ known.T / lengths / _lengths(directions)[:, None])
