"""An ONNX graph as plain data, so that describing one needs no ONNX library."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

OPSETS = {"": 17, "ai.onnx.ml": 3}
IR_VERSION = 8
"""The versions of ONNX 1.12, so that runtimes from 2022 on can load the file."""


@dataclass(frozen=True)
class Node:
    operator: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]
    """A NumPy dtype stands for ONNX's number for that type."""

    domain: str


@dataclass(frozen=True)
class Port:
    """An input or an output. Its shape leaves out the batch dimension."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]
    """A size that varies has a name."""
    description: str


@dataclass
class Graph:
    """A graph under construction. Add the inputs first, as a name that is taken gets a suffix."""

    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    constants: dict[str, NDArray[Any]] = field(default_factory=dict)
    _names: set[str] = field(default_factory=set)

    def input(
        self, name: str, dtype: DTypeLike, shape: tuple[int | str, ...], description: str
    ) -> str:
        self.inputs.append(Port(self._unused(name), np.dtype(dtype), shape, description))
        return self.inputs[-1].name

    def output(self, x: str, port: Port) -> None:
        name = self._unused(port.name)
        self.nodes.append(Node("Identity", [x], name, {}, ""))
        self.outputs.append(Port(name, port.dtype, port.shape, port.description))

    def constant(self, value: ArrayLike, dtype: DTypeLike, name: str | None = None) -> str:
        name = self._unused(name or f"constant_{len(self.constants)}")
        self.constants[name] = np.asarray(value, dtype)
        return name

    def add(self, operator: str, *inputs: str, domain: str = "", **attributes: Any) -> str:
        """Append a node, and return the name of its output."""
        name = self._unused(f"{operator}_{len(self.nodes)}")
        self.nodes.append(Node(operator, list(inputs), name, attributes, domain))
        return name

    def cast(self, x: str, dtype: DTypeLike) -> str:
        return self.add("Cast", x, to=np.dtype(dtype))

    def unsqueeze(self, x: str, *axes: int) -> str:
        return self.add("Unsqueeze", x, self.constant(axes, np.int64))

    def _unused(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name
