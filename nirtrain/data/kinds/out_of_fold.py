"""Out-of-fold text scores, which keep a training row's label from leaking into its features."""

import hashlib
from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from nirtrain.data.kinds.base import Stored
from nirtrain.data.kinds.learnt import Learnt


class OutOfFold(Stored):
    """The corrections that turn each training text's scores into its out-of-fold scores.

    A text is identified by its hash, so that a later run finds it among any other rows.
    """

    keys: Learnt
    corrections: Learnt

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        keys = self.keys.array
        corrections = self.corrections.array
        if corrections.ndim != 2 or keys.shape != corrections.shape[:1] or not len(keys):
            raise ValueError("there must be a row of corrections for each key")
        return self

    @staticmethod
    def of(texts: Iterable[str], corrections: NDArray[np.float32]) -> "OutOfFold":
        return OutOfFold(keys=Learnt(_keys(texts)), corrections=Learnt(corrections))

    def for_texts(self, texts: Iterable[str]) -> NDArray[np.float32]:
        """Return a row of corrections for each text: zeros, if it is new.

        A text may have been fitted in several folds. Its copies take their corrections in turn.
        """
        wanted = _keys(texts)
        order = np.argsort(self.keys.array, kind="stable")
        known = self.keys.array[order]
        first = np.searchsorted(known, wanted)
        last = np.searchsorted(known, wanted, "right") - 1
        places = np.minimum(first + _turns(wanted), last)
        found: NDArray[np.float32] = self.corrections.array[order[places]]
        found[last < first] = 0
        return found


def _keys(texts: Iterable[str]) -> NDArray[np.uint64]:
    encoded = (text.encode("utf-8", "surrogatepass") for text in texts)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in encoded)
    return np.frombuffer(digests, "<u8")


def _turns(keys: NDArray[np.uint64]) -> NDArray[np.intp]:
    """Return, for each key, how many equal ones come before it."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    turns = np.empty(len(keys), np.intp)
    turns[order] = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    return turns
