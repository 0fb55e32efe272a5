"""Resized, re-encoded and slightly cropped copies of a photograph, found by their thumbnails.

The distance of two pictures is 1 minus the correlation of their thumbnails. A copy is near, and
far nearer than the picture's other neighbours: X-rays, or parts under one camera, are all near
each other, and are no copies. In such a crowd two thumbnails may match by chance, so a later
picture counts as a copy only if its grain matches too.

Every matrix product here sums whole numbers below 2**24, which float32 does exactly in any order.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nirtrain.data import grain
from nirtrain.data.grain import Grains
from nirtrain.data.statistics import blocks
from nirtrain.random import Stream

Thumbnails = NDArray[np.int8]
Rows = NDArray[np.int64]

SIDE = 12
SMALLEST_GRAY = 32
"""Smaller gray pictures, such as handwritten digits, are often alike by chance."""

TREES = 3
LEAF = 512
"""The most pictures in a leaf of a random projection tree."""
CROWD = 12
"""Copies of one picture make up at most one in this many. A larger group is only look-alikes."""


class Nearness(NamedTuple):
    """A copy is within `distance`, and within `share` of the way to the neighbour of `rank`."""

    distance: float
    share: float
    rank: int


# A false match costs the split little, but makes a gate refuse honest data.
ALIKE = Nearness(0.1, 0.4, LEAF // CROWD)
SAME = Nearness(0.02, 0.1, 8)

CROWDED = 0.05
"""A picture is in a crowd if even its ordinary neighbours are within this distance."""


def applies(shape: Sequence[int]) -> bool:
    """Return whether pictures of this height, width and number of channels can be compared."""
    return shape[2] in (1, 3) and min(shape[:2]) >= (SIDE if shape[2] == 3 else SMALLEST_GRAY)


def thumbnails(pixels: NDArray[Any]) -> Thumbnails:
    """Return a row for each picture, centred on each channel's mean and scaled to fill a byte."""
    count, height, width, channels = pixels.shape
    down = _bins(height)
    across = np.einsum("sw,cd->wcds", _bins(width), np.eye(channels, dtype=np.float32))
    across = across.reshape(width * channels, channels * SIDE)
    areas = np.outer(down.sum(1), across.sum(0))
    thumbs = np.empty((count, SIDE * SIDE * channels), np.int8)
    done = 0
    for block in blocks(pixels, np.arange(count)):
        sums = down @ _levels(block).reshape(len(block), height, -1)
        sums = sums.reshape(-1, width * channels) @ across
        cells = np.rint(sums.reshape(len(block), SIDE, -1) * (16 / areas))
        cells = cells.reshape(-1, SIDE, channels, SIDE).swapaxes(1, 2).reshape(-1, SIDE * SIDE)
        cells -= cells.mean(1, keepdims=True)
        thumbs[done : done + len(block)] = _stretched(cells.reshape(len(block), -1), 127)
        done += len(block)
    return thumbs


def alike(thumbs: Thumbnails) -> Rows:
    """Return for each picture the index of the first one in its group of look-alikes."""
    firsts = list(range(len(thumbs)))
    sizes = [1] * len(thumbs)

    def first_of(row: int) -> int:
        while firsts[row] != row:
            row = firsts[row]
        return row

    # The nearest pairs join first, so a chain that grows too long breaks at its weakest links.
    largest = max(len(thumbs) // CROWD, CROWD)
    for pair in _pairs(thumbs, thumbs, ALIKE)[0].tolist():
        first, second = sorted(map(first_of, pair))
        if first != second and sizes[first] + sizes[second] <= largest:
            firsts[second] = first
            sizes[first] += sizes[second]
    return np.array([first_of(row) for row in range(len(thumbs))], np.int64)


def seen(
    thumbs: Thumbnails, training_thumbs: Thumbnails, grains: tuple[Grains, Grains] | None = None
) -> NDArray[np.bool_]:
    """Return which pictures are copies of a training picture. Each is judged on its own.

    `grains` are those of the same two sets of pictures.
    """
    pairs, ordinary = _pairs(thumbs, training_thumbs, SAME)
    if grains and len(pairs):
        later, training = grains
        usual = training.sum(axis=0, dtype=np.int64) // len(training)
        differ = grain.differ(later[pairs[:, 0]], training[pairs[:, 1]], usual)
        pairs = pairs[~(differ & (ordinary[pairs[:, 0]] < CROWDED))]
    return np.isin(np.arange(len(thumbs)), pairs[:, 0])


def _pairs(
    thumbs: Thumbnails, others: Thumbnails, nearness: Nearness
) -> tuple[Rows, NDArray[np.float32]]:
    """Return each row beside each of its copies among `others`, the nearest pairs first.

    Also return each row's distance to an ordinary neighbour: the one of `nearness.rank`.
    """
    ordinary = np.full(len(thumbs), np.inf, np.float32)
    if not len(thumbs) or not len(others):
        return np.empty((0, 2), np.int64), ordinary
    rank = min(nearness.rank, max(len(others) // CROWD, 3), len(others) - 1)
    limits = np.full(len(thumbs), nearness.distance, np.float32)
    found = []
    for rows, leaf in _leaves(thumbs, others):
        distances = _distances(thumbs[rows], others[leaf])
        if thumbs is others:
            np.fill_diagonal(distances, 1)
        is_near = distances.min(1) < nearness.distance
        rows = rows[is_near]
        distances = distances[is_near]
        ordinary[rows] = np.minimum(ordinary[rows], np.partition(distances, rank)[:, rank])
        limits[rows] = np.minimum(limits[rows], nearness.share * ordinary[rows])
        first, second = np.nonzero(distances < limits[rows, None])
        found.append((rows[first], leaf[second], distances[first, second]))
    first, second, pair_distances = map(np.concatenate, zip(*found, strict=True))
    # A leaf may hold only a few of a kind, which then stand out in that tree alone.
    is_copy = (pair_distances < limits[first]) & (
        thumbs is not others or pair_distances < limits[second]
    )
    pairs = np.stack([first, second], 1)[is_copy]
    return pairs[np.argsort(pair_distances[is_copy], kind="stable")], ordinary


def _distances(thumbs: Thumbnails, others: Thumbnails) -> NDArray[np.float32]:
    """Return 1 minus the correlation of each thumbnail with each of the others."""
    rows = thumbs.astype(np.float32)
    columns = others.astype(np.float32)
    distances = rows @ columns.T
    distances *= _inverse_lengths(columns)
    distances *= -_inverse_lengths(rows)[:, None]
    distances += 1
    return distances


def _leaves(thumbs: Thumbnails, others: Thumbnails) -> Iterator[tuple[Rows, Rows]]:
    """Yield the rows of both sets that share a leaf of a random projection tree.

    Only the rows of one leaf are compared, so the cost is nearly linear in the count. The trees are
    from Dasgupta and Freund, 2008.
    """
    depth = ((len(others) - 1) // LEAF).bit_length()
    ends = others[Stream(0).bits(2 * TREES * depth) % np.uint64(len(others))].astype(np.float32)
    directions = (ends[::2] - ends[1::2]).T
    theirs = _heights(others, directions)
    mine = theirs if thumbs is others else _heights(thumbs, directions)

    def halved(rows: Rows, leaf: Rows, levels: range) -> Iterator[tuple[Rows, Rows]]:
        if not levels:
            yield rows, leaf
            return
        level = levels[0]
        halves = np.array_split(leaf[np.argsort(theirs[level, leaf], kind="stable")], 2)
        is_low = mine[level, rows] < theirs[level, halves[1][0]]
        parts = halves if thumbs is others else [rows[is_low], rows[~is_low]]
        for part, half in zip(parts, halves, strict=True):
            yield from halved(part, half, levels[1:])

    for tree in range(TREES if depth else 1):
        levels = range(tree * depth, (tree + 1) * depth)
        yield from halved(np.arange(len(thumbs)), np.arange(len(others)), levels)


def _heights(thumbs: Thumbnails, directions: NDArray[np.float32]) -> NDArray[np.float32]:
    parts = blocks(thumbs, np.arange(len(thumbs)))
    return np.concatenate([part.astype(np.float32) @ directions for part in parts]).T


def _inverse_lengths(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(1 / np.sqrt(np.einsum("ij,ij->i", rows, rows).clip(1)))


def _bins(size: int) -> NDArray[np.float32]:
    """Return a matrix with a 1 where a pixel (column) falls in a cell of the thumbnail (row)."""
    return np.eye(SIDE, dtype=np.float32)[:, np.arange(size) * SIDE // size].copy()


def _levels(block: NDArray[Any]) -> NDArray[np.float32]:
    """Return pictures of any type as whole numbers from 0 to 255."""
    if block.dtype != np.uint8:
        block = _stretched(block - block.min(1, keepdims=True).astype(np.float64), 255)
    return block.astype(np.float32)


def _stretched(rows: NDArray[Any], peak: int) -> NDArray[Any]:
    """Return each row scaled to whole numbers whose largest is `peak`. A flat row stays 0."""
    largest = np.abs(rows).max(1, keepdims=True)
    return np.asarray(np.rint(rows * (peak / np.where(largest > 0, largest, 1))))
