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
"""A function of a flat index and each output's value there. A kernel calls it once per index."""

Body = Callable[[Kernel, Emit], None]


@dataclass
class Step:
    name: str
    body: Body
    outputs: Sequence[Node]
    fused: list[Node] = field(default_factory=list)
    """The kept nodes that are computed from the outputs while those are still in registers."""

    def launch(self, buffers: Buffers) -> Launch:
        code = Kernel(self.name, buffers)

        def emit(index: Any, values: Sequence[Any]) -> None:
            known = dict(zip(self.outputs, values, strict=True))
            for node in self.fused:
                assert node.compute
                known[node] = node.compute(Scope(code, known), node.element(index))
            for node, value in known.items():
                if node.memory is not None:
                    target = code.buffer(node)
                    target[index] = target[index] + value if node.adds else value

        self.body(code, emit)
        buffers.release(*self.outputs, *self.fused)
        return code.finish()

    @property
    def is_needed(self) -> bool:
        written = *self.outputs, *self.fused
        return not written or any(node.memory is not None for node in written)


class Tape:
    def __init__(self) -> None:
        self._entries: list[Step | Node] = []

    def step(self, name: str, body: Body, *outputs: Node) -> None:
        """Add a kernel. A kernel with no `outputs` does its own writing."""
        self._entries.append(Step(name, body, outputs))

    def lazy(self, node: Node) -> Node:
        self._entries.append(node)
        return node

    def launches(self, driver: Driver) -> list[Launch]:
        # Kernels are written last to first, so that each knows which of its results are read.
        steps = reversed(self._fused_steps())
        buffers = Buffers(driver)
        launches = [step.launch(buffers) for step in steps if step.is_needed]
        self._entries.clear()
        return launches[::-1]

    def _fused_steps(self) -> list[Step]:
        """Return the steps, with kept nodes fused into their last source's kernel if possible."""
        steps: list[Step] = []
        maker: dict[Node, int] = {}
        for entry in self._entries:
            if isinstance(entry, Node):
                if not entry.is_kept:
                    continue
                sources = {x: in_step for x, in_step in entry.sources().items() if x in maker}
                last = max((maker[x] for x in sources), default=None)
                if last is not None and all(sources[x] for x in sources if maker[x] == last):
                    steps[last].fused.append(entry)
                    maker[entry] = last
                    continue
                entry = _as_kernel(entry)
            maker |= dict.fromkeys(entry.outputs, len(steps))
            steps.append(entry)
        return steps


def _as_kernel(node: Node) -> Step:
    def body(code: Kernel, emit: Emit) -> None:
        assert node.compute
        for index in code.each(node.size):
            emit(index, [node.compute(Scope(code, {}), node.element(index))])

    return Step("map", body, [node])


def prerequisites(launches: Sequence[Launch]) -> Iterator[list[int]]:
    """Yield, for each launch, the fewest earlier ones that it must wait for to avoid a race."""
    accesses = [
        (array.address, array.end, index, writes)
        for index, launch in enumerate(launches)
        for writes, arrays in enumerate((launch.reads, launch.writes))
        for array in set(arrays)
    ]
    starts, ends, owners, writes = np.array(accesses, np.int64).reshape(-1, 4).T
    ancestors: list[int] = []  # as sets of bits
    for first, end in pairwise(np.searchsorted(owners, range(len(launches) + 1))):
        current = slice(first, end), None
        earlier = slice(first)
        overlap = (starts[current] < ends[earlier]) & (starts[earlier] < ends[current])
        conflicts = (overlap & (writes[current] + writes[earlier] > 0)).any(0)
        direct = []
        implied = 0
        for index in np.unique(owners[earlier][conflicts])[::-1].tolist():
            if not implied >> index & 1:
                direct.append(index)
                implied |= ancestors[index] | 1 << index
        ancestors.append(implied)
        yield direct
