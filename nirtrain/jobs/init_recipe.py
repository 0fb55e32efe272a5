"""A model and a schedule for data of a given shape and size."""

from collections.abc import Sequence
from dataclasses import dataclass

# A line of YAML, and the remark beside it.
Line = tuple[str, str]

# Past this share for the commonest class, naming it every time would pass for a good model.
LOPSIDED = 0.8


@dataclass(frozen=True)
class Recipe:
    epochs: int
    data: list[Line]
    layers: list[str]
    """All but the last."""

    training: list[Line]


def choose_recipe(
    shape: tuple[int, int, int], samples: int, class_counts: Sequence[int] | None, mirrored: bool
) -> Recipe:
    return Recipe(10, [], ["{type: dense, units: 64}", "relu"], [])
