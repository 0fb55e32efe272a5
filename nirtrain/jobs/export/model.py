"""A run as one ONNX file, from inputs as the data holds them to what `predict` gives."""

import json
from dataclasses import dataclass
from pathlib import Path

from nirtrain.data.schema import Schema
from nirtrain.extras import require_extra
from nirtrain.graph.onnx_builder import Graph, Port
from nirtrain.graph.onnx_rules import add_nodes
from nirtrain.jobs.destination import Destination, marked
from nirtrain.jobs.export.inputs import add_inputs
from nirtrain.jobs.export.outputs import add_outputs
from nirtrain.model.weights import check_fit
from nirtrain.nn.loss import choose_loss, linked
from nirtrain.nn.network import Network
from nirtrain.progress import SILENT, Progress
from nirtrain.runs.folder import RunFolder
from nirtrain.runs.kept import kept_model
from nirtrain.scoring.scorer import Scorers

DEFAULT_NAME = "model.onnx"


@dataclass(frozen=True)
class Exported:
    path: Path
    inputs: list[Port]
    outputs: list[Port]


def export(
    run: Path | None, out: Path | None = None, progress: Progress = SILENT, force: bool = False
) -> Exported:
    """Write a run's model as an ONNX file. This needs neither the run's data nor a back end."""
    require_extra("export", "export", "onnx")
    folder = RunFolder.find(run, progress)
    record = folder.record()
    loaded = folder.config()
    schema = record.schema
    kept = kept_model(folder, record, progress)
    with loaded.locating():
        problem = choose_loss(loaded.config.loss, kept.problem(schema))
        network = Network(loaded.config.model, problem, loaded.config.folds)
    check_fit(kept.weights, network.shapes, kept.path)

    from nirtrain.jobs.export.file import SIGNATURE, encode_model

    destination = Destination(out or folder.path / DEFAULT_NAME, force, marked(SIGNATURE, 16))
    graph = Graph()
    x = add_inputs(graph, schema, loaded.config.data)
    y = add_nodes(graph, linked(problem, network.forward(training=False)[0]), x, kept.weights)
    described = add_outputs(graph, y, schema, Scorers(problem, loaded.config, kept.calibrations))
    destination.write(encode_model(graph, _metadata(schema) | described))
    return Exported(destination.path, graph.inputs, graph.outputs)


def _metadata(schema: Schema) -> dict[str, str]:
    metadata = {}
    if schema.columns:
        columns = [
            column.model_dump(mode="json", exclude={"scores", "out_of_fold"})
            for column in schema.columns
            if column is not schema.history
        ]
        metadata["columns"] = json.dumps(columns)
    if schema.history:
        metadata["step"] = schema.history.steps.name
        metadata["horizon"] = str(schema.history.horizon)
    if schema.tensor and schema.is_image:
        metadata["resize"] = schema.tensor.resize
    return metadata
