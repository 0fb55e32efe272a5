"""Weights, gradients and optimizer state: flat arrays that share one layout."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from nirtrain.backends.base import Backend, Matrix, Memory
from nirtrain.nn.layer import Slot

Arrays = dict[str, NDArray[Any]]


class Arena:
    """Slots lie in the order weights, offsets, statistics, so that each role is one slice."""

    def __init__(self, slots: Sequence[Slot], backend: Backend) -> None:
        self._backend = backend
        self._slots = {slot.name: slot for slot in slots}
        self.spans: dict[str, slice] = {}
        self.roles: dict[str, slice] = {}
        self.size = 0
        for role in "weight", "offset", "statistic":
            start = self.size
            for slot in slots:
                if slot.role == role:
                    end = self.size + backend.packed_size(slot.rows, slot.columns)
                    self.spans[slot.name], self.size = slice(self.size, end), end
            self.roles[role] = slice(start, self.size)
        self.learned = slice(0, self.roles["offset"].stop)

    def zeros(self) -> Memory:
        return self._backend.zeros(self.size)

    def matrices(self, memory: Memory) -> dict[str, Matrix]:
        return {
            name: Matrix(memory, self.spans[name].start, slot.rows, slot.columns)
            for name, slot in self._slots.items()
        }

    def read(self, memory: Memory, statistics: bool = True) -> Arrays:
        """In PyTorch's names and layouts."""
        flat = self._backend.read(memory)
        return {
            name: slot.to_saved(
                self._backend.unpack(flat[self.spans[name]], slot.rows, slot.columns)
            )
            for name, slot in self._slots.items()
            if statistics or slot.role != "statistic"
        }

    def write(self, memory: Memory, arrays: Mapping[str, NDArray[Any]]) -> None:
        for name, saved in arrays.items():
            packed = self._backend.pack(self._slots[name].to_matrix(saved))
            self._backend.write(memory[self.spans[name]], packed)
