"""Each operation and its gradient: against finite differences, on every back end, and in ONNX."""

from functools import partial
from typing import get_args

import numpy as np
import pytest

from nirtrain.backends.window import POINT, Window
from nirtrain.graph import gradients, onnx_rules, ops
from nirtrain.graph.functions import FORMULAS
from nirtrain.graph.onnx_builder import Graph, Port
from nirtrain.graph.parameter import Parameter
from nirtrain.graph.value import Value, constant, field_of, joined, matrix_of, ordered, where
from tests.graph import harness
from tests.graph.harness import assert_close, conv, draws, plain, probe, run, vector, window

IMAGE, ROW, TALL = (3, 2, 19), (1, 1, 35), (7, 6, 3)


def pooled(takes_max, *settings):
    x = probe("x", TALL)
    return x.pool(window(x, *settings), takes_max)


def standardized(shape, group):
    x = probe("x", shape) + field_of("other", shape)
    mean, variance = x.moments(group)
    return (x - mean) / (variance + 0.1).sqrt()


def of_x(formula, shape=IMAGE):
    return lambda: formula(probe("x", shape))


def with_other(formula, shape):
    return lambda: formula(probe("x", IMAGE), probe("other", shape))


def looked_up(rows, columns, count):
    table = matrix_of(Parameter("table", (rows, columns), "table", patch=(1, 1, rows)), True)
    draws = field_of("other", (1, 1, count)).abs() * (rows / 2)
    return draws.clip(0, rows - 1).round().lookup(table)


def squeeze_and_excite(x):
    squeezed = conv(x.mean("pixels"), 4, 1, name="reduce").relu()
    return x * (conv(squeezed, x.channels, 1, name="expand") + 3).clip(0, 6) * (1 / 6)


def arithmetic(a, b):
    return (a + b) * b - a / (b * b + 1)


CASES = {
    "arithmetic": with_other(arithmetic, IMAGE),
    "with a number for each pixel": with_other(arithmetic, (3, 2, 1)),
    "with a number for each channel": with_other(arithmetic, (1, 1, 19)),
    "with a number for each sample": with_other(arithmetic, (1, 1, 1)),
    "pixels times channels": lambda: probe("x", (3, 2, 1)) * vector("v", 19),
    "a parameter read twice": of_x(lambda x: (x + (v := vector("v", 19))) * v),
    "broadcast": of_x(lambda x: x.broadcast(IMAGE), (1, 1, 19)),
    "fixed values": of_x(lambda x: x * (vector("v", 19, False).abs() + constant(np.arange(19)))),
    "where": with_other(lambda a, b: where(a < b, -a, where(a.equals(a), b, 0)), IMAGE),
    "roots and logarithms": of_x(lambda x: (x.abs() + 0.5).sqrt().log()),
    "powers": of_x(lambda x: x**3 + x**0 + (x * x + 1) ** -0.5 + abs(x) ** 1.5 + 2**x),
    "a learnt power": with_other(lambda a, b: (a.abs() + 1) ** b.tanh(), (1, 1, 1)),
    "detach": lambda: probe("x", IMAGE) * field_of("other", IMAGE).exp().detach(),
    "comparisons as numbers": of_x(lambda x: x * (x >= 0.5) + (x <= 0).mean("pixels") * x),
    "logic": with_other(lambda a, b: a * ((a > 0) & ~(b > 1) | (b < -1)) + (a != b), IMAGE),
    "a fixed comparison": of_x(lambda x: where(vector("v", 19, False) > 0, x, -x * x)),
    "variance": of_x(lambda x: x.var("channels") * x.var("pixels")),
    "extremes": of_x(lambda x: x.max("channels") + x.min("pixels")),
    "bounds that vary": with_other(lambda a, b: a.clip(b, None).leaky_relu(b), IMAGE),
    "slices": of_x(lambda x: x[..., :9] * x[..., 10:].sigmoid() + x[..., -1]),
    "log_softmax": of_x(Value.log_softmax),
    "clip": of_x(lambda x: x.clip(-0.4, 0.7), ROW),
    "relu": of_x(Value.relu, TALL),
    "leaky_relu": of_x(lambda x: x.leaky_relu(0.2), ROW),
    "sigmoid": of_x(Value.sigmoid, ROW),
    "tanh": of_x(Value.tanh, ROW),
    "normal_cdf": of_x(Value.normal_cdf, ROW),
    "a long formula": of_x(lambda x: sum((x * (i / 9)).tanh() for i in range(16)), (1, 1, 3)),
    "flatten": of_x(lambda x: x.reshape((1, 1, x.size))),
    "unflatten": of_x(lambda x: x.reshape((1, 7, 5)), ROW),
    "regroup": of_x(lambda x: x.reshape((2, 9, 7)), TALL),
    "round": of_x(lambda x: x * (x - x.round()), ROW),
    "pick": of_x(lambda x: x.pick([34, -1, *range(2, 30), 0]), ROW),
    "pick again": lambda: field_of("other", ROW).pick([3, 4, 5] * 7) * vector("v", 21),
    "join": lambda: joined([probe("x", ROW), field_of("other"), probe("z", (1, 1, 3))]),
    "lookup": partial(looked_up, 7, 5, 3),
    "lookup of one wide row": partial(looked_up, 3, 70, 1),
    "mean of pixels": of_x(lambda x: (x + 1).exp().mean("pixels")),
    "sum of a row": of_x(lambda x: x.sum("channels"), ROW),
    "sum of each pixel": of_x(lambda x: x.sum("channels")),
    "mean of a few channels": of_x(lambda x: x * x.mean("channels"), TALL),
    "largest": lambda: probe("x", IMAGE) * sum(field_of("other", IMAGE).largest()),
    "dense": of_x(lambda x: conv(x, 17, 1), ROW),
    "conv": of_x(lambda x: conv(x, 5, 3, stride=2, padding=2), TALL),
    "dilated conv": of_x(lambda x: conv(x, 2, 2, dilation=3, padding=1), TALL),
    "grouped conv": of_x(lambda x: conv(x, 6, 2, groups=2), (3, 4, 10)),
    "depthwise conv": of_x(lambda x: conv(x, 19, 3, groups=19, padding=1)),
    "grouped dense": of_x(lambda x: conv(x, 10, 1, groups=5), ROW),
    "frozen conv": of_x(lambda x: conv(x, 5, 2, learned=False), TALL),
    "frozen dense": of_x(lambda x: conv(x, 5, 1, learned=False), ROW),
    "squeeze and excite": of_x(squeeze_and_excite),
    "softmax of each pixel": of_x(Value.softmax),
    "max pool": partial(pooled, True, 2, 3),
    "padded max pool": partial(pooled, True, 3, 2, 1),
    "mean pool": partial(pooled, False, 3, 2),
    "padded mean pool": partial(pooled, False, 2, 1, 1),
    "a pool that pads": of_x(lambda x: x.pool(Window(1, 1, 3, 3, left=1), takes_max=False)),
    "a pool that cuts": of_x(lambda x: x.pool(POINT, takes_max=False)),
    "swap a tall image's height": of_x(lambda x: x.swap("height"), TALL),
    "swap a wide image's height": of_x(lambda x: x.swap("height"), (2, 5, 33)),
    "swap channels": of_x(lambda x: x.swap("channels"), (2, 18, 35)),
    "swap a row's channels": of_x(lambda x: x.swap("channels"), ROW),
    "matmul": with_other(lambda a, b: a @ b, (3, 19, 70)),
    "matmul of a large left factor": lambda: probe("x", (2, 19, 21)) @ probe("other", (2, 21, 3)),
    "matmul of a row": lambda: probe("x", ROW) @ probe("other", (1, 35, 3)),
    "matmul with itself": of_x(lambda x: x @ x.swap("channels"), TALL),
    "matmul of inputs": lambda: (field_of("a", TALL) @ field_of("b", (7, 3, 2))) * vector("v", 2),
}
TRAINING_CASES = {
    "a formula of parameters": of_x(lambda x: x * (vector("v", 19) * 0.3).exp()),
    "a parameter alone": lambda: vector("v", 19).tanh().broadcast(IMAGE),
    "moments of images": partial(standardized, IMAGE, 2),
    "moments of rows": partial(standardized, ROW, 3),
    "draws": of_x(lambda x: x * Value(ops.Uniform("keys", 7), shape=IMAGE)),
    "by place": of_x(lambda x: x * Value(ops.ByPlace(np.arange))),
}
EVERY_CASE = CASES | TRAINING_CASES


def test_every_operation_has_its_rules_and_a_case():
    found = [value for build in EVERY_CASE.values() for value in ordered([build()])]
    assert {value.function for value in found} - {None} == set(FORMULAS) == set(gradients.FUNCTIONS)
    backward = {ops.MeanGroups, ops.ConvGradients, ops.BinnedGradients, ops.Unpool}
    made_later = backward | {ops.Normalized, ops.FixedProduct, ops.BinnedDense}  # by rewrites
    kinds = {type(value.op) for value in found}
    assert kinds == set(get_args(ops.Op)) - made_later - set(get_args(ops.Sink))
    computed = {type(value.op) for value in found if value.inputs}
    assert computed == set(gradients.RULES) - made_later == {*onnx_rules.RULES, ops.Moments}


@pytest.mark.parametrize("name", EVERY_CASE)
def test_the_gradient_equals_finite_differences(name):
    y = EVERY_CASE[name]()
    start = {key: each.astype(np.float64) for key, each in harness.weights_of(y).items()}
    learned = {x.op.name for x in ordered([y]) if not x.inputs and x.varies == x.varies.BY_STEP}
    assert learned
    for key, gradient in plain(y).gradients.items():
        direction = draws(f"{key}.direction", gradient.shape).astype(np.float64)
        up, down = (plain(y, start | {key: start[key] + h * direction}).loss for h in (1e-6, -1e-6))
        slope = (up - down) / 2e-6 if key in learned else 0
        assert (gradient * direction).sum() == pytest.approx(slope, rel=1e-6), key


@pytest.mark.parametrize("name", EVERY_CASE)
def test_every_back_end_agrees_with_float64(name, backend):
    y = EVERY_CASE[name]()
    assert_close(run(backend, y), plain(y), 1e-5)


@pytest.mark.parametrize("name", CASES)
def test_onnx_agrees_with_float64(name):
    onnxruntime = pytest.importorskip("onnxruntime")
    from nirtrain.jobs.export.file import encode_model

    def channels_first(x):
        return x[:, 0, 0] if x.shape[1:3] == (1, 1) else x.transpose(0, 3, 1, 2)

    y, graph = CASES[name](), Graph()
    inputs = {key: channels_first(x) for key, x in harness.inputs_of(y).items()}
    names = {key: graph.input(key, x.dtype, x.shape[1:], "") for key, x in inputs.items()}
    expected = channels_first(plain(y).y)
    port = Port("y", np.dtype(np.float32), expected.shape[1:], "")
    graph.output(onnx_rules.add_nodes(graph, y, names, harness.weights_of(y)), port)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    [actual] = onnxruntime.InferenceSession(encode_model(graph, {}), options).run(None, inputs)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, strict=False)


def test_a_weight_cannot_be_read_twice():
    x = probe("x", ROW)
    y = conv(x, 35, 1)
    with pytest.raises(NotImplementedError, match="must be read by one"):
        run("numpy", y.conv(y.inputs[1], y.op.window))


@pytest.mark.parametrize("shape", [(3, 1, 19), (2, 3, 19), (3, 2, 2)])
def test_only_one_pixel_or_one_channel_broadcasts(shape):
    with pytest.raises(ValueError, match="cannot broadcast"):
        field_of("x", IMAGE) + field_of("y", shape)


def test_a_formula_cannot_branch():
    with pytest.raises(ValueError, match=r"use np\.where"):
        max(field_of("x"), field_of("y"))
