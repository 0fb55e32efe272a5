"""What an embedding works out from the training samples. Every sum has a fixed order."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

MOST_SORTED = 50_000
MOST_CLASSES = 8
PARTS = 10
PRIOR_SAMPLES = 5
"""A mean is drawn towards the overall one, as if by this many more samples."""


@dataclass(frozen=True)
class Observed:
    """The samples that a model trains on."""

    features: Array
    """A row for every sample of the source, as it is stored."""

    targets: Array
    rows: NDArray[np.int64]
    offset: Array
    scale: Array
    weights: Array | None = None
    groups: Array | None = None
    images: Array | None = None
    """The same samples as in `features`, with all their pixels."""

    _sorted: dict[int, Array] = field(default_factory=dict)

    def in_order(self, place: int) -> Array:
        if place not in self._sorted:
            self._sorted[place] = np.sort(self.seen(self.some_rows, [place])[:, 0])
        return self._sorted[place]

    @property
    def some_rows(self) -> NDArray[np.int64]:
        """At most `MOST_SORTED` of the rows, spread evenly over the source."""
        return self.rows[:: math.ceil(len(self.rows) / MOST_SORTED)]

    def seen(self, rows: NDArray[np.int64], places: list[int]) -> Array:
        """Return these features as the model sees them."""
        centred = self.features[rows[:, None], places] - self.offset[places]
        return np.asarray(centred.astype(np.float32) * self.scale[places], np.float64)


def spreads(places: Sequence[int], observed: Observed) -> Array:
    """Return each feature's median, and the inverse of its interquartile range.

    Where that range is 0, half of the whole range takes its place.
    """
    found = []
    for values in map(observed.in_order, places):
        least, low, median, high, most = values[np.arange(5) * (len(values) - 1) // 4]
        found.append((median, _inverse((high - low) or (most - least) / 2) or 1))
    return np.transpose(found)


def bins(counts: Mapping[int, int], chosen: Sequence[tuple[int, int]], observed: Observed) -> Array:
    """Return each chosen bin's start, the inverse of its width, and its mean fill.

    A bin that the values leave no room for stays empty.
    """
    found = {}
    for place, count in counts.items():
        values = observed.in_order(place)
        edges = _edges(values, count)
        widths = np.diff(edges)
        sums = np.append(0, np.cumsum(values))
        slopes = np.where(widths > 1e-30, 1 / np.maximum(widths, 1e-30), 0)
        below = np.searchsorted(values, edges)
        inside = (np.diff(sums[below]) - np.diff(below) * edges[:-1]) * slopes
        means = (inside + len(values) - below[1:]) / len(values) * (slopes > 0)
        found[place] = np.column_stack([edges[:-1], slopes, means])
    return np.transpose([found[place][turn] for place, turn in chosen])


def _edges(values: Array, count: int) -> Array:
    """Return the bins' edges: quantiles, in which no value counts for more than one bin.

    Otherwise, with 90% zeros, nine tenths of the edges would be zero.
    """
    firsts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    distinct = values[firsts]
    weights = np.diff(firsts, append=len(values))
    if len(distinct) <= count + 1:
        return np.append(distinct, np.full(count + 1 - len(distinct), distinct[-1]))
    falling = np.sort(weights)[::-1][:count]
    shares = (len(values) - np.cumsum(falling) + falling) / (count + 1 - np.arange(count))
    reached = np.cumsum(np.minimum(weights, shares.min()))
    levels = np.linspace(reached[0], reached[-1], count + 1) - 1e-6
    return np.asarray(distinct[np.searchsorted(reached, levels)])


def _inverse(width: float) -> float:
    return 1 / width if width > 1e-30 else 0.0


@dataclass(frozen=True)
class TargetMeans:
    """Target encoding (Micci-Barreca 2001).

    Each value of a category gets its samples' mean target, minus the mean of all samples. A class
    counts as a target of 0 or 1.
    """

    categories: Mapping[int, int]
    targets: Sequence[int | None]
    """Each target's number of classes, or None for a quantity."""

    @cached_property
    def _columns(self) -> list[tuple[int, int | None]]:
        """Each mean's target, and its class if it has any. The last class comes first."""
        found: list[tuple[int, int | None]] = []
        for at, classes in enumerate(self.targets):
            chosen = range(classes - 1, -1 if classes > 2 else 0, -1) if classes else [None]
            found += ((at, each) for each in chosen)
        return found[:MOST_CLASSES]

    @property
    def width(self) -> int:
        return len(self._columns)

    def table(self, observed: Observed) -> list[Array]:
        """Return the table for prediction, from all the training samples."""
        rows = observed.rows
        blocks = []
        for place, count in self.categories.items():
            indices = observed.features[rows, place].astype(np.int64)
            counts = np.bincount(indices, minlength=count + 1)
            sums = (np.bincount(indices, y, count + 1) for y in self._targets(observed, rows))
            blocks.append(np.column_stack([_shrunk(each, counts) for each in sums]))
        return [np.concatenate(blocks)]

    def for_training(self, observed: Observed, parts: NDArray[np.int64]) -> Array:
        """Return each training sample's means, from the samples in the other `PARTS`."""
        rows = observed.rows
        columns = []
        for place, count in self.categories.items():
            cells = observed.features[rows, place].astype(np.int64) * PARTS + parts
            counts = _elsewhere(cells, None, count)
            for y in self._targets(observed, rows):
                columns.append(_shrunk(_elsewhere(cells, y, count), counts).ravel()[cells])
        return np.column_stack(columns).astype(np.float32)

    def _targets(self, observed: Observed, rows: NDArray[np.int64]) -> Iterator[Array]:
        """Yield the values behind each mean. A row with no label gets the mean of the others."""
        targets = observed.targets[rows].reshape(len(rows), -1)
        for at, chosen in self._columns:
            column = targets[:, at]
            y = column.astype(np.float64) if chosen is None else (column == chosen) * 2.0
            gaps = np.isnan(column)
            if gaps.any():
                y[gaps] = np.cumsum(np.append(0, y[~gaps]))[-1] / max(np.count_nonzero(~gaps), 1)
            yield y


def _elsewhere(cells: Array, weights: Array | None, values: int) -> Array:
    """Return, for each value and each part, the sum over the other parts."""
    by_part = np.bincount(cells, weights, (values + 1) * PARTS).reshape(-1, PARTS)
    return np.asarray(np.cumsum(by_part, axis=1)[:, -1:] - by_part)


def _shrunk(sums: Array, counts: Array) -> Array:
    overall = np.cumsum(sums, axis=0)[-1] / np.maximum(counts.sum(axis=0), 1)
    return np.asarray((sums - counts * overall) / (counts + PRIOR_SAMPLES))
