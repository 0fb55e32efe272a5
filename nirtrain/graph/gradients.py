"""Reverse-mode differentiation: one rule for each operation.

A rule takes the gradient `dy` of a value `y`, then `y` and its inputs, and gives a gradient for
each input. A gradient may be smaller than its value, and then stands for its own broadcast. It is
kept apart for each sample until it reaches a parameter, where it is summed.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from nirtrain.graph import ops
from nirtrain.graph.parameter import Parameter
from nirtrain.graph.value import ONE, Value, Varies, number, ordered, results, where

Gradients = Sequence[Value | None]
Rule = Callable[..., Gradients]

FUNCTIONS: dict[str, Rule] = {
    "identity": lambda dy, y, x: [dy],
    "detach": lambda dy, y, x: [],
    "add": lambda dy, y, a, b: [dy, dy],
    "subtract": lambda dy, y, a, b: [dy, -dy],
    "multiply": lambda dy, y, a, b: [dy * b, dy * a],
    "divide": lambda dy, y, a, b: [dy / b, -dy * y / b],
    "negative": lambda dy, y, x: [-dy],
    "less": lambda dy, y, a, b: [],
    "less_equal": lambda dy, y, a, b: [],
    "equal": lambda dy, y, a, b: [],
    "where": lambda dy, y, truth, a, b: [None, where(truth, dy, 0), where(truth, 0, dy)],
    "abs": lambda dy, y, x: [where(x > 0, dy, where(x < 0, -dy, 0))],
    "sqrt": lambda dy, y, x: [0.5 * dy / y],
    "round": lambda dy, y, x: [],
    "exp": lambda dy, y, x: [dy * y],
    "log": lambda dy, y, x: [dy / x],
    "power": lambda dy, y, x, p: [dy * p * x ** (p - 1), where(x > 0, dy * y * x.log(), 0)],
    "clip": lambda dy, y, x, low, high: [where(x > low, where(x < high, dy, 0), 0)],
    # These four read their output, which the next layer keeps anyway.
    "relu": lambda dy, y, x: [where(y > 0, dy, 0)],
    "leaky_relu": lambda dy, y, x, slope: [where(y > 0, dy, slope * dy)],
    "sigmoid": lambda dy, y, x: [dy * y * (1 - y)],
    "tanh": lambda dy, y, x: [dy * (1 - y * y)],
    "normal_cdf": lambda dy, y, x: [dy * (-0.5 * x * x).exp() * (1 / math.sqrt(2 * math.pi))],
}


def _moments(op: ops.Moments, dy: Value, y: Value, x: Value) -> Gradients:
    [shared] = results(ops.MeanGroups(op.group), [dy], [dy.shape])
    share = shared * (1 / x.pixels)
    return [share * 2 * (x - x.moments(op.group)[0]) if y.result else share]


def _conv(op: ops.Conv, dy: Value, y: Value, x: Value, weight: Value, *bias: Value) -> Gradients:
    inputs = x, weight, dy.broadcast(y.shape)
    both = [Value(ops.ConvGradients(op.window), inputs, inputs[i].shape, result=i) for i in (0, 1)]
    return [*both, _summed(dy, y, *bias)] if bias else both


def _binned_dense(op: ops.BinnedDense, dy: Value, y: Value, *inputs: Value) -> Gradients:
    x, _, _, _, _, gains, _, weight, *bias = inputs
    later = x.channels - op.first_bin
    shapes = (1, 1, later), weight.shape, gains.shape
    given = x, weight, gains, dy.broadcast(y.shape)
    of_later, of_weight, of_gains = (
        Value(ops.BinnedGradients(), given, shape, result=index)
        for index, shape in enumerate(shapes)
    )
    dx = of_later.pick([*[-1] * op.first_bin, *range(later)]) if later else None
    of_bias = [_summed(dy, y, each) for each in bias]
    return [dx, None, None, None, None, of_gains, None, of_weight, *of_bias]


def _pool(op: ops.Pool, dy: Value, y: Value, x: Value) -> Gradients:
    choice = [Value(op, y.inputs, y.shape, result=1)] if op.takes_max else []
    return [dy.broadcast(y.shape).then(ops.Unpool(op.window), x.shape, *choice)]


def _pick(op: ops.Pick, dy: Value, y: Value, *inputs: Value) -> Gradients:
    places = {channel: place for place, channel in enumerate(op.channels) if channel >= 0}
    assert len(places) + op.channels.count(-1) == y.channels, "a channel is picked twice"
    dy = dy.broadcast(y.shape)
    starts = accumulate((x.channels for x in inputs), initial=0)
    return [
        dy.pick(places.get(start + channel, -1) for channel in range(x.channels))
        for x, start in zip(inputs, starts, strict=False)
    ]


def _lookup(op: ops.Lookup, dy: Value, y: Value, indices: Value, table: Value) -> Gradients:
    if not isinstance(table.op, Parameter):
        raise _shared(table.op)
    return [None, dy.broadcast(y.shape).then(ops.Total(table.op), ONE, indices)]


def _matmul(op: ops.MatMul, dy: Value, y: Value, a: Value, b: Value) -> Gradients:
    dy = dy.broadcast(y.shape)
    da = dy @ b.swap("channels")
    # Both forms add the same terms in the same order, so choose the one that transposes less.
    if a.size > dy.size + b.size:
        return [da, (dy.swap("channels") @ a).swap("channels")]
    return [da, a.swap("channels") @ dy]


def _normalized(op: ops.Normalized, dy: Value, y: Value, *inputs: Value) -> Gradients:
    """Return a batch norm's gradients (Ioffe and Szegedy 2015).

    Both sums are taken in one pass over the image, so the threads wait for each other only once.
    """
    _, _, standard, inverse, weight, _ = inputs
    dy = dy.broadcast(y.shape)
    by_sample = dy.mean("pixels"), (dy * standard).mean("pixels")
    of_bias, of_weight = (mean * y.pixels for mean in by_sample)
    mean, product = results(ops.MeanGroups(op.group), by_sample, [weight.shape] * 2)
    dx = (dy - mean - standard * product) * inverse * weight
    return [None, dx, None, None, of_weight, of_bias]


def _map(op: ops.Map, dy: Value, y: Value, *inputs: Value) -> Gradients:
    each = zip(FUNCTIONS[op.function](dy, y, *inputs), inputs, strict=False)
    return [None if dx is None or x.varies == Varies.NEVER else _summed(dx, y, x) for dx, x in each]


RULES: dict[type, Rule] = {
    ops.Map: _map,
    ops.Reshape: lambda op, dy, y, x: [dy.broadcast(y.shape).reshape(x.shape)],
    ops.Pick: _pick,
    ops.Lookup: _lookup,
    ops.MeanPixels: lambda op, dy, y, x: [dy * (1 / x.pixels)],
    ops.SumChannels: lambda op, dy, y, x: [dy],
    ops.Largest: lambda op, dy, y, x: [],
    ops.Moments: _moments,
    ops.Conv: _conv,
    ops.BinnedDense: _binned_dense,
    ops.Pool: _pool,
    ops.Swap: lambda op, dy, y, x: [dy.broadcast(y.shape).then(op, x.shape)],
    ops.MatMul: _matmul,
    ops.Normalized: _normalized,
}


def _summed(gradient: Value, y: Value, x: Value) -> Value:
    """Sum a gradient over the axes along which `x` was broadcast to make `y`."""
    if x.pixels < y.pixels:
        gradient = gradient.mean("pixels") * y.pixels
    if x.channels < y.channels:
        gradient = gradient.sum("channels") * (y.channels // gradient.channels)
    return gradient


def gradients(loss: Value) -> list[Value]:
    """Return sinks that write the gradient of the summed losses, for each learned parameter."""
    return [
        dy if _is_weight_gradient(dy) else _written(y, y.op, dy)
        for y, dy in backward(loss)
        if isinstance(y.op, Parameter)
    ]


def backward(loss: Value) -> Iterator[tuple[Value, Value]]:
    """Yield each value that depends on a learned parameter with its gradient, last to first."""
    order = ordered([loss])
    follow_learning: set[Value] = set()
    for value in order:
        if value.varies == Varies.BY_STEP or not follow_learning.isdisjoint(value.inputs):
            follow_learning.add(value)
    found = {loss: number(1)}
    for y in reversed(order):
        if y not in found or y not in follow_learning:
            continue
        dy = found.pop(y)
        yield y, dy
        if isinstance(y.op, Parameter):
            continue
        for x, dx in zip(y.inputs, RULES[type(y.op)](y.op, dy, y, *y.inputs), strict=False):
            if dx is not None and x in follow_learning:
                if _is_weight_gradient(dx) and (x in found or not isinstance(x.op, Parameter)):
                    raise _shared(x.op)
                found[x] = found[x] + dx if x in found else dx


def _is_weight_gradient(value: Value) -> bool:
    """Return whether the value's operation sums it over the samples, and writes it."""
    is_of_product = isinstance(value.op, ops.ProductGradients) and value.result > 0
    return is_of_product or isinstance(value.op, ops.Total)


def _written(y: Value, parameter: Parameter, gradient: Value) -> Value:
    if parameter.role == "weight":
        raise _shared(parameter)
    return gradient.broadcast(y.shape).then(ops.Total(parameter))


def _shared(what: Any) -> NotImplementedError:
    return NotImplementedError(f"a learned weight must be read by one operation alone: {what}")
