"""The start of an ONNX file: from inputs as the data holds them to what the network reads."""

from nirtrain.config.data import DataConfig
from nirtrain.data.schema import Schema
from nirtrain.graph.onnx_builder import Graph


def add_inputs(graph: Graph, schema: Schema, config: DataConfig) -> dict[str, str]:
    """Add the inputs and their encoding. Return the graph's name for each field of the network."""
    # All inputs come before any node, so that each keeps its name.
    tensor = schema.tensor.declare(graph) if schema.tensor else None
    columns = [column.declare(graph) for column in schema.columns]

    fields = {}
    if schema.tensor and tensor:
        fields["inputs"] = schema.tensor.normalized(tensor).name
    if columns:
        stacks = [
            encoder.stack_symbols([columns[at] for at in positions], config)
            for encoder, positions in schema.encoder.parts
        ]
        features = schema.encoder.features(stacks).transpose(1, 0)
        fields["beside" if tensor else "inputs"] = features.name
    return fields
