"""Telling copies of a sample, which must not lie on both sides of a split, from coincidences.

In a table of a few small columns, rows are alike by chance. Those are separate observations, and
holding all of them out together would hide a whole kind of row from the model.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data import grain, near_copies
from nirtrain.data.cache import releasing
from nirtrain.data.grain import Grains
from nirtrain.data.groups import NO_GROUP
from nirtrain.data.near_copies import Thumbnails
from nirtrain.data.samples import Samples
from nirtrain.data.split import EVERY_MEMBER, group_folds, merged
from nirtrain.data.statistics import BLOCK_VALUES
from nirtrain.random import Stream

Keys = NDArray[np.uint64]
Folds = NDArray[np.int8]

FEW_DUPLICATES = 0.01
"""A share of rows with a duplicate that is so small that chance matches can be ignored."""

COMMON = 0.25
"""A sample that makes up this share of the rows, such as a blank picture, is not a copy."""

UNLIKELY = 0.01
"""A later row counts as a copy only if chance would give fewer rows like it than this."""
MOST_ALIKE = 64
"""Arrays of more features are never alike by chance."""


def sample_keys(inputs: NDArray[Any], dtype: str | None = None) -> Keys:
    """Return a 64-bit hash of each sample's values, as `dtype` holds them."""
    flat = inputs.reshape(len(inputs), -1)
    size = flat.shape[1] * np.dtype(dtype or flat.dtype).itemsize
    step = max(1, BLOCK_VALUES // size)
    words = np.zeros((step, -(-size // 8)), np.uint64)
    salts = Stream(0).bits(words.shape[1]) | np.uint64(1)
    keys = np.empty(len(flat), np.uint64)
    for start in releasing(inputs, range(0, len(flat), step)):
        block = flat[start : start + step].astype(dtype or flat.dtype, copy=False)
        part = words[: len(block)]
        part[:, -1] = 0
        part.view(np.uint8)[:, :size] = block.view(np.uint8)
        keys[start : start + step] = np.einsum("ij,j", _mixed(part), salts)
    return keys


def joined_keys(columns: Iterable[NDArray[Any]]) -> Keys:
    """Return a hash of each row of the columns, which hold numbers or other hashes."""
    keys: Any = np.uint64(0)
    for column in columns:
        bits = (
            column
            if column.dtype == np.uint64
            else (column + 0.0).astype(np.float64).view(np.uint64)
        )
        keys = _mixed(_mixed(keys + np.uint64(1) + bits))
    return np.asarray(keys)


def _mixed(words: Keys) -> Keys:
    """Mix the bits in place, so that the high bits affect all others after the next product."""
    words ^= words >> np.uint64(32)
    words *= np.uint64(0xD6E8FEB86659FD93)
    words ^= words >> np.uint64(29)
    return words


@dataclass(frozen=True)
class Chance:
    """The number of rows like each row that chance would give, if the columns were independent."""

    of_inputs: NDArray[np.float64]
    with_target: NDArray[np.float64]

    @staticmethod
    def of(keys: Keys, columns: Sequence[NDArray[Any]], targets: NDArray[Any]) -> "Chance":
        """Estimate the counts. Pictures have no `columns`, and only common ones match by chance."""
        ordered = np.sort(keys)
        expected = np.zeros(len(keys))
        duplicates = np.count_nonzero(ordered[1:] == ordered[:-1])
        if not columns and duplicates > max(COMMON * len(keys), 10):
            expected += len(keys) * (_shares(keys) > COMMON)
        elif columns and duplicates > FEW_DUPLICATES / 2 * len(keys):
            expected += len(keys)
            for column in columns:
                expected = expected * _shares(column)
                if expected.max() < UNLIKELY:
                    break
        return Chance(expected, expected * _shares(targets) if expected.any() else expected)

    def groups(self, keys: Keys, targets: NDArray[Any]) -> Keys:
        """Return a key for each row that only its copies share."""
        if not self.of_inputs.any():
            return keys
        alone = np.where(self.with_target < 1, targets, 0.5 + np.arange(len(keys)))
        return np.where(self.of_inputs < 1, keys, joined_keys([keys, alone]))

    def seen(self, keys: Keys, targets: NDArray[Any], folds: Folds) -> tuple[Keys, Folds]:
        """Return the hashes by which a run recognizes its training samples, and their folds.

        The last hash is that of the training source as a whole.
        """
        labelled = joined_keys([keys, targets])
        telling = np.where(self.of_inputs < UNLIKELY, keys, labelled)
        rows = (folds >= 0) & (self.with_target < UNLIKELY)
        return np.append(telling[rows], labelled.sum()), np.append(folds[rows], np.int8(0))


@dataclass(frozen=True)
class Membership:
    """A run's record of the samples that it trained on, and of those that it validated on."""

    places: NDArray[np.int8]
    """The place of each row of the training source: its fold, `VALIDATION` or `UNUSED`."""
    validation: NDArray[np.int64]
    """The rows validated on, in whichever source they come from."""
    seen: Keys
    thumbnails: Thumbnails = field(default_factory=lambda: np.empty((0, 0), np.int8))
    """A training sample is recognized by its hash in `seen`, or a picture by its thumbnail."""
    grains: Grains = field(default_factory=lambda: np.empty((0, grain.WIDTH), np.int8))
    """The fine detail of the last `len(grains)` pictures. It tells copies from look-alikes."""
    seen_folds: Folds = field(default_factory=lambda: np.array([EVERY_MEMBER], np.int8))
    """The member that has never trained on each of `seen`. A single value applies to them all."""
    groups: Keys = field(default_factory=lambda: np.empty(0, np.uint64))
    """The keys of the groups in `data.group` that the model has trained on, in order."""
    groups_folds: Folds = field(default_factory=lambda: np.empty(0, np.int8))
    """The member that has never trained on each of `groups`."""

    def with_groups(self, keys: Keys, folds: Folds) -> "Membership":
        """Return this with the groups of some more rows, given each row's group and fold."""
        is_trained = (folds >= 0) & (keys != NO_GROUP)
        groups, groups_folds = _distinct(
            np.append(self.groups, keys[is_trained]),
            np.append(self.groups_folds, folds[is_trained]),
        )
        return replace(self, groups=groups, groups_folds=groups_folds)

    def folds_of_groups(self, keys: Keys) -> Folds:
        """Return the fold that each row's group had in this run, or -1 if the group is new."""
        folds = np.full(len(keys), -1, np.int8)
        is_seen = among(keys, self.groups)
        folds[is_seen] = self.groups_folds[np.searchsorted(self.groups, keys[is_seen])]
        return folds

    def folds_of(self, samples: Samples, dtype: str) -> Folds:
        """Return each sample's fold in this run, or a negative number if it is new."""
        folds = np.where(self.has_seen(samples, dtype, or_all=False), EVERY_MEMBER, -1)
        seen, seen_folds = _distinct(self.seen, np.resize(self.seen_folds, len(self.seen)))
        keys = sample_keys(samples.inputs, dtype)
        for each in keys, joined_keys([keys, samples.labels()]):
            is_seen = among(each, seen)
            folds[is_seen] = seen_folds[np.searchsorted(seen, each[is_seen])]
        return folds.astype(np.int8)

    def has_seen(self, samples: Samples, dtype: str, or_all: bool = True) -> NDArray[np.bool_]:
        """Return which samples the run trained on.

        With `or_all`, every sample counts if together they are the whole training source.
        """
        keys = sample_keys(samples.inputs, dtype)
        labelled = joined_keys([keys, samples.labels()])
        if or_all and labelled.sum() in self.seen:
            return np.ones(len(keys), bool)
        seen = among(keys, self.seen) | among(labelled, self.seen)
        if len(self.thumbnails):
            unknown = len(self.thumbnails) - len(self.grains)
            grains = grain.grains(samples.inputs), np.pad(self.grains, [(unknown, 0), (0, 0)])
            thumbnails = near_copies.thumbnails(samples.inputs)
            seen |= near_copies.seen(thumbnails, self.thumbnails, grains)
        return np.asarray(seen)


@dataclass(frozen=True)
class Copies:
    """The copies among the rows of a training source."""

    groups: NDArray[Any]
    """A key for each row. Rows with the same key must stay on one side of any split."""
    chance: Chance
    thumbnails: Thumbnails | None
    keys: Any
    """The hashes of pictures or arrays, which are slow to compute again. None for a table."""

    @staticmethod
    def find(
        tensors: NDArray[Any] | None,
        features: Sequence[NDArray[Any]],
        labels: NDArray[Any],
        groups: NDArray[Any] | None,
    ) -> "Copies":
        thumbnails = None
        if tensors is None:
            keys = joined_keys(features or [np.arange(len(labels))])
        else:
            keys = sample_keys(tensors)
            is_small = tensors[0].size == tensors.shape[3] <= MOST_ALIKE
            features = list(tensors[:, 0, 0].T) if is_small else []
            if near_copies.applies(tensors.shape[1:]):
                thumbnails = near_copies.thumbnails(tensors)
        chance = Chance.of(keys, features, labels)
        found: NDArray[Any] = chance.groups(keys, labels)
        if groups is not None:
            found = merged(found, groups)
        if thumbnails is not None:
            found = merged(found, near_copies.alike(thumbnails))
        return Copies(found, chance, thumbnails, None if tensors is None else keys)

    def membership(
        self,
        samples: Samples,
        places: NDArray[np.int8],
        earlier: Membership | None,
        dtype: str,
        folds: int | None = None,
        refit: bool = False,
        group_keys: Keys | None = None,
    ) -> Membership:
        """Return what a run trains on, together with all that an `earlier` one had seen."""
        is_same = self.keys is not None and samples.inputs.dtype == dtype
        keys = self.keys if is_same else sample_keys(samples.inputs, dtype)
        trained = trained_folds(places, folds, refit)
        seen, seen_folds = self.chance.seen(keys, samples.labels(), trained)
        if earlier:
            inherited = _inherited(np.resize(earlier.seen_folds, len(earlier.seen)), folds)
            seen, seen_folds = _distinct(
                np.append(seen, earlier.seen), np.append(seen_folds, inherited)
            )
        found = Membership(places, np.empty(0, np.int64), seen, seen_folds=seen_folds)
        if earlier:
            found = found.with_groups(earlier.groups, _inherited(earlier.groups_folds, folds))
        if group_keys is not None:
            found = found.with_groups(group_keys, trained)
        if self.thumbnails is None:
            return found
        thumbnails = self.thumbnails[trained >= 0]
        grains = grain.grains(samples.inputs)[trained >= 0]
        if earlier and len(earlier.thumbnails):
            thumbnails = np.concatenate([earlier.thumbnails, thumbnails])
            grains = np.concatenate([earlier.grains, grains])
        return replace(found, thumbnails=thumbnails, grains=grains)


def trained_folds(places: Folds, folds: int | None, refit: bool) -> Folds:
    """Return for each row the saved member that has not trained on it; negative if none has."""
    if refit:
        return np.full_like(places, EVERY_MEMBER)
    return places if folds else np.where(places < 0, places, EVERY_MEMBER)


def _inherited(earlier_folds: Folds, folds: int | None) -> Folds:
    """Return an earlier run's folds for a new run, which may lack some of its members."""
    return np.where(earlier_folds < (folds or 1), earlier_folds, EVERY_MEMBER)


def _distinct(keys: Keys, folds: Folds) -> tuple[Keys, Folds]:
    """Return the different keys in order, each with one fold.

    Rows that differ only beyond a column's range have the same key, but may be in several folds.
    """
    distinct, first = np.unique(keys, return_index=True)
    return distinct, group_folds(folds, keys)[first]


def among(keys: Keys, others: Keys) -> NDArray[np.bool_]:
    ordered = np.sort(np.append(others, np.uint64(2**64 - 1)))
    return np.asarray(ordered[np.searchsorted(ordered, keys)] == keys)


def _shares(column: NDArray[Any]) -> NDArray[np.float64]:
    _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
    return np.asarray(counts[inverse] / len(column))
