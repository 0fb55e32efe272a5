"""Holding out validation samples."""

import numpy as np
from numpy.typing import NDArray

from nirtrain.random import Stream


def hold_out(
    strata: NDArray[np.int32], share: float, seed: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Training and validation rows, in file order, with `share` of each stratum held out.

    Unless that rounds to no sample at all, a stratum of two or more is in both; a lone sample
    goes to training.
    """
    held = np.zeros(len(strata), bool)
    if round(share * len(strata)):
        # The draws are distinct, so any sorting algorithm gives this order.
        order = np.argsort(Stream(seed).child("split").bits(len(strata)))
        order = order[np.argsort(strata[order].astype(np.uint16), kind="stable")]
        counts = np.bincount(strata)
        for start, quota in zip(np.cumsum(counts) - counts, _quotas(counts, share), strict=True):
            held[order[start : start + quota]] = True
    return np.flatnonzero(~held), np.flatnonzero(held)


def _quotas(counts: NDArray[np.int64], share: float) -> NDArray[np.int64]:
    """Round each stratum's share by largest remainder, so that the total is right too."""
    exact = counts * share
    quotas = np.floor(exact).astype(np.int64)
    spare = max(0, round(int(counts.sum()) * share) - int(quotas.sum()))
    quotas[np.argsort(quotas - exact, kind="stable")[:spare]] += 1
    return np.asarray(np.minimum(np.maximum(quotas, 1), np.maximum(counts - 1, 0)))
