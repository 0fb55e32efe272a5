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
        self._backend = backend
        self.parameters = {parameter.name: parameter for parameter in parameters}
        self._spans: dict[str, slice] = {}
        end = 0
        for parameter in parameters:
            start, end = end, end + backend.packed_size(parameter.rows, parameter.columns)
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

    def read_matrix(self, parameter: Parameter) -> NDArray[Any]:
        packed = self._backend.read(self.memory[self._spans[parameter.name]])
        return self._backend.unpack(packed, parameter.rows, parameter.columns)

    def write(self, tensors: Iterable[tuple[str, NDArray[Any]]]) -> None:
        for name, saved in tensors:
            packed = self._backend.pack(self.parameters[name].to_matrix(saved))
            self._backend.write(self.memory[self._spans[name]], packed)

    def matrix(self, parameter: Parameter) -> Matrix:
        start = self._spans[parameter.name].start
        return Matrix(self.memory, start, parameter.rows, parameter.columns)

    def covering(self, neighbours: Sequence[Parameter]) -> Any:
        """The memory of parameters that lie side by side."""
        first, last = self._spans[neighbours[0].name], self._spans[neighbours[-1].name]
        return self.memory[first.start : last.stop]

    def is_finite(self) -> bool:
        starts = range(0, len(self.memory), CHECKED_AT_ONCE)
        pieces = (
            self.memory[start : min(start + CHECKED_AT_ONCE, len(self.memory))] for start in starts
        )
        return all(np.isfinite(self._backend.read(piece)).all() for piece in pieces)


class Prefixed(Mapping[str, NDArray[Any]]):
    """Several sets of tensors as one, with names such as "mean.layers.0.weight"."""

    def __init__(self, sets: Mapping[str, Tensors]) -> None:
        self.sets = sets
        self.shapes = {
            f"{prefix}.{name}": parameter.saved_shape
            for prefix, tensors in sets.items()
            for name, parameter in tensors.parameters.items()
        }

    def __iter__(self) -> Iterator[str]:
        return iter(self.shapes)

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, name: str) -> NDArray[Any]:
        prefix, _, rest = name.partition(".")
        return self.sets[prefix][rest]

    def write(self, tensors: Iterable[tuple[str, NDArray[Any]]]) -> None:
        for name, saved in tensors:
            prefix, _, rest = name.partition(".")
            self.sets[prefix].write([(rest, saved)])
