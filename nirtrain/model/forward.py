"""Runs a graph forward, on one array of samples after another."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Borrower, Images
from nirtrain.config.root import Precision
from nirtrain.data.samples import Problem
from nirtrain.graph.ops import Input, Store
from nirtrain.graph.rewrites import optimized
from nirtrain.graph.value import Value, ordered
from nirtrain.model.recording import Recording
from nirtrain.model.tensors import Tensors

Array = NDArray[Any]


class Forward:
    """Computes the `wanted` values for at most `piece` samples in a call.

    A call's number of samples is rounded up to a power of two, and a program is recorded for each
    such size. `passes` has the smallest and the largest size. All inputs must have one dtype.
    """

    def __init__(
        self,
        wanted: Sequence[Value],
        weights: Tensors,
        problem: Problem,
        precision: Precision,
        piece: int,
        passes: tuple[int, int],
    ) -> None:
        self._problem = problem
        self._backend = weights.backend
        stored = {f"wanted {at}": value for at, value in enumerate(wanted)}
        sinks = [value.then(Store(name)) for name, value in stored.items()]
        self.recording = Recording(weights, optimized(sinks), precision)
        self._smallest = passes[0]
        self._largest = min(passes[1], piece, power_of_two(self.recording.usual_samples))
        self.piece = piece // self._largest * self._largest
        sizes = {x.op.name: x.size for x in ordered(wanted) if isinstance(x.op, Input)}
        sizes.pop("inputs", None)
        self._fields = {name: self._backend.zeros((piece, size)) for name, size in sizes.items()}
        self._results = [self._backend.zeros((piece, value.size)) for value in wanted]
        self._fields |= zip(stored, self._results, strict=True)
        self._programs: dict[int, Borrower] = {}
        self._count = 0

    def __call__(
        self, inputs: Array, rows: NDArray[np.int64] | None = None, **fields: Any
    ) -> list[Array]:
        """Run those `rows` of the inputs, or all. Any other field has a row for each sample."""
        count = len(inputs if rows is None else rows)
        if count != self._count:
            self._prepare(count, inputs)
        for name in fields:
            self._backend.write(self._fields[name][:count], fields[name])
        self._program(inputs, rows)
        return [self._backend.read(result) for result in self._filled]

    def _prepare(self, count: int, inputs: Array) -> None:
        rounded_up = 1 << (count - 1).bit_length()
        size = min(max(rounded_up, self._smallest), self._largest)
        if size not in self._programs:
            self._programs[size] = self._record(size, inputs)
        self._program = self._programs[size]
        self._count = count
        self._filled = [result[:count] for result in self._results]

    def _record(self, size: int, inputs: Array) -> Borrower:
        backend = self._backend
        room = self.piece if size == self._largest else size
        order = np.arange(room)
        stand_in = backend.zeros((room, *inputs.shape[1:]), inputs.dtype)
        backend.write(stand_in[: Images.GLANCE], inputs[order[: Images.GLANCE] % len(inputs)])
        offset = self._problem.offset
        scale = self._problem.scale
        images = Images(stand_in, backend.zeros(room, np.int64), offset, scale, is_borrowed=True)
        backend.write(images.order, order)
        recorder = backend.recorder(size)
        self.recording.record(recorder, self._fields | {"inputs": images})
        return backend.borrowing(recorder.finish(), size, images)


def power_of_two(most: float) -> int:
    """Return the largest power of two up to `most`, and at least 1."""
    return 1 << int(np.log2(max(most, 1)))
