"""Each forward operation as ONNX nodes.

There, a value of one pixel is (batch, channels) and any other is (batch, channels, height, width).
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.window import Window
from nirtrain.graph import ops
from nirtrain.graph.fusion import is_source
from nirtrain.graph.onnx_builder import Graph
from nirtrain.graph.parameter import Parameter, filters_first
from nirtrain.graph.rewrites import FOLDS, rewritten
from nirtrain.graph.value import Value, Varies, evaluate, ordered


@dataclass
class Translation:
    graph: Graph
    weights: Mapping[str, NDArray[Any]]
    names: dict[Value, str] = field(default_factory=dict)

    def fixed(self, value: Value, arrange: Callable[[NDArray[Any]], NDArray[Any]]) -> str:
        """Add a value that never varies as a constant, named after the first parameter in it."""
        matrix = evaluate(value, lambda p: p.to_matrix(self.weights[p.name]), np.float32)
        named = [x.op.name for x in ordered([value]) if isinstance(x.op, Parameter)]
        name = None
        if named:
            name = f"{named[0]}.folded" if value.inputs else named[0]
        return self.graph.constant(arrange(matrix), np.float32, name)

    def operand(self, x: Value, as_image: bool) -> str:
        if _is_fixed(x):
            by_channel = (-1, 1, 1) if as_image else (-1,)
            shape = () if isinstance(x.op, ops.Number) else by_channel
            name = self.fixed(x, lambda matrix: matrix.reshape(shape))
            return self.graph.cast(name, np.bool_) if x.is_truth else name
        name = self.names[x]
        return self.graph.unsqueeze(name, 2, 3) if as_image and x.pixels == 1 else name

    def result(self, image: str, y: Value) -> str:
        return self.graph.add("Flatten", image) if y.pixels == 1 else image

    def integers(self, *values: int) -> str:
        return self.graph.constant(values, np.int64)


def add_nodes(
    graph: Graph, output: Value, inputs: Mapping[str, str], weights: Mapping[str, NDArray[Any]]
) -> str:
    """Add the nodes that compute `output`, and return its name.

    `inputs` has the name in `graph` of each field that is read.
    """
    onnx = Translation(graph, weights)
    [output] = rewritten([output], FOLDS)
    for y in ordered([output], _is_fixed):
        if isinstance(y.op, ops.Input):
            onnx.names[y] = inputs[y.op.name]
        elif not _is_fixed(y):
            onnx.names[y] = RULES[type(y.op)](onnx, y.op, y, *y.inputs)
    return onnx.names[output]


def _is_fixed(value: Value) -> bool:
    """Return whether the value becomes a constant. A comparison of constants does too."""
    return is_source(value) or value.varies == Varies.NEVER


def _normal_cdf(graph: Graph, x: str) -> str:
    # Gelu is an operator only from opset 20; runtimes recognize this spelling and fuse it.
    root_two, one, half = (graph.constant(value, np.float32) for value in (math.sqrt(2), 1, 0.5))
    twice = graph.add("Add", graph.add("Erf", graph.add("Div", x, root_two)), one)
    return graph.add("Mul", twice, half)


OPERATORS = {
    "detach": "Identity",
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negative": "Neg",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "equal": "Equal",
    "where": "Where",
    "abs": "Abs",
    "sqrt": "Sqrt",
    "round": "Round",
    "exp": "Exp",
    "log": "Log",
    "power": "Pow",
    "clip": "Clip",
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
}


def _map(onnx: Translation, op: ops.Map, y: Value, *inputs: Value) -> str:
    graph = onnx.graph
    x = onnx.operand(inputs[0], as_image=y.pixels > 1)
    match op.function, inputs[-1].op:
        case "identity", _:
            shape = (y.channels, *y.shape[:2]) if y.pixels > 1 else (y.channels,)
            return graph.add("Expand", x, onnx.integers(1, *shape))
        case "leaky_relu", ops.Number(slope):
            return graph.add("LeakyRelu", x, alpha=slope)
        case "normal_cdf", _:
            return _normal_cdf(graph, x)
    others = (onnx.operand(other, as_image=y.pixels > 1) for other in inputs[1:])
    return graph.add(OPERATORS[op.function], x, *others)


def _reshape(onnx: Translation, op: ops.Reshape, y: Value, x: Value) -> str:
    graph = onnx.graph
    name = onnx.names[x]
    if x.pixels > 1 and x.channels > 1:
        name = graph.add("Transpose", name, perm=[0, 2, 3, 1])
    if y.pixels == 1:
        return graph.add("Flatten", name)
    name = graph.add("Reshape", name, onnx.integers(0, *y.shape))
    return graph.add("Transpose", name, perm=[0, 3, 1, 2])


def _pick(onnx: Translation, op: ops.Pick, y: Value, *inputs: Value) -> str:
    graph = onnx.graph
    names = [onnx.names[x] for x in inputs]
    name = graph.add("Concat", *names, axis=1) if len(names) > 1 else names[0]
    if op.channels == tuple(range(sum(x.channels for x in inputs))):
        return name
    if -1 in op.channels:
        name = graph.add("Pad", name, onnx.integers(0, 0, 0, 1))
    return graph.add("Gather", name, onnx.integers(*op.channels), axis=1)


def _lookup(onnx: Translation, op: ops.Lookup, y: Value, indices: Value, table: Value) -> str:
    graph = onnx.graph
    rows = graph.unsqueeze(graph.cast(onnx.names[indices], np.int64), 1)
    found = graph.add("Gather", onnx.fixed(table, np.asarray), rows)
    return onnx.result(graph.add("Transpose", found, perm=[0, 3, 1, 2]), y)


def _swap(onnx: Translation, op: ops.Swap, y: Value, x: Value) -> str:
    order = [0, 3, 2, 1] if op.axis else [0, 1, 3, 2]
    return onnx.result(onnx.graph.add("Transpose", onnx.operand(x, as_image=True), perm=order), y)


def _matmul(onnx: Translation, op: ops.MatMul, y: Value, *factors: Value) -> str:
    graph = onnx.graph
    images = (onnx.operand(x, as_image=True) for x in factors)
    a, b = (graph.add("Transpose", image, perm=[0, 2, 3, 1]) for image in images)
    return onnx.result(graph.add("Transpose", graph.add("MatMul", a, b), perm=[0, 3, 1, 2]), y)


def _largest(onnx: Translation, op: ops.Largest, y: Value, x: Value) -> str:
    if y.result:
        return onnx.graph.add("ReduceMax", onnx.names[x], axes=[1])
    return onnx.graph.cast(onnx.graph.add("ArgMax", onnx.names[x], axis=1), np.float32)


def _conv(onnx: Translation, op: ops.Conv, y: Value, x: Value, weight: Value, *bias: Value) -> str:
    window = op.window
    biases = [onnx.operand(each, as_image=False) for each in bias]
    if x.pixels == y.pixels == window.size == window.groups == 1 and not window.top:
        matrix = onnx.fixed(weight, np.transpose)
        return onnx.graph.add("Gemm", onnx.names[x], matrix, *biases, transB=1)
    patch = window.size, window.size, x.channels // window.groups
    filters = onnx.fixed(weight, lambda matrix: filters_first(matrix, patch))
    settings = {"dilations": [window.dilation] * 2, "group": window.groups}
    return _windowed(onnx, "Conv", window, y, x, filters, *biases, **settings)


def _pool(onnx: Translation, op: ops.Pool, y: Value, x: Value) -> str:
    if op.takes_max:
        return _windowed(onnx, "MaxPool", op.window, y, x)
    if op.window.size == op.window.stride == 1:  # it only pads and cuts, beyond what a pool may
        before, after = _padding(op.window, x)
        pads = onnx.integers(0, 0, *before, 0, 0, *after)
        return onnx.result(onnx.graph.add("Pad", onnx.operand(x, as_image=True), pads), y)
    return _windowed(onnx, "AveragePool", op.window, y, x, count_include_pad=1)


def _padding(window: Window, x: Value) -> tuple[list[int], list[int]]:
    """Return the padding before and after the image. A negative number leaves some of it unread."""
    before = [window.top, window.left]
    return before, [window.reach[axis] - before[axis] - x.shape[axis] for axis in (0, 1)]


def _windowed(
    onnx: Translation,
    operator: str,
    window: Window,
    y: Value,
    x: Value,
    *more: str,
    **settings: Any,
) -> str:
    before, after = _padding(window, x)
    name = onnx.graph.add(
        operator,
        onnx.operand(x, as_image=True),
        *more,
        kernel_shape=[window.size] * 2,
        strides=[window.stride] * 2,
        pads=[*before, *(max(padding, 0) for padding in after)],
        **settings,
    )
    if min(after) <= -window.stride:
        # A shortcut beside a pool stops one place short of where its stride would take it.
        bounds = (onnx.integers(*each) for each in ((0, 0), y.shape[:2], (2, 3)))
        name = onnx.graph.add("Slice", name, *bounds)
    return onnx.result(name, y)


RULES: dict[type, Callable[..., str]] = {
    ops.Map: _map,
    ops.Reshape: _reshape,
    ops.Pick: _pick,
    ops.Lookup: _lookup,
    ops.MeanPixels: lambda onnx, op, y, x: onnx.result(
        onnx.graph.add("GlobalAveragePool", onnx.names[x]), y
    ),
    ops.SumChannels: lambda onnx, op, y, x: onnx.graph.add(
        "ReduceSum", onnx.names[x], onnx.integers(1)
    ),
    ops.Largest: _largest,
    ops.Conv: _conv,
    ops.Pool: _pool,
    ops.Swap: _swap,
    ops.MatMul: _matmul,
}
