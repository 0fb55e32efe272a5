"""Each layer in evaluation mode, as ONNX nodes.

Between layers, a 1x1 image is (batch, channels) and any other is (batch, channels, height, width).
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.nn.activation import Activation
from nirtrain.nn.batch_norm import BatchNorm
from nirtrain.nn.blocks import Chain, Residual
from nirtrain.nn.dropout import Dropout
from nirtrain.nn.layer import Layer
from nirtrain.nn.linear import Linear
from nirtrain.nn.onnx_graph import Graph
from nirtrain.nn.pool import GlobalAvgPool, Pool

OPERATORS = {"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh"}


def add_layer(graph: Graph, layer: Layer, x: str, weights: Mapping[str, NDArray[Any]]) -> str:
    """`weights` are in PyTorch's layouts, which are ONNX's too."""

    def saved() -> list[str]:
        return [graph.constant(weights[slot.name], np.float32, slot.name) for slot in layer.slots]

    match layer:
        case Chain():
            for inner in layer.layers:
                x = add_layer(graph, inner, x, weights)
            return x
        case Residual():
            skipped = add_layer(graph, layer.shortcut, x, weights) if layer.shortcut else x
            return graph.add("Add", add_layer(graph, layer.branch, x, weights), skipped)
        case Linear() if len(layer.weight.saved_shape) == 2:
            x = x if _is_flat(layer.place.input) else graph.add("Flatten", x)
            return graph.add("Gemm", x, *saved(), transB=1)
        case Linear():
            return _output(graph, layer, _conv(graph, layer, _image(graph, layer, x), saved()))
        case BatchNorm():
            return graph.add("BatchNormalization", x, *saved(), epsilon=float(layer.config.eps))
        case Activation():
            return _activation(graph, layer, x)
        case Pool():
            pooled = graph.add(
                "MaxPool" if layer.takes_max else "AveragePool",
                _image(graph, layer, x),
                kernel_shape=[layer.window.size] * 2,
                strides=[layer.stride] * 2,
            )
            return _output(graph, layer, pooled)
        case GlobalAvgPool():
            return _output(graph, layer, graph.add("GlobalAveragePool", _image(graph, layer, x)))
        case Dropout():
            return x
    raise NotImplementedError(f"{layer.description} has no ONNX form")


def _conv(graph: Graph, layer: Linear, x: str, parameters: list[str]) -> str:
    # The window's own height and width may have been trimmed for a pool; `output` has not.
    size, stride = layer.window.size, layer.stride
    before, wanted = [layer.window.top, layer.window.left], layer.output[:2]
    after = [
        (places - 1) * stride + size - padding - length
        for places, padding, length in zip(wanted, before, layer.place.input[:2], strict=True)
    ]
    pads = [*before, *(max(padding, 0) for padding in after)]
    y = graph.add("Conv", x, *parameters, kernel_shape=[size] * 2, strides=[stride] * 2, pads=pads)
    if min(after) > -stride:
        return y
    # A shortcut beside a pool stops one place short of where its stride would take it.
    return graph.add("Slice", y, *(graph.constant(v, np.int64) for v in ((0, 0), wanted, (2, 3))))


def _activation(graph: Graph, layer: Activation, x: str) -> str:
    if layer.type == "leaky_relu":
        return graph.add("LeakyRelu", x, alpha=float(*layer.settings))
    if layer.type != "gelu":
        return graph.add(OPERATORS[layer.type], x)
    # Gelu is an operator only from opset 20; runtimes recognize this spelling and fuse it.
    root_two, one, half = (graph.constant(value, np.float32) for value in (math.sqrt(2), 1, 0.5))
    twice_cdf = graph.add("Add", graph.add("Erf", graph.add("Div", x, root_two)), one)
    return graph.add("Mul", graph.add("Mul", x, twice_cdf), half)


def _is_flat(shape: tuple[int, ...]) -> bool:
    return shape[:2] == (1, 1)


def _image(graph: Graph, layer: Layer, x: str) -> str:
    return graph.unsqueeze(x, 2, 3) if _is_flat(layer.place.input) else x


def _output(graph: Graph, layer: Layer, y: str) -> str:
    return graph.add("Flatten", y) if _is_flat(layer.output) else y
