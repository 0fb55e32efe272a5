"""A tensor of an ONNX graph that NumPy's functions take, so a formula is written once for both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from nirtrain.graph.onnx_builder import Graph

OPERATORS = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "floor": "Floor",
    "minimum": "Min", "maximum": "Max", "exp": "Exp", "log": "Log", "sqrt": "Sqrt",
    "absolute": "Abs",
}  # fmt: skip
TESTS = {
    "equal": "Equal", "less": "Less", "greater": "Greater", "greater_equal": "GreaterOrEqual",
    "isnan": "IsNaN",
}  # fmt: skip


@dataclass(eq=False)
class Symbol(NDArrayOperatorsMixin):
    """A tensor whose every operation adds a node. After one in place, it names the result."""

    graph: Graph
    name: str
    dtype: np.dtype[Any]

    @staticmethod
    def input(
        graph: Graph, name: str, dtype: DTypeLike, shape: tuple[int | str, ...], description: str
    ) -> "Symbol":
        """Add an input to the graph. Its `shape` leaves out the batch dimension."""
        return Symbol(graph, graph.input(name, dtype, shape, description), np.dtype(dtype))

    @staticmethod
    def constant(graph: Graph, array: NDArray[Any]) -> "Symbol":
        return Symbol(graph, graph.constant(array, array.dtype), array.dtype)

    def __array_ufunc__(self, ufunc: Any, _: str, *operands: Any, **options: Any) -> "Symbol":
        dtype, names = self._alike(operands, options.get("dtype"))
        if ufunc.__name__ in TESTS:
            return self._node(TESTS[ufunc.__name__], *names, dtype=bool)
        result = self._node(OPERATORS[ufunc.__name__], *names, dtype=dtype)
        for target in options.get("out", ()):
            target.name = result.name
        return result

    def __array_function__(self, function: Any, _: Any, given: Any, options: Any) -> "Symbol":
        if function is np.concatenate:
            dtype, names = self._alike(given[0], options.get("dtype"))
            return self._node("Concat", *names, dtype=dtype, axis=options.get("axis", 0))
        if function is np.copyto:
            given[0].name = np.where(options["where"], given[1], given[0]).name
            return self
        if function is np.take_along_axis:
            values, indices, axis = given
            return values._node("GatherElements", values.name, indices.name, axis=axis)  # type: ignore[no-any-return]
        assert function is np.where, function
        dtype, names = self._alike(given[1:], None)
        return self._node("Where", given[0].name, *names, dtype=dtype)

    def astype(self, dtype: DTypeLike) -> "Symbol":
        if self.dtype == dtype:
            return self
        return self._node("Cast", self.name, dtype=dtype, to=np.dtype(dtype))

    def take(self, indices: Any, axis: int) -> "Symbol":
        [places] = self._alike([indices], np.int64)[1]
        return self._node("Gather", self.name, places, axis=axis)

    def looked_up(self, table: Mapping[str, int], default: int) -> "Symbol":
        """Return the table's integer for each string."""
        return self._node(
            "LabelEncoder",
            self.name,
            dtype=np.int64,
            domain="ai.onnx.ml",
            keys_strings=list(table),
            values_int64s=list(table.values()),
            default_int64=default,
        )

    def transpose(self, *order: int) -> "Symbol":
        return self._node("Transpose", self.name, perm=list(order))

    def reshape(self, *shape: int) -> "Symbol":
        return self._node("Reshape", self.name, self.graph.constant(shape, np.int64))

    def unsqueeze(self, axis: int) -> "Symbol":
        return Symbol(self.graph, self.graph.unsqueeze(self.name, axis), self.dtype)

    def max(self, axis: int, keepdims: bool) -> "Symbol":
        return self._node("ReduceMax", self.name, axes=[axis], keepdims=int(keepdims))

    def sum(self, axis: int, keepdims: bool = False) -> "Symbol":
        axes = self.graph.constant([axis], np.int64)
        return self._node("ReduceSum", self.name, axes, keepdims=int(keepdims))

    def __getitem__(self, rows: slice) -> "Symbol":
        ends = [rows.start or 0], [2**62 if rows.stop is None else rows.stop]
        return self._node("Slice", self.name, *(self.graph.constant(x, np.int64) for x in ends))

    def _node(self, operator: str, *inputs: str, dtype: Any = None, **attributes: Any) -> "Symbol":
        name = self.graph.add(operator, *inputs, **attributes)
        return Symbol(self.graph, name, self.dtype if dtype is None else np.dtype(dtype))

    def _alike(self, operands: Sequence[Any], dtype: Any) -> tuple[Any, list[str]]:
        """Cast the operands to the type that NumPy would promote them to, as ONNX does not."""
        dtype = dtype or np.result_type(*(getattr(x, "dtype", x) for x in operands))
        return dtype, [
            x.astype(dtype).name if isinstance(x, Symbol) else self.graph.constant(x, dtype)
            for x in operands
        ]
