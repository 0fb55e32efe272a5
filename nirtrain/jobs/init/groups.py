"""Finding a column that puts rows into groups, such as a school's number."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.examples import Examples
from nirtrain.data.kinds.infer import ID_NAME

FEWEST_GROUPS = 10
MOST_ROWS = 50_000
LEAST_CORRELATION = 0.1
"""The smallest intraclass correlation at which a column is suggested."""


def likely_group(examples: Examples) -> str | None:
    """Return the column that most likely names groups of rows, if there is one.

    It is the one whose rows are most alike in the first target, or else one named like an id.
    """
    kinds = {parsed.kind.name: parsed.kind.type for parsed in examples.inputs if parsed.kind}
    labels = examples.labels[0]
    rows = np.flatnonzero(~np.isnan(labels))[:MOST_ROWS]
    _, codes, counts = np.unique(labels[rows], return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[codes]  # unlike values, ranks resist a long tail
    found = {}
    for name, column in examples.features.items():
        values = column[rows]
        is_filled = ~np.isnan(values)
        if kinds[name] not in ("number", "category") or (values[is_filled] % 1).any():
            continue
        _, groups, sizes = np.unique(values[is_filled], return_inverse=True, return_counts=True)
        if not FEWEST_GROUPS <= len(sizes) <= len(groups) / 2:
            continue
        # A count has a few common values and many rare ones, and a usual category has few values.
        is_even = np.median(sizes) >= 2 and sizes.max() <= len(groups) / 8
        if is_even and (kinds[name] == "number" or len(sizes) ** 2 >= len(groups)):
            found[name] = _intraclass_correlation(groups, sizes, ranks[is_filled])
        if ID_NAME.search(name):
            found[name] = max(found.get(name, 0), LEAST_CORRELATION)
    candidates = [name for name in found if found[name] >= LEAST_CORRELATION]
    return max(candidates, key=found.__getitem__, default=None)


def _intraclass_correlation(
    groups: NDArray[Any], sizes: NDArray[Any], target: NDArray[np.float64]
) -> float:
    """Return the intraclass correlation: the share of the variance that lies between groups.

    It is 0 if chance explains the differences, or if a trend does, as with age or year. Under a
    trend, neighbouring groups differ far less than any two groups do (von Neumann 1941).
    """
    means = np.bincount(groups, target) / sizes
    within = np.square(target - means[groups]).sum() / (len(target) - len(sizes))
    noise = 1 / sizes[1:] + 1 / sizes[:-1]
    jumps = np.mean(np.diff(means) ** 2 / noise)
    between = target.var() - within
    between_neighbours = (jumps - within) / np.mean(2 / noise)
    is_chance = jumps <= within * (1 + 6 * np.sqrt(3 / len(sizes)))
    return 0 if is_chance or 2 * between_neighbours < between else float(between / target.var())
