"""Splitting rows into training data, validation data and folds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.errors import SettingError
from nirtrain.random import Stream

# A row's place is the number of its fold, or one of these.
VALIDATION = -1
UNUSED = -2
EVERY_MEMBER = 127
"""The fold of a row that every member of an ensemble trains on, so that it can validate none."""


def places_of(
    strata: NDArray[np.int32],
    groups: NDArray[Any],
    times: NDArray[np.float64] | None,
    share: float,
    folds: int | None,
    seed: int,
    earlier_folds: NDArray[np.int8] | None = None,
) -> NDArray[np.int8]:
    """Return each row's place: the number of its fold, `VALIDATION` or `UNUSED`.

    `earlier_folds` has each row's fold in the run that this one starts from, or a negative number
    for a new row. Member k starts from that run's member k, so a row must stay in its fold. A
    single model starts from member 0, and so may also validate on fold 0.
    """
    allowed = None if earlier_folds is None else earlier_folds < (0 if folds else 1)
    if times is None:
        is_held_out = hold_out(strata, share, seed, groups, allowed)
        places = np.where(is_held_out, VALIDATION, 0).astype(np.int8)
    else:
        places = cut_by_time(times, share, groups)
        if allowed is not None:
            places[(places == VALIDATION) & ~allowed] = UNUSED
    if folds:
        rows = np.flatnonzero(places == 0)
        moments = None if times is None else times[rows]
        places[rows] = deal_folds(strata[rows], folds, seed, groups[rows], moments)
        if earlier_folds is not None:
            required = np.where(earlier_folds < folds, earlier_folds, EVERY_MEMBER)
            inherited = group_folds(required, groups)[rows]
            places[rows] = np.where(inherited < 0, places[rows], inherited)
    return places


def group_folds(folds: NDArray[np.int8], groups: NDArray[Any]) -> NDArray[np.int8]:
    """Return for each row the fold that its whole group has to be in.

    A negative fold leaves a row free. A group whose rows are in several folds gets `EVERY_MEMBER`.
    """
    leaders = first_alike(groups)
    highest = np.full(len(folds), -1, np.int8)
    np.maximum.at(highest, leaders, folds)
    highest[leaders[(folds >= 0) & (folds != highest[leaders])]] = EVERY_MEMBER
    return highest[leaders]


def hold_out(
    strata: NDArray[np.int32],
    share: float,
    seed: int,
    groups: NDArray[Any] | None = None,
    allowed: NDArray[np.bool_] | None = None,
) -> NDArray[np.bool_]:
    """Return which rows to validate on: `share` of each stratum, in whole `groups`.

    Only groups whose rows are all `allowed` are held out. A stratum of two or more groups is on
    both sides of the split, unless the share rounds to no sample at all. A stratum of one group
    goes to training.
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
    if allowed is not None:
        barred[leaders[~allowed]] = True
    held = np.zeros(count, bool)
    quotas = _quotas(np.bincount(strata[leaders]), share)
    by_stratum = np.split(order, np.cumsum(np.bincount(strata[order]))[:-1])
    for members, quota in zip(by_stratum, quotas, strict=True):
        choices = members[~barred[members]][: len(members) - 1]
        middles = np.cumsum(sizes[choices]) - sizes[choices] / 2
        held[choices[: max(1, int(np.searchsorted(middles, quota)))]] = True
    return held[leaders]


def cut_by_time(times: NDArray[np.float64], share: float, groups: NDArray[Any]) -> NDArray[np.int8]:
    """Return each row's place, with the latest `share` of the rows held out for validation.

    A late row is unused if its group also has earlier rows.
    """
    count = round(share * len(times))
    moments = np.unique(times)
    if not count or len(moments) < 2:
        return np.zeros(len(times), np.int8)
    late = times >= max(np.sort(times)[-count], moments[1])
    began_earlier = np.isin(groups, groups[~late])
    places = np.where(late, np.where(began_earlier, UNUSED, VALIDATION), 0)
    if VALIDATION not in places:
        raise SettingError(
            ("data", "group"),
            "no group begins among the latest rows, so no rows can validate on both later dates "
            "and new groups; remove data.group to validate on later dates, or remove data.time to "
            "validate on new groups",
        )
    return places.astype(np.int8)


def deal_folds(
    strata: NDArray[np.int32],
    folds: int,
    seed: int,
    groups: NDArray[Any],
    times: NDArray[np.float64] | None,
) -> NDArray[np.int8]:
    """Return each row's fold. A group is never split.

    The folds are alike in size and in their mix of strata. With `times`, they are consecutive
    periods instead.
    """
    leaders = first_alike(groups)
    sizes = np.bincount(leaders, minlength=len(groups))
    order = np.argsort(Stream(seed).child("folds").bits(len(groups)))
    order = order[sizes[order] > 0]
    if len(order) < folds:
        raise SettingError(
            ("folds",), f"there are only {len(order)} different samples or groups; use fewer folds"
        )
    dealt = np.zeros(len(groups), np.int8)
    turns = np.arange(len(order))
    if times is not None:
        dealt[order[np.argsort(times[order], kind="stable")]] = turns * folds // len(order)
    else:
        seats = turns % folds
        if sizes.max() > 1:
            # Deal back and forth, so that no fold gets the largest group of every round.
            seats = np.where(turns // folds % 2, folds - 1 - seats, seats)
        dealt[order[np.lexsort((-sizes[order], strata[order]))]] = seats
    return dealt[leaders]


def merged(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.int64]:
    """Merge two groupings of the rows into the smallest groups that split no group of either."""
    kinds = first_alike(first), first_alike(second)
    groups = np.arange(len(first))
    before = None
    while before is None or (groups != before).any():
        before = groups
        for leaders in kinds:
            least = groups.copy()
            np.minimum.at(least, leaders, groups)
            groups = least[least[leaders]]
    return groups


def first_alike(keys: NDArray[Any]) -> NDArray[np.int64]:
    """Return for each row the index of the first row with the same key."""
    ordered = np.sort(keys)
    leaders = np.arange(len(keys))
    # Most keys are unique, and sorting values is far quicker than sorting rows.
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
