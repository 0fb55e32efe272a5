"""A rewritten graph computes what the plain one does, and a near miss is left alone."""

import numpy as np
import pytest

from nirtrain.graph import bins, fusion, memory, ops, rewrites
from nirtrain.graph.parameter import Parameter
from nirtrain.graph.value import Value, constant, field_of, joined, matrix_of, ordered
from tests.graph.harness import assert_close, conv, plain, probe, run, vector, window, with_loss

SHAPE = (8, 6, 3)


def image():
    return probe("x", SHAPE)


def pool(x, takes_max=True, size=2, stride=2, padding=0):
    return x.pool(window(x, size, stride, padding), takes_max)


def biased(x, learned=True):
    return conv(x, 5, 2, learned) + vector("bias", 5, learned)


def fixed_norm(x):
    mean, variance, weight, bias = (vector(name, x.channels, False) for name in "mvwb")
    return (x - mean) * (1 / (variance.abs() + 0.1).sqrt()) * weight + bias


def batch_norm(x, mean_of=None, variance_of=None, group=2, name="norm"):
    mean = (x if mean_of is None else mean_of).moments(2)[0]
    variance = (x if variance_of is None else variance_of).moments(group)[1]
    weight, bias = (vector(f"{name}.{part}", x.channels) for part in ("weight", "bias"))
    return (x - mean) * (1 / (variance + 0.1).sqrt()) * weight + bias


def read_twice(first, then):
    return then(first) + first.mean("pixels")


def constant_image():
    numbers = np.arange(np.prod(SHAPE)) % 5 - 1.5
    return constant(numbers * (numbers > -1)).reshape(SHAPE)


def embedded(count=6, *, learned=True, gain=None, starts=bins.STARTS):
    """A dense layer on a flag, two numbers with `count` bins each, and three learned features."""
    x = field_of("x", (1, 1, 3))
    start, slope, mean = (
        matrix_of(Parameter(name, (2 * count,), "fitted"), False)
        for name in (starts, "bins.slope", "bins.mean")
    )
    filled = ((x.pick([2, 0] * count) - start) * slope).clip(0, 1) - mean
    features = joined([x.pick([1]), filled, probe("waves", (1, 1, 3))])
    gain = vector("gain", features.channels, learned) if gain is None else gain
    return conv(features * gain, 70, 1, learned) + vector("bias", 70)


APPLIES = {
    bins.interpolate_bins: [
        embedded,
        lambda: embedded(learned=False),
        lambda: embedded(gain=vector("gain", 16) * vector("relevance", 16, False)),
    ],
    rewrites.multiply_constants_once: [lambda: image() * conv(constant_image(), 3, 1, False)],
    rewrites.bias_in_product: [lambda: biased(image())],
    rewrites.fold_into_weights: [
        lambda: fixed_norm(biased(image(), False)),
        lambda: fixed_norm(conv(probe("x", (1, 1, 9)), 20, 1, False)),
    ],
    rewrites.pool_before_activation: [
        lambda: pool(image().relu()),
        lambda: pool(image().leaky_relu(0.3), size=3, padding=1),
        *(lambda f=f: pool(f(image())) for f in (Value.sigmoid, Value.tanh, Value.normal_cdf)),
    ],
    rewrites.skip_unread_rows: [
        lambda: pool(conv(image(), 5, 2)),
        lambda: pool(conv(image(), 5, 2), False, size=2, stride=4, padding=1),
    ],
    rewrites.fuse_batch_norm_gradient: [
        lambda: batch_norm(image() + field_of("other", SHAPE)).relu(),
        lambda: batch_norm(probe("x", (1, 1, 19)) + field_of("other", (1, 1, 19))),
        lambda: batch_norm(image() + field_of("other", SHAPE)).mean("pixels"),
    ],
    rewrites.sum_before_unpool: [
        lambda: pool(biased(image()), size=3, padding=1),
        lambda: pool(biased(image()), False, size=3),
    ],
}
NEAR_MISSES = {
    bins.interpolate_bins: [
        lambda: embedded(count=2),
        lambda: embedded(starts="in.no.order"),
        lambda: embedded(gain=vector("gain", 16, False)),
        lambda: embedded(gain=vector("gain", 16).exp()),
    ],
    rewrites.multiply_constants_once: [
        lambda: conv(constant_image(), 3, 1),
        lambda: image() * conv(constant_image(), 3, 3, False, padding=1),
    ],
    rewrites.bias_in_product: [
        lambda: read_twice(conv(image(), 5, 2), lambda y: y + vector("bias", 5)),
        lambda: conv(image(), 5, 2) + vector("bias", 1),
    ],
    rewrites.fold_into_weights: [
        lambda: fixed_norm(conv(image(), 5, 2)),
        lambda: conv(image(), 5, 2, False) * vector("gain", 5),
        lambda: read_twice(conv(image(), 5, 2, False), fixed_norm),
    ],
    rewrites.pool_before_activation: [
        lambda: pool(image().relu(), False),
        lambda: pool(image().abs()),
        lambda: read_twice(image().relu(), pool),
    ],
    rewrites.skip_unread_rows: [
        lambda: pool(conv(image(), 5, 3)),
        lambda: read_twice(conv(image(), 5, 2), pool),
    ],
    rewrites.fuse_batch_norm_gradient: [
        lambda: batch_norm(image(), mean_of=probe("other", SHAPE)),
        lambda: batch_norm(image(), variance_of=probe("other", SHAPE)),
        lambda: batch_norm(image(), group=3),
    ],
    rewrites.sum_before_unpool: [lambda: pool(biased(image()), False, size=3, padding=1)],
}


def each_of(table):
    return [
        pytest.param(rewrite, build, id=f"{rewrite.__name__}-{index}")
        for rewrite in rewrites.ALL
        for index, build in enumerate(table[rewrite])
    ]


def outline(y, allowed):
    graph = ordered(rewrites.optimized(*with_loss(y), allowed))
    return [(type(value.op), value.function, value.shape) for value in graph]


@pytest.mark.parametrize(("rewrite", "build"), each_of(APPLIES))
def test_a_rewrite_changes_the_work_and_not_the_result(rewrite, build):
    y = build()
    assert outline(y, [rewrite]) != outline(y, [])
    assert_close(run("float64", y, [rewrite]), plain(y), 1e-12)


@pytest.mark.parametrize(("rewrite", "build"), each_of(APPLIES))
def test_all_rewrites_together_on_every_back_end(rewrite, build, backend):
    y = build()
    assert_close(run(backend, y), plain(y), 1e-5)


@pytest.mark.parametrize(("rewrite", "build"), each_of(NEAR_MISSES))
def test_a_near_miss_is_left_alone(rewrite, build):
    y = build()
    assert outline(y, [rewrite]) == outline(y, [])


def kinds(calls):
    return [type(call.results[0].op) for call in calls]


def test_a_fixed_norm_and_an_activation_cost_one_formula():
    y = fixed_norm(biased(field_of("x", SHAPE), False)).relu().mean("pixels")
    calls = fusion.calls_for(rewrites.optimized([y.then(ops.Store("y"))]))
    assert kinds(calls) == [ops.Input, ops.Conv, ops.MeanPixels, ops.Store]


def test_frozen_layers_at_the_start_have_no_backward_pass():
    frozen = pool(biased(field_of("x", SHAPE), False).relu())
    calls = run("numpy", conv(frozen, 2, 1, name="head")).calls
    [gradients] = [call for call in calls if isinstance(call.results[0].op, ops.ConvGradients)]
    assert [value.result for value in gradients.results] == [1]
    assert not {ops.Unpool, ops.Total} & set(kinds(calls))


def test_a_batch_norms_gradient_passes_over_its_image_twice():
    calls = run("numpy", batch_norm(conv(field_of("x", SHAPE), 5, 2))).calls
    wait = kinds(calls).index(ops.MeanGroups)
    assert kinds(calls).count(ops.MeanGroups) == 1
    assert [len(call.results) for call in calls if kinds([call]) == [ops.MeanPixels]] == [1, 2]
    assert kinds(calls[wait + 1 :]) == [ops.Map, ops.ConvGradients]


def deep():
    x = pool(conv(field_of("x", SHAPE), 4, 1), stride=1)
    for block in range(9):
        y = batch_norm(conv(x, 4, 3, padding=1, name=f"{block}.first"), name=f"{block}").relu()
        y = y * Value(ops.Uniform("keys", block), shape=y.shape)
        x = (x + conv(y, 4, 1, name=f"{block}.second")).tanh()
    return x


@pytest.mark.parametrize("backend", ["numpy", "compiled"])
def test_recomputing_saves_memory_and_changes_no_bit(backend):
    kept, again = (run(backend, deep(), plan=plan) for plan in (list, memory.recomputing))
    assert memory.peak(again.calls) < 0.5 * memory.peak(kept.calls)
    assert kinds(again.calls).count(ops.Conv) < 2 * kinds(kept.calls).count(ops.Conv)
    assert kinds(again.calls).count(ops.Moments) == kinds(kept.calls).count(ops.Moments)
    for name, gradient in kept.gradients.items():
        assert gradient.any()
        np.testing.assert_array_equal(again.gradients[name], gradient)
