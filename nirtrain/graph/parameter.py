"""One saved array of a model."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray

from nirtrain.backends.window import Shape

Role = Literal["weight", "bias", "table", "statistic", "fitted"]


@dataclass(frozen=True)
class Parameter:
    """A named array. The graph sees it as a matrix with a column for each output channel."""

    name: str
    saved_shape: tuple[int, ...]
    """The shape that PyTorch would give it."""

    role: Role
    """The way in which the parameter gets its values.

    - weight: drawn at random, learned, and decayed.
    - bias: learned, and not decayed. A norm's gains are of this kind.
    - table: learned and decayed. Its rows are looked up.
    - statistic: measured at each step.
    - fitted: worked out once, from the training samples.
    """

    start: float = 0.0
    """The initial value of anything but a weight."""

    patch: Shape = (1, 1, 1)
    """The part of the input that a weight's rows stand for."""

    spread: float = 0.0
    """The standard deviation of the initial values about `start`."""

    @property
    def rows(self) -> int:
        return math.prod(self.patch)

    @property
    def columns(self) -> int:
        if self._is_saved_by_row:
            return math.prod(self.saved_shape) // self.rows
        return self.saved_shape[0]

    @property
    def is_learnable(self) -> bool:
        return self.role not in ("statistic", "fitted")

    @property
    def _is_saved_by_row(self) -> bool:
        return self.role != "weight" and 1 < len(self.saved_shape) < 4

    def to_matrix(self, saved: NDArray[Any]) -> NDArray[Any]:
        if self._is_saved_by_row:
            return saved.reshape(self.rows, self.columns)
        height, width, channels = self.patch
        channels_first = saved.reshape(self.columns, channels, height, width)
        return channels_first.transpose(2, 3, 1, 0).reshape(self.rows, self.columns)

    def to_saved(self, matrix: NDArray[Any]) -> NDArray[Any]:
        if self._is_saved_by_row:
            return matrix.copy().reshape(self.saved_shape)
        return filters_first(matrix, self.patch).copy().reshape(self.saved_shape)


def filters_first(matrix: NDArray[Any], patch: Shape) -> NDArray[Any]:
    """Return a weight in the layout of PyTorch and ONNX: (columns, channels, height, width)."""
    return matrix.reshape(*patch, -1).transpose(3, 2, 0, 1)
