"""The columns that `predict` writes, in whichever format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Field:
    name: str
    values: NDArray[Any]
    """Numbers; or with `words`, indices into them."""

    words: Sequence[str] | None = None

    def cells(self, spell: Callable[[str], str | None]) -> NDArray[Any]:
        """The numbers, or the words as a format spells them."""
        if self.words is None:
            return self.values
        return np.array(list(map(spell, self.words)), object).take(self.values)


@dataclass(frozen=True)
class Rows:
    """Some rows of the result."""

    given: Sequence[Field]
    predicted: Sequence[Field]

    @property
    def fields(self) -> list[Field]:
        return [*self.given, *self.predicted]

    def names(self, key: Callable[[str], str] = str) -> list[str]:
        """Names that differ under `key`, the prediction keeping the target's."""
        names: dict[str, str] = {}
        for fields, suffix in (self.predicted, " (class)"), (self.given, " (given)"):
            for field in fields:
                name = field.name
                while not name or key(name) in names:
                    name += suffix
                names[key(name)] = name
        ordered = list(names.values())
        return ordered[len(self.predicted) :] + ordered[: len(self.predicted)]
