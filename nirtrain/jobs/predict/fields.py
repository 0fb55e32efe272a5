"""The columns that `predict` writes, in whichever format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class Field:
    name: str
    values: NDArray[Any]
    """Numbers; or with `words`, indices into them."""

    words: Sequence[str] | None = None
    typed: NDArray[Any] | None = None
    """What the words stand for, if not for text."""

    original: Any = None
    """The same cells as an Arrow array, if they have a type of their own."""


@dataclass(frozen=True)
class Rows:
    """Some rows of the result."""

    given: Sequence[Field]
    predicted: Sequence[Field]

    @property
    def fields(self) -> list[Field]:
        return [*self.given, *self.predicted]

    def names(self) -> list[str]:
        """Distinct names, the prediction keeping the target's."""
        names: dict[str, None] = {}
        for fields, suffix in (self.predicted, " (class)"), (self.given, " (given)"):
            for field in fields:
                name = field.name
                while name in names:
                    name += suffix
                names[name] = None
        ordered = list(names)
        return ordered[len(self.predicted) :] + ordered[: len(self.predicted)]
