"""Holding out validation samples."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.random import Stream


def hold_out(
    strata: NDArray[np.int32],
    share: float,
    seed: int,
    groups: NDArray[Any] | None = None,
    allowed: NDArray[np.bool_] | None = None,
) -> NDArray[np.bool_]:
    """The rows to validate on: `share` of each stratum, in whole `groups` of `allowed` rows.

    Unless that rounds to no sample at all, a stratum of two or more groups is on both sides; a
    lone one goes to training.
    """
    count = len(strata)
    if not round(share * count):
        return np.zeros(count, bool)
    leaders = np.arange(count) if groups is None else first_alike(groups)
    sizes = np.bincount(leaders, minlength=count)
    # The draws are distinct, so any sorting algorithm gives this order.
    order = np.argsort(Stream(seed).child("split").bits(count))
    order = order[sizes[order] > 0]
    order = order[np.argsort(strata[order].astype(np.uint16), kind="stable")]
    barred = np.zeros(count, bool)
    barred[leaders[~allowed] if allowed is not None else []] = True
    held = np.zeros(count, bool)
    quotas = _quotas(np.bincount(strata[leaders]), share)
    for members, quota in zip(
        np.split(order, np.cumsum(np.bincount(strata[order]))[:-1]), quotas, strict=True
    ):
        choices = members[~barred[members]][: len(members) - 1]
        middles = np.cumsum(sizes[choices]) - sizes[choices] / 2
        held[choices[: max(1, int(np.searchsorted(middles, quota)))]] = True
    return held[leaders]


def first_alike(keys: NDArray[Any]) -> NDArray[np.int64]:
    """For each row, the first that has its key."""
    ordered = np.sort(keys)
    leaders = np.arange(len(keys))
    # Most rows are alone, and sorting values is far quicker than sorting rows.
    rows = np.flatnonzero(np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]]))
    _, first, inverse = np.unique(keys[rows], return_index=True, return_inverse=True)
    leaders[rows] = rows[first][inverse]
    return leaders


def _quotas(counts: NDArray[np.int64], share: float) -> NDArray[np.int64]:
    """Round each stratum's share by largest remainder, so that the total is right too."""
    exact = counts * share
    quotas = np.floor(exact).astype(np.int64)
    spare = max(0, round(int(counts.sum()) * share) - int(quotas.sum()))
    quotas[np.argsort(quotas - exact, kind="stable")[:spare]] += 1
    return np.asarray(quotas)
