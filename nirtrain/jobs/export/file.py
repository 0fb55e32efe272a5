"""Encoding a graph as the bytes of an ONNX file."""

from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, helper

from nirtrain.graph.onnx_builder import IR_VERSION, OPSETS, Graph, Node, Port
from nirtrain.version import __version__

SIGNATURE = ModelProto(producer_name="nirtrain").SerializeToString()
"""The mark near the start of every ONNX file that nirtrain writes."""


def encode_model(graph: Graph, metadata: dict[str, str]) -> bytes:
    domains = {node.domain for node in graph.nodes}
    model = helper.make_model(
        helper.make_graph(
            [_node(node) for node in graph.nodes],
            "model",
            [_port(port) for port in graph.inputs],
            [_port(port) for port in graph.outputs],
        ),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid(*item) for item in OPSETS.items() if item[0] in domains],
        producer_name="nirtrain",
        producer_version=__version__,
    )
    helper.set_model_props(model, metadata)
    # Add the weights in place, since the helpers would copy each three more times.
    for name, array in graph.constants.items():
        raw = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
        model.graph.initializer.add(
            name=name, dims=array.shape, data_type=_code(array.dtype), raw_data=raw
        )
    return bytes(model.SerializeToString())


def _code(dtype: np.dtype[Any]) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype))


def _node(node: Node) -> NodeProto:
    attributes: dict[str, Any] = {
        name: _code(value) if isinstance(value, np.dtype) else value
        for name, value in node.attributes.items()
    }
    return helper.make_node(
        node.operator, node.inputs, [node.output], node.output, domain=node.domain, **attributes
    )


def _port(port: Port) -> ValueInfoProto:
    shape: list[str | int] = ["batch", *port.shape]
    return helper.make_tensor_value_info(port.name, _code(port.dtype), shape, port.description)
