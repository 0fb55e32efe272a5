"""Made-up rows that are spread like the training rows. Reasons compare a row with these."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.summary.groups import FEWEST_IN_GROUP, Grid, similar_groups

MOST_ROWS = 256
FEWEST_ROWS = 4
MOST_CELLS = 3072
"""A wide table gets fewer rows, because a row's reasons take two passes for each of these cells."""

MOST_VALUES = 2**15
"""A table with many features, such as a picture's, gets fewer rows, to keep the file small."""


def background_of(
    features: NDArray[Any], spans: Sequence[slice], averaged: Sequence[slice]
) -> NDArray[Any]:
    """Return the background's features, given those of some training rows in a random order.

    There is a row for each group of similar training rows. The column in each of `spans` holds its
    own evenly spaced quantiles, which are dealt to the rows so that related columns still agree.
    A column in `averaged`, such as a picture, has no quantiles, and holds its group's mean.
    """
    width = features.shape[1]
    most = min(MOST_ROWS, MOST_CELLS // (len(spans) + len(averaged)), MOST_VALUES // width)
    groups = similar_groups(Grid.of(features).points(features), max(most, FEWEST_ROWS))
    groups.sort(axis=1)  # which puts each group's members back in a random order
    background = np.empty((len(groups), width), features.dtype)
    for span in averaged:
        background[:, span] = features[groups, span].mean(axis=1, dtype=np.float64)
    if spans:
        donors = _donors(_sort_keys(features, spans), groups)
        for span, rows in zip(spans, donors, strict=True):
            background[:, span] = features[rows, span]
    return background


def blur_rare_numbers(
    background: NDArray[Any], features: NDArray[Any], places: Iterable[int]
) -> None:
    """Replace each number that only a few training rows hold with the mean of its neighbours.

    Such a number singles out its row. Beside common cells, or in columns that rise together, the
    quantiles would otherwise spell out real rows.
    """
    window = np.arange(min(FEWEST_IN_GROUP, len(features)))
    for place in places:
        ordered = np.sort(features[:, place])
        cells = background[:, place]
        first = ordered.searchsorted(cells)
        holders = ordered.searchsorted(cells, "right") - first
        starts = np.clip(first - len(window) // 2, 0, len(ordered) - len(window))
        means = ordered[starts[:, None] + window].mean(axis=1, dtype=np.float64)
        is_rare = (holders > 0) & (holders < FEWEST_IN_GROUP)
        cells[is_rare] = means[is_rare]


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

    # One member decides a group's rank in a column. The members take turns, so that the group's
    # row does not resemble any one of them.
    members = groups.T[np.arange(columns) % size]
    order = np.argsort(np.take_along_axis(keys, members, axis=1), axis=1, kind="stable")
    return np.take_along_axis(quantiles, order.argsort(axis=1), axis=1)
