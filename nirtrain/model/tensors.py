"""Weights, gradients and optimizer state, in a back end's memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Backend, Matrix
from nirtrain.graph.parameter import Parameter

CHECKED_AT_ONCE = 2**22


class Tensors(Mapping[str, NDArray[Any]]):
    """A tensor for each parameter, one after another in a flat array, starting as zeros.

    Looking one up copies it out as it is now, in PyTorch's layout.
    """

    def __init__(self, parameters: Sequence[Parameter], backend: Backend) -> None:
        self.backend = backend
        self.parameters = {parameter.name: parameter for parameter in parameters}
        self._spans: dict[str, slice] = {}
        end = 0
        for parameter in parameters:
            start = end
            end += backend.packed_size(parameter.rows, parameter.columns)
            self._spans[parameter.name] = slice(start, end)
        self.memory = backend.zeros(end)

    def __iter__(self) -> Iterator[str]:
        return iter(self.parameters)

    def __len__(self) -> int:
        return len(self.parameters)

    def __contains__(self, name: object) -> bool:
        return name in self.parameters

    def __getitem__(self, name: str) -> NDArray[Any]:
        parameter = self.parameters[name]
        return parameter.to_saved(self.read_matrix(parameter))

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: parameter.saved_shape for name, parameter in self.parameters.items()}

    def copy(self) -> "Tensors":
        copied = Tensors([*self.parameters.values()], self.backend)
        copied.copy_from(self)
        return copied

    def copy_from(self, source: "Tensors") -> None:
        """Take the values of `source`, which must have the same parameters."""
        self.backend.write(self.memory, self.backend.read(source.memory))

    def read_packed(self, name: str) -> NDArray[Any]:
        """Return a copy of a tensor in the back end's layout, which adds only zeros to it."""
        return self.backend.read(self.memory[self._spans[name]])

    def read_matrix(self, parameter: Parameter) -> NDArray[Any]:
        packed = self.read_packed(parameter.name)
        return self.backend.unpack(packed, parameter.rows, parameter.columns)

    def write(self, tensors: Iterable[tuple[str, NDArray[Any]]]) -> None:
        for name, saved in tensors:
            packed = self.backend.pack(self.parameters[name].to_matrix(saved))
            self.backend.write(self.memory[self._spans[name]], packed)

    def matrix(self, parameter: Parameter) -> Matrix:
        start = self._spans[parameter.name].start
        return Matrix(self.memory, start, parameter.rows, parameter.columns)

    def covering(self, neighbours: Sequence[Parameter]) -> Any:
        """Return the memory of parameters that lie side by side."""
        first = self._spans[neighbours[0].name]
        last = self._spans[neighbours[-1].name]
        return self.memory[first.start : last.stop]

    def is_finite(self) -> bool:
        starts = range(0, len(self.memory), CHECKED_AT_ONCE)
        pieces = (
            self.memory[start : min(start + CHECKED_AT_ONCE, len(self.memory))] for start in starts
        )
        return all(np.isfinite(self.backend.read(piece)).all() for piece in pieces)


class Prefixed(Mapping[str, NDArray[Any]]):
    """Several sets of tensors as one, with names such as "mean.layers.0.weight"."""

    def __init__(self, sets: Mapping[str, "Tensors | Prefixed"]) -> None:
        self.sets: Mapping[str, Any] = sets
        self._homes = {
            f"{prefix}.{name}": (tensors, name)
            for prefix, tensors in sets.items()
            for name in tensors
        }

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {
            f"{prefix}.{name}": shape
            for prefix, tensors in self.sets.items()
            for name, shape in tensors.shapes.items()
        }

    def __iter__(self) -> Iterator[str]:
        return iter(self._homes)

    def __len__(self) -> int:
        return len(self._homes)

    def __getitem__(self, name: str) -> NDArray[Any]:
        tensors, own_name = self._homes[name]
        return tensors[own_name]

    def write(self, tensors: Iterable[tuple[str, NDArray[Any]]]) -> None:
        for name, saved in tensors:
            home, own_name = self._homes[name]
            home.write([(own_name, saved)])
