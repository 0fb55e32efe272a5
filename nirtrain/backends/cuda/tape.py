"""The kernels of a pass, in order, and how element-wise work is fused into them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from nirtrain.backends.cuda.code import Launch
from nirtrain.backends.cuda.driver import Driver
from nirtrain.backends.cuda.tensors import Buffers, Kernel, Node, Scope

Emit = Callable[[Any, Sequence[Any]], None]
"""Takes a flat index and each output's value there. A kernel calls it once for each index."""

Body = Callable[[Kernel, Emit], None]


@dataclass
class Step:
    name: str
    body: Body
    outputs: Sequence[Node]
    riders: list[Node] = field(default_factory=list)
    """Kept nodes that are computed from the outputs while those are still in registers."""

    def launch(self, buffers: Buffers) -> Launch:
        code = Kernel(self.name, buffers)

        def emit(index: Any, values: Sequence[Any]) -> None:
            known = dict(zip(self.outputs, values, strict=True))
            for rider in self.riders:
                assert rider.compute
                known[rider] = rider.compute(Scope(code, known), rider.element(index))
            for node, value in known.items():
                if node.memory is not None:
                    target = code.buffer(node)
                    target[index] = target[index] + value if node.adds else value

        self.body(code, emit)
        buffers.release(*self.outputs, *self.riders)
        return code.finish()

    @property
    def is_needed(self) -> bool:
        written = *self.outputs, *self.riders
        return not written or any(node.memory is not None for node in written)


class Tape:
    def __init__(self) -> None:
        self._entries: list[Step | Node] = []

    def step(self, name: str, body: Body, *outputs: Node) -> None:
        """A kernel. One without `outputs` does its own writing."""
        self._entries.append(Step(name, body, outputs))

    def lazy(self, node: Node) -> Node:
        self._entries.append(node)
        return node

    def launches(self, driver: Driver) -> list[Launch]:
        # Last to first, so that each kernel knows which of its results anything reads.
        steps, buffers = reversed(self._fused()), Buffers(driver)
        launches = [step.launch(buffers) for step in steps if step.is_needed]
        self._entries.clear()
        return launches[::-1]

    def _fused(self) -> list[Step]:
        """A kept node rides on the kernel that makes its last source, if it can."""
        steps: list[Step] = []
        maker: dict[Node, int] = {}
        for entry in self._entries:
            if isinstance(entry, Node):
                if not entry.is_kept:
                    continue
                sources = {x: in_step for x, in_step in entry.sources().items() if x in maker}
                last = max((maker[x] for x in sources), default=None)
                if last is not None and all(sources[x] for x in sources if maker[x] == last):
                    steps[last].riders.append(entry)
                    maker[entry] = last
                    continue
                entry = _on_its_own(entry)
            maker |= dict.fromkeys(entry.outputs, len(steps))
            steps.append(entry)
        return steps


def _on_its_own(node: Node) -> Step:
    def body(code: Kernel, emit: Emit) -> None:
        assert node.compute
        for index in code.each(node.size):
            emit(index, [node.compute(Scope(code, {}), node.element(index))])

    return Step("map", body, [node])


def prerequisites(launches: Sequence[Launch]) -> Iterator[list[int]]:
    """For each launch, the fewest earlier ones to wait for so that no access changes its order."""
    accesses = [
        (array.address, array.end, index, writes)
        for index, launch in enumerate(launches)
        for writes, arrays in enumerate((launch.reads, launch.writes))
        for array in set(arrays)
    ]
    starts, ends, owners, writes = np.array(accesses, np.int64).reshape(-1, 4).T
    ancestors: list[int] = []  # as sets of bits
    for first, end in pairwise(np.searchsorted(owners, range(len(launches) + 1))):
        own, earlier = (slice(first, end), None), slice(first)
        overlap = (starts[own] < ends[earlier]) & (starts[earlier] < ends[own])
        conflicts = (overlap & (writes[own] + writes[earlier] > 0)).any(0)
        direct, implied = [], 0
        for index in np.unique(owners[earlier][conflicts])[::-1].tolist():
            if not implied >> index & 1:
                direct.append(index)
                implied |= ancestors[index] | 1 << index
        ancestors.append(implied)
        yield direct
