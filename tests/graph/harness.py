"""Runs a formula and its gradient on made-up numbers."""

import zlib
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np

from nirtrain.backends import open_backend
from nirtrain.backends.base import Images, Matrix
from nirtrain.backends.window import Window
from nirtrain.graph import bins, fusion, rewrites
from nirtrain.graph.lowering import Lowering
from nirtrain.graph.ops import Input, Store
from nirtrain.graph.parameter import Parameter
from nirtrain.graph.value import evaluate, field_of, matrix_of, ordered
from nirtrain.model.tensors import Tensors

SAMPLES = 5


def vector(name, channels, learned=True):
    return matrix_of(Parameter(name, (channels,), "bias"), learned)


def probe(name, shape, learned=True):
    """An input with a gain. The gain's gradient is wrong if any of the input's is."""
    return field_of(name, shape) * vector(f"{name}.gain", shape[2], learned)


def window(x, size, stride=1, padding=0, dilation=1, groups=1):
    span = (size - 1) * dilation + 1
    height, width = ((length + 2 * padding - span) // stride + 1 for length in x.shape[:2])
    return Window(size, stride, height, width, padding, padding, dilation, groups)


def conv(x, filters, size, learned=True, name="weight", **options):
    patch = size, size, x.channels // options.get("groups", 1)
    weight = Parameter(name, (filters, patch[2], size, size), "weight", patch=patch)
    return x.conv(matrix_of(weight, learned), window(x, size, **options))


def draws(name, shape):
    """Float32 holds them exactly, so every back end starts from the same numbers."""
    return np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape, np.float32)


def parameters_of(y):
    return list(dict.fromkeys(x.op for x in ordered([y]) if isinstance(x.op, Parameter)))


def weights_of(y):
    weights = {each.name: draws(each.name, each.saved_shape) for each in parameters_of(y)}
    if bins.STARTS in weights:  # two numbers, whose bins of 0.5 take turns
        turns = np.arange(len(weights[bins.STARTS]), dtype=np.float32) // 2
        weights[bins.STARTS] = turns / 2 - 1.5
        weights["bins.slope"] = np.full_like(turns, 2)
    return weights


def inputs_of(y):
    found = [x for x in ordered([y]) if isinstance(x.op, Input)]
    return {x.op.name: draws(x.op.name, (SAMPLES, *x.shape)) for x in found}


def with_loss(y):
    flat = y.reshape((1, 1, y.size))
    loss = (y * field_of("cotangent", y.shape)).sum("pixels").sum("channels")
    return [flat.then(Store("y")), loss.then(Store("loss"))], loss


@dataclass
class Ran:
    y: np.ndarray
    loss: float
    gradients: dict
    calls: list


def run(name, y, allowed=rewrites.ALL, weights=None, plan=list):
    backend = open_backend("numpy", dtype=name) if name == "float64" else open_backend(name, 2)
    sinks, loss = with_loss(y)
    calls = plan(fusion.calls_for(rewrites.optimized(sinks, loss, allowed)))
    values, gradient = (Tensors(parameters_of(y), backend) for _ in range(2))
    values.write((weights or weights_of(y)).items())

    def filled(array, dtype=None):
        backend.write(memory := backend.zeros(array.shape, dtype), array)
        return memory

    def matrix(value):
        if isinstance(value.op, Parameter):
            forms = {} if value.op.role == "fitted" else None
            return replace(values.matrix(value.op), forms=forms)
        packed = backend.pack(evaluate(value, values.read_matrix, backend.dtype))
        return Matrix(filled(packed), 0, *value.shape[1:])

    fields = {"y": backend.zeros((SAMPLES, y.size)), "loss": backend.zeros((SAMPLES, 1))}
    fields["keys"] = filled(np.arange(SAMPLES) * 2654435761 % 2**32, np.uint32)
    for field, array in inputs_of(loss).items():
        ones, order = np.ones(array.shape[3], np.float32), filled(np.arange(SAMPLES), np.int64)
        fields[field] = Images(backend.hold(array), order, 0 * ones, ones)
    recorder = backend.recorder(SAMPLES)
    Lowering(recorder, fields, matrix, gradient.matrix).record(calls)
    recorder.finish().run()
    found = backend.read(fields["y"]).reshape(SAMPLES, *y.shape)
    return Ran(found, backend.read(fields["loss"]).sum(), dict(gradient), calls)


def plain(y, weights=None):
    """The oracle: float64, with no rewrite, and each function as a call of its own."""
    with mock.patch.object(fusion, "MOST_FUNCTIONS", 0):
        return run("float64", y, (), weights)


def assert_close(actual, expected, tolerance):
    """Each array, relative to its own largest value."""
    pairs = {"y": (actual.y, expected.y)}
    pairs |= {name: (actual.gradients[name], each) for name, each in expected.gradients.items()}
    for name, (found, wanted) in pairs.items():
        scale = max(np.abs(wanted).max(), 1)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * scale, err_msg=name)
