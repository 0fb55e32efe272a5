"""The values of a pass. Most are never stored, but computed by each kernel that reads them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from nirtrain.backends.cuda.code import Code, Pointer
from nirtrain.backends.cuda.driver import Driver
from nirtrain.backends.cuda.memory import DeviceArray

SMALLEST_SHARED = 1 << 20
"""A node of fewer floats keeps its memory, as sharing would make kernels wait for each other."""


class Element(NamedTuple):
    """A place in a tensor. Each part is an `Unsigned` or a Python integer."""

    sample: Any
    pixel: Any
    channel: Any


@dataclass(eq=False, repr=False)
class Node:
    shape: tuple[int, ...]
    compute: "Callable[[Scope, Element], Any] | None" = None
    """The node's formula. It is None for a kernel's output, and for what starts in memory."""

    operands: tuple["Node", ...] = ()
    is_elementwise: bool = True
    """Whether `compute` reads operands of its own size only at its own flat index."""

    reshapes: "Node | None" = None
    is_kept: bool = False
    """Whether the node is stored although it has a formula, because a reader needs it in memory."""

    memory: DeviceArray | None = None
    adds: bool = False
    """Whether a write adds to what is in `memory`."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def pixels(self) -> int:
        return self.shape[1] * self.shape[2]

    @property
    def channels(self) -> int:
        return self.shape[3]

    @property
    def is_stored(self) -> bool:
        return self.compute is None or self.is_kept

    @property
    def cost(self) -> int:
        """The number of formulas of this size that a reader would have to compute."""
        if self.is_stored:
            return 0
        return 1 + sum(x.cost for x in self.operands if x.size == self.size)

    def kept(self) -> "Node":
        """Mark the values as stored, and return the node whose memory will hold them."""
        if self.reshapes:
            return self.reshapes.kept()
        self.is_kept = True
        return self

    def element(self, index: Any) -> Element:
        place = index // self.channels
        return Element(place // self.pixels, place % self.pixels, index % self.channels)

    def index(self, at: Element) -> Any:
        return (at.sample * self.pixels + at.pixel) * self.channels + at.channel

    def sources(self) -> dict["Node", bool]:
        """Map each stored node that `compute` reads to whether only the same index is read."""
        found: dict[Node, bool] = {}
        for operand in self.operands:
            in_step = self.is_elementwise and operand.size == self.size
            inner = {operand: True} if operand.is_stored else operand.sources()
            for source, inner_in_step in inner.items():
                found[source] = found.get(source, True) and in_step and inner_in_step
        return found


class Buffers:
    """The pool of memory for nodes.

    Kernels are written last to first. So a node takes its memory at its last reader, and releases
    it at the kernel that makes it, for an earlier node to use.
    """

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self._free: list[DeviceArray] = []
        self._in_use: dict[Node, DeviceArray] = {}

    def take(self, node: Node) -> DeviceArray:
        if node.size < SMALLEST_SHARED:
            return DeviceArray.empty(self.driver, (node.size,))
        fitting = [memory for memory in self._free if len(memory) >= node.size]
        if fitting:
            memory = min(fitting, key=len)
            self._free.remove(memory)
        else:
            memory = DeviceArray.empty(self.driver, (node.size,))
        self._in_use[node] = memory
        return memory

    def release(self, *nodes: Node) -> None:
        self._free += [self._in_use.pop(node) for node in nodes if node in self._in_use]


class Kernel(Code):
    """A `Code` that can read nodes."""

    def __init__(self, name: str, buffers: Buffers) -> None:
        super().__init__(name, buffers.driver)
        self._buffers = buffers

    def buffer(self, node: Node) -> Pointer:
        if node.memory is None:
            node.memory = self._buffers.take(node)
        return self.pointer(node.memory)

    def value(self, node: Node, at: Element) -> Any:
        return Scope(self, {}).value(node, at)


class Scope:
    """Straight-line code, in which no element is computed twice. `known` is in registers."""

    def __init__(self, code: Kernel, known: Mapping[Node, Any]) -> None:
        self.code = code
        self._known = known
        self._seen: dict[tuple[object, ...], Any] = {}

    def value(self, node: Node, at: Element) -> Any:
        if node in self._known:
            return self._known[node]
        lengths = node.shape[0], node.pixels, node.channels
        at = Element(*(part if length > 1 else 0 for part, length in zip(at, lengths, strict=True)))
        key = node, *(part if isinstance(part, int) else part.raw for part in at)
        if key not in self._seen:
            if node.compute is None or node.is_kept:
                self._seen[key] = self.code.buffer(node)[node.index(at)]
            else:
                self._seen[key] = node.compute(self, at)
        return self._seen[key]
