"""A checksum of what a graph computes.

Runs keep these checksums, so a change to them must come with a migration.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from nirtrain.graph import ops
from nirtrain.graph.parameter import Parameter
from nirtrain.graph.value import Value, ordered


def digest(outputs: Sequence[Value]) -> str:
    """Return a checksum of the operations, in whatever order they were written."""
    known: dict[Value, str] = {}
    for value in ordered(outputs):
        inputs = [known[x] for x in value.inputs]
        if value.function in ("add", "multiply"):
            inputs.sort()
        operation = type(value.op).__name__, _settings(value.op)
        known[value] = _checksum([operation, value.shape, value.result, inputs])
    return _checksum([known[value] for value in outputs])


def _settings(op: ops.Op) -> object:
    match op:
        case ops.Number(numbers) | ops.Constant(numbers):
            return _rounded(numbers)
        case Parameter():
            return op.name, op.saved_shape, op.role, _rounded([op.start, op.spread])
    return astuple(op)


def _rounded(numbers: object) -> str:
    """Round as the engine does, since the last bits of a float64 may vary with the platform."""
    with np.errstate(over="ignore"):
        return np.asarray(numbers, "<f4").tobytes().hex()


def _checksum(parts: Sequence[object]) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
