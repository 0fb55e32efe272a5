"""What every layer has."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Matrix, Memory, Recorder, Tensor
from nirtrain.backends.window import Shape
from nirtrain.errors import Key, SettingError

Backward: TypeAlias = Callable[[Tensor], Tensor]
"""Takes the gradient of a layer's output, records those of its slots, and gives its input's."""


@dataclass(frozen=True)
class Slot:
    """One saved array. The engine sees it as a matrix with a column for each output channel."""

    name: str
    saved_shape: tuple[int, ...]
    """Its shape in PyTorch."""

    role: Literal["weight", "offset", "statistic"]
    """Weights are drawn at random and decay. Offsets are only learned. Statistics are measured."""

    start: float = 0.0
    """The initial value of anything but a weight."""

    patch: Shape = (1, 1, 1)
    """The part of the input that a weight's rows stand for."""

    @property
    def rows(self) -> int:
        return math.prod(self.patch)

    @property
    def columns(self) -> int:
        return self.saved_shape[0]

    def to_matrix(self, saved: NDArray[Any]) -> NDArray[Any]:
        height, width, channels = self.patch
        channels_first = saved.reshape(self.columns, channels, height, width)
        return channels_first.transpose(2, 3, 1, 0).reshape(self.rows, self.columns)

    def to_saved(self, matrix: NDArray[Any]) -> NDArray[Any]:
        channels_first = matrix.reshape(*self.patch, self.columns).transpose(3, 2, 0, 1)
        return np.ascontiguousarray(channels_first).reshape(self.saved_shape)


@dataclass(frozen=True)
class Pass:
    """What a layer needs to record its work."""

    ops: Recorder
    values: Mapping[str, Matrix]
    gradients: Mapping[str, Matrix]
    """By slot name. A statistic's entry takes the sum of what the samples measured."""

    training: bool
    keys: Memory
    """A random uint32 for each position in the epoch."""


@dataclass(frozen=True)
class Place:
    """Where a layer stands in its network."""

    key: Key
    """Its path below `model` in the config, such as ("layers", 2)."""

    input: Shape
    follows_learning: bool
    """Whether an earlier layer has parameters, and so needs this one's input gradient."""

    @property
    def name(self) -> str:
        return ".".join(map(str, self.key))

    def error(self, problem: str) -> SettingError:
        return SettingError(("model", *self.key), problem)


class Layer(ABC):
    def __init__(self, place: Place, description: str) -> None:
        self.place = place
        self.description = description
        self.output = place.input
        self.slots: list[Slot] = []
        self.stride = 1

    @abstractmethod
    def forward(self, step: Pass, x: Tensor) -> tuple[Tensor, Backward]: ...

    def leaves(self) -> list["Layer"]:
        """This layer or, for a block, the layers inside it."""
        return [self]
