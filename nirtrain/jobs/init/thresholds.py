"""Finding a column from which a target's classes were cut, as `late` is from a delay over 15.

Classes that simply lie far apart, as two species may in size, have a valley between them. A cut
goes through the thick of the values.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

FEWEST_VALUES = 5
FEWEST_ON_A_SIDE = 10
MOST_ROUNDED = 0.1
"""The share of rows that may sit on a cut, with both classes, as the column was rounded later."""

VALLEY = 1.5
"""A class's median is over this many times as far from a valley as from its own outer tenth."""

WIDEST_GAP = 5
"""The widest gap at a cut, in mean spacings of the values near it. By chance, 1% are wider."""

Floats = NDArray[np.floating[Any]]


def is_cut_from(values: Floats, classes: NDArray[np.int64]) -> bool:
    """Return whether each class is a range of the values, which runs right up to the next one."""
    is_present = ~np.isnan(values)
    if 2 * is_present.sum() < len(values):
        return False
    # One class may lie on both sides of another, as `abnormal` does.
    most_cuts = int(classes.max()) + 1
    values = values[is_present]
    classes = classes[is_present]
    first_rows = classes[:200][np.argsort(values[:200])]
    if np.count_nonzero(np.diff(first_rows)) > most_cuts + 2 * MOST_ROUNDED * 200:
        return False  # most columns end here, which saves sorting them

    order = np.lexsort((classes, values))
    values = values[order]
    classes = classes[order]
    distinct = np.unique(values)
    with_two_classes = np.unique(values[1:][(np.diff(values) == 0) & (np.diff(classes) != 0)])
    is_on_a_cut = np.isin(values, with_two_classes)
    if len(distinct) < FEWEST_VALUES or is_on_a_cut.mean() > MOST_ROUNDED:
        return False
    values = values[~is_on_a_cut]
    cuts = np.flatnonzero(np.diff(classes[~is_on_a_cut])) + 1
    if len(cuts) > most_cuts or len(with_two_classes) > len(cuts):
        return False
    ranges = np.split(values, cuts)
    step = float(np.median(np.diff(distinct)))
    return any(_meet(below, above, step) for below, above in pairwise(ranges))


def _meet(below: Floats, above: Floats, step: float) -> bool:
    """Return whether two sorted ranges have no valley between them. `step` is the usual gap."""
    if min(len(below), len(above)) < FEWEST_ON_A_SIDE:
        return False
    cut = (below[-1] + above[0]) / 2
    gap = above[0] - below[-1]
    if gap <= step and len(np.unique(below)) + len(np.unique(above)) <= 20:
        return True  # neighbouring marks on a short scale
    for distances in cut - below, above - cut:
        median, outer = np.quantile(distances, [0.5, 0.9])
        spacing = (median - gap / 2) / (len(distances) / 2)
        is_close = gap <= max(WIDEST_GAP * spacing, 2.5 * step)
        if is_close and median <= VALLEY * (outer - median):
            return True
    return False
