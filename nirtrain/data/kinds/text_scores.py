"""The learnt weights of a column of text, and the features that they give a cell."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from nirtrain.data.kinds.base import Stored
from nirtrain.data.kinds.learnt import Learnt
from nirtrain.data.kinds.tokens import SLOTS, Bags, Texts, pieces
from nirtrain.graph.onnx_symbol import Symbol

WEIGHTS_AT_ONCE = 2**19
"""The most weights to gather at once: a piece's characters, times the goals."""


class TextScores(Stored):
    """The weights of a column of text.

    A cell's features are each goal's score by words, then each goal's score by runs of characters,
    and last the cell's length.
    """

    slots: Learnt
    """The slots that the training texts filled."""
    table: Learnt
    """A column for each of `slots`, and a last one for all others. The first row is the rarity,
    the square of the IDF, and then each goal has a row of weights. Sums of its float16 values are
    exact in float64, so their order does not matter."""
    intercepts: Learnt
    """An intercept for each score."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        slots = self.slots.array
        table = self.table.array
        if table.ndim != 2 or slots.shape != (table.shape[1] - 1,):
            raise ValueError("the table must have a column for each slot, and one more")
        if slots.dtype != np.int32 or ((slots < 0) | (slots >= SLOTS)).any():
            raise ValueError(f"the slots must be integers below {SLOTS}")
        if self.intercepts.array.shape != (2 * self.goals,):
            raise ValueError("there must be two intercepts for each goal")
        return self

    @property
    def goals(self) -> int:
        return len(self.table.array) - 1

    @cached_property
    def places(self) -> NDArray[np.int32]:
        return places_of(self.slots.array)

    def features(self, texts: Texts) -> NDArray[np.float64]:
        """Return a row for each feature, and a column for each text."""
        table = self.table.array
        found = []
        for piece in pieces(texts, WEIGHTS_AT_ONCE // len(table)):
            bags = Bags.of(texts[piece]).renumbered(self.places)
            sums = bags.sums(table, np.float64)
            found.append(self._features(sums[:, ::2], sums[:, 1::2]))
        return np.concatenate(found, axis=1)

    def exported_features(self, tokens: Any) -> Any:
        """Return the same features of an ONNX input of tokens, in which -1 pads."""
        graph = tokens.graph
        # An index of -1 means the last place, which in turn leads to a column of zeros.
        places = Symbol.constant(graph, np.append(self.places, np.int32(-1)))
        table = Symbol.constant(graph, np.pad(self.table.array, ((0, 0), (0, 1))))
        sums = []
        for is_in_bag in tokens < SLOTS // 2, tokens >= SLOTS // 2:
            columns = places.take(np.where(is_in_bag, tokens, -1), 0)
            sums.append(table.take(columns, 1).astype(float).sum(2, keepdims=False))
        return self._features(*sums)

    def _features(self, words: Any, runs: Any) -> Any:
        """Return the features, given the sums of `table` over each cell's two bags."""
        scores = np.concatenate([sums[1:] / np.sqrt(sums[:1]) for sums in (words, runs)])
        length = np.sqrt(np.sqrt(words[:1])) / 4
        return np.concatenate([scores + self.intercepts.array[:, None], length])


def places_of(slots: NDArray[np.int32]) -> NDArray[np.int32]:
    """Return, for every slot, its place among `slots`, or one past the last."""
    places = np.full(SLOTS, len(slots), np.int32)
    places[slots] = np.arange(len(slots))
    return places
