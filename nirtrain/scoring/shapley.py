"""Shapley values of a row's columns, against a background of other rows.

A mixed row has the row's own cells in a set of columns, and a background row's in the others. The
set is worth the model's mean output for such rows (Lundberg and Lee 2017). With few columns, every
set is tried. Otherwise the columns are added in sampled orders, each of which is used both forward
and backward (Mitchell et al. 2022).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.random import Stream

MOST_PASSES = 4096
"""The forward passes for one row. More are used if each background row needs them for one order."""


@dataclass(frozen=True)
class Design:
    """The mixed rows to run, and how their outputs combine. It is the same for every row.

    The outputs are numbered: first those of the mixed rows, of which the last is the row itself,
    and then those of the background's rows.
    """

    from_row: NDArray[np.bool_]
    """Whether each cell of each mixed row comes from the row that is explained."""

    donors: NDArray[np.intp]
    """The background row that gives each mixed row its other cells."""

    before: NDArray[np.intp]
    after: NDArray[np.intp]
    """The numbers of the outputs without the row's cell and with it, for each term and column."""

    weights: NDArray[np.float64]
    """The weight of each term in the sum. They add up to 1."""

    @staticmethod
    def of(columns: int, background_rows: int) -> "Design":
        if background_rows * 2**columns <= MOST_PASSES:
            return every_set(columns, background_rows)
        pairs = MOST_PASSES // (2 * (columns - 1) * background_rows)
        return sampled_orders(columns, background_rows, max(pairs, 1))

    def values(self, mixed: NDArray[Any], background: NDArray[Any]) -> NDArray[np.float64]:
        """Return each column's value, given the outputs for the mixed and the background rows."""
        outputs = np.concatenate([mixed, background], dtype=np.float64)
        gains = outputs[self.after] - outputs[self.before]
        return np.asarray((gains * self.weights[:, None]).sum(axis=0))


def every_set(columns: int, background_rows: int) -> Design:
    """Return the design that gives the exact values. A set is a number, with a bit for a column."""
    bits = 1 << np.arange(columns)
    sets = np.arange(2**columns)
    members = (sets[:, None] & bits) > 0
    proper = members[1:-1]

    outputs = _numbered(background_rows, len(proper), np.arange(background_rows))
    without = np.stack([sets[~members[:, column]] for column in range(columns)], axis=1)
    sizes = members[without[:, 0]].sum(axis=1).tolist()
    weights = [1 / (background_rows * columns * math.comb(columns - 1, size)) for size in sizes]
    return Design(
        _and_the_row(np.tile(proper, (background_rows, 1))),
        np.append(np.repeat(np.arange(background_rows), len(proper)), 0),
        outputs[:, without].reshape(-1, columns),
        outputs[:, without | bits].reshape(-1, columns),
        np.tile(weights, background_rows),
    )


def sampled_orders(columns: int, background_rows: int, pairs: int) -> Design:
    """Return a design in which each background row gets `pairs` orders, and their reverses.

    An order and its reverse together are exact for a model in which at most two columns interact.
    """
    draws = Stream(0).child("reasons").bits(background_rows * pairs * columns)
    forward = draws.reshape(-1, columns).argsort(axis=1).argsort(axis=1)
    turns = np.concatenate([forward, columns - 1 - forward])  # when each column is added
    donors = np.arange(len(turns)) % background_rows

    from_row = turns[:, None, :] < np.arange(1, columns)[:, None]
    outputs = _numbered(len(turns), columns - 1, donors)
    return Design(
        _and_the_row(from_row.reshape(-1, columns)),
        np.append(np.repeat(donors, columns - 1), 0),
        np.take_along_axis(outputs, turns, axis=1),
        np.take_along_axis(outputs, turns + 1, axis=1),
        np.full(len(turns), 1 / len(turns)),
    )


def _numbered(lines: int, length: int, donors: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return the outputs' numbers, in lines of a background row, its mixed rows, and the row."""
    own = lines * length
    mixed = np.arange(own).reshape(lines, length)
    return np.column_stack([own + 1 + donors, mixed, np.full(lines, own)])


def _and_the_row(from_row: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.pad(from_row, ((0, 1), (0, 0)), constant_values=True)
