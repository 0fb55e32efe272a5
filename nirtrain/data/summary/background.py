"""Made-up rows that are spread like the training rows. Reasons compare a row with these."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.summary.groups import Grid, similar_groups

MOST_ROWS = 32
FEWEST_ROWS = 4
MOST_CELLS = 4096
"""A wide table gets fewer rows, because a row's reasons take two passes for each of these cells."""


def background_of(
    features: NDArray[Any], spans: Sequence[slice], averaged: Sequence[slice]
) -> NDArray[Any]:
    """Return the background's features, given those of some training rows in a random order.

    There is a row for each group of similar training rows. The column in each of `spans` holds its
    own evenly spaced quantiles, which are dealt to the rows so that related columns still agree.
    A column in `averaged`, such as a picture, has no quantiles, and holds its group's mean.
    """
    most = min(max(MOST_CELLS // (len(spans) + len(averaged)), FEWEST_ROWS), MOST_ROWS)
    groups = similar_groups(Grid.of(features).points(features), most)
    groups.sort(axis=1)  # which puts each group's members back in a random order
    background = np.empty((len(groups), features.shape[1]), features.dtype)
    for span in averaged:
        background[:, span] = features[groups, span].mean(axis=1, dtype=np.float64)
    if spans:
        donors = _donors(_sort_keys(features, spans), groups)
        for span, rows in zip(spans, donors, strict=True):
            background[:, span] = features[rows, span]
    return background


def _sort_keys(features: NDArray[Any], spans: Sequence[slice]) -> NDArray[np.float64]:
    """Return, for each column and row, a number by which to sort the column's cells."""
    keys = features.T[[span.start for span in spans]].astype(np.float64)
    for column, span in enumerate(spans):
        if span.stop - span.start > 1:
            order = np.lexsort(features.T[span][::-1])
            keys[column, order] = np.arange(len(features))
    return keys


def _donors(keys: NDArray[np.float64], groups: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return, for each column and group, the training row whose cell is the group's quantile."""
    columns, rows = keys.shape
    count, size = groups.shape
    middles = (2 * np.arange(count) + 1) * rows // (2 * count)
    quantiles = np.argsort(keys, axis=1, kind="stable")[:, middles]

    # For each column, another member speaks for its group, so no training row is rebuilt.
    speakers = groups.T[np.arange(columns) % size]
    order = np.argsort(np.take_along_axis(keys, speakers, axis=1), axis=1, kind="stable")
    return np.take_along_axis(quantiles, order.argsort(axis=1), axis=1)
