"""The end of an ONNX file: from the network's outputs to what `predict` gives."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from nirtrain.data.samples import Head
from nirtrain.data.schema import Schema
from nirtrain.graph.onnx_builder import Graph, Port
from nirtrain.graph.onnx_symbol import Symbol
from nirtrain.scoring.scorer import Scorer, Scorers


@dataclass(frozen=True)
class _SymbolDecoder:
    """A scorer's decoding, as nodes of an ONNX graph. They are added once, and then shared."""

    scorer: Scorer
    calibrated: Symbol

    @property
    def head(self) -> Head:
        return self.scorer.head

    @property
    def temperature(self) -> float:
        return self.scorer.temperature

    @property
    def threshold(self) -> float | None:
        return self.scorer.threshold

    def outputs(self, raw: Symbol) -> Symbol:
        return self.calibrated

    def classes(self, raw: Symbol) -> Any:
        return self.scorer.calibration.classes(self.calibrated)


def add_outputs(graph: Graph, raw: str, schema: Schema, scorers: Scorers) -> dict[str, str]:
    """Add the graph's outputs, and return their metadata.

    `raw` names the logits, scores or standardized values. With several targets, the name of each
    output and of each key begins with its target's.
    """
    z = Symbol(graph, raw, np.dtype(np.float32))
    has_several_targets = len(schema.targets) > 1
    metadata: dict[str, Any] = {}
    for target, heads in schema.by_target(scorers):
        decoders = [_decoder(z, scorer, is_only_head=len(scorers) == 1) for scorer in heads]
        outputs, facts = target.onnx(decoders, z)
        prefix = f"{target.name}:" if has_several_targets else ""
        for output in outputs:
            port = Port(prefix + output.name, output.symbol.dtype, output.shape, output.meaning)
            graph.output(output.symbol.name, port)
        metadata[prefix + "task"] = target.task
        metadata |= {prefix + key: value for key, value in facts.items()}
    names = [target.name for target in schema.targets]
    metadata |= {"targets": names} if has_several_targets else {"target": names[0]}
    return {key: x if isinstance(x, str) else json.dumps(x) for key, x in metadata.items()}


def _decoder(z: Symbol, scorer: Scorer, *, is_only_head: bool) -> _SymbolDecoder:
    if not is_only_head:
        z = z.take(list(range(scorer.span.start, scorer.span.stop)), 1)
    if scorer.head.has_probabilities:
        z = Symbol(z.graph, z.graph.add("Softmax", z.name, axis=1), z.dtype)
    return _SymbolDecoder(scorer, scorer.calibration.outputs(z, scorer.head))
