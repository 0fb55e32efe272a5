"""Rewrites, which compute the same function with less work. Each is a pattern with a condition.

A rewrite takes a value, and the values that only one operation reads. It gives a value to stand in
its place, or None.
"""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import replace

import numpy as np

from nirtrain.backends.window import Window
from nirtrain.graph.bins import interpolate_bins
from nirtrain.graph.functions import NEVER_FALL
from nirtrain.graph.gradients import gradients
from nirtrain.graph.ops import (
    Constant,
    Conv,
    FixedProduct,
    Map,
    MeanPixels,
    Moments,
    Normalized,
    Number,
    Pool,
    Reshape,
    Unpool,
)
from nirtrain.graph.parameter import Parameter
from nirtrain.graph.value import Value, Varies, apply, constant, ordered

Rewrite = Callable[[Value, Container[Value]], Value | None]


def bias_in_product(y: Value, read_once: Container[Value]) -> Value | None:
    """A product's sums start from the bias, which saves a pass over them."""
    match y:
        case Value(Map("add"), [Value(Conv(window), [x, weight]) as product, bias]):
            is_vector = isinstance(bias.op, Parameter) and bias.shape == (1, 1, product.channels)
            if is_vector and product in read_once:
                return x.conv(weight, window, bias)
    return None


def fold_into_weights(y: Value, read_once: Container[Value]) -> Value | None:
    """Fixed weights absorb a fixed shift or scale of each channel, such as a batch norm's."""
    match y:
        case Value(
            Map("add" | "subtract" | "multiply" as function),
            [Value(Conv(window), [x, weight, *bias]) as product, vector],
        ):
            is_fixed = all(each.varies == Varies.NEVER for each in (weight, *bias, vector))
            if not is_fixed or product not in read_once or vector.shape != (1, 1, product.channels):
                return None
            if function == "multiply":
                return x.conv(weight * vector, window, *(each * vector for each in bias))
            return x.conv(weight, window, apply(function, bias[0] if bias else 0, vector))
    return None


def multiply_constants_once(y: Value, read_once: Container[Value]) -> Value | None:
    """The host multiplies a constant image by a fixed weight, and each sample looks the rows up."""
    match y:
        case Value(
            Conv(Window(size=1, stride=1, groups=1)), [Value(Reshape(), [x]) as image, weight]
        ):
            pass
        case _:
            return None
    match x:
        case Value(Map("identity"), [Value(Constant(numbers))]):
            if weight.varies == Varies.NEVER and y.shape[:2] == image.shape[:2]:
                rows = numbers.reshape(image.pixels, image.channels)
                shape = 1, y.pixels, y.channels
                table = Value(FixedProduct(rows), (weight,), shape, Varies.NEVER)
                return constant(np.arange(y.pixels)).lookup(table).reshape(y.shape)
    return None


def pool_before_activation(y: Value, read_once: Container[Value]) -> Value | None:
    """A function that never falls gives the same after a max-pool, on fewer values."""
    match y:
        case Value(Pool(window, True), [Value(Map(function), [x, *settings]) as activated]):
            if function in NEVER_FALL and activated in read_once:
                return apply(function, x.pool(window, takes_max=True), *settings)
    return None


def skip_unread_rows(y: Value, read_once: Container[Value]) -> Value | None:
    """A convolution leaves out the last rows and columns, if the pool behind it never sees them."""
    match y:
        case Value(Pool(reader, takes_max), [Value(Conv(window), [x, weight, *bias]) as product]):
            height = min(window.height, reader.reach[0] - reader.top)
            width = min(window.width, reader.reach[1] - reader.left)
            if height * width < window.places and product in read_once:
                smaller = replace(window, height=height, width=width)
                return x.conv(weight, smaller, *bias).pool(reader, takes_max)
    return None


def fuse_batch_norm_gradient(y: Value, read_once: Container[Value]) -> Value | None:
    """Mark (x - mean) * (1 / sqrt(variance + eps)) * weight + bias, where the moments are x's."""
    match y:
        case Value(Map("add"), [Value(Map("multiply"), [standard, weight]), bias]):
            pass
        case _:
            return None
    match standard:
        case Value(
            Map("multiply"),
            [
                Value(Map("subtract"), [x, Value(Moments(group), result=0) as mean]),
                Value(Map("divide"), [Value(Number(1)), Value(Map("sqrt"), [padded])]) as inverse,
            ],
        ):
            pass
        case _:
            return None
    match padded:
        case Value(Map("add"), [Value(Moments() as op, [of], result=1), Value(Number())]):
            is_of_x = op == mean.op and x is of is mean.inputs[0]
            if is_of_x and weight.shape == bias.shape == mean.shape:
                return Value(Normalized(group), (y, x, standard, inverse, weight, bias), y.shape)
    return None


def _unmark(y: Value, read_once: Container[Value]) -> Value | None:
    return y.inputs[0] if isinstance(y.op, Normalized) else None


def sum_before_unpool(y: Value, read_once: Container[Value]) -> Value | None:
    """A pool's gradient only spreads values out, so a bias's gradient can sum the smaller image."""
    match y:
        case Value(MeanPixels(), [Value(Unpool(window), [small, *choice]) as spread]):
            height, width = window.reach
            is_inside = height <= spread.shape[0] and width <= spread.shape[1]
            if choice or (is_inside and not window.top and not window.left):
                return small.mean("pixels") * (small.pixels / spread.pixels)
    return None


FOLDS: tuple[Rewrite, ...] = (bias_in_product, fold_into_weights)
FORWARD = (
    *FOLDS,
    interpolate_bins,
    multiply_constants_once,
    pool_before_activation,
    skip_unread_rows,
    fuse_batch_norm_gradient,
)
BACKWARD: tuple[Rewrite, ...] = (sum_before_unpool,)
ALL = (*FORWARD, *BACKWARD)


def rewritten(outputs: Sequence[Value], rewrites: Sequence[Rewrite]) -> list[Value]:
    """Return the outputs after each rewrite in turn has gone over the graph, inputs first."""
    order, read_once = _surveyed(outputs)
    for rewrite in rewrites:
        if all(rewrite(value, read_once) is None for value in order):
            continue
        was_read_once = frozenset(read_once)
        new: dict[Value, Value] = {}
        for old in order:
            value = replace(old, inputs=tuple(new[x] for x in old.inputs))
            better = rewrite(value, read_once)
            new[old] = value if better is None else better
            if old in was_read_once:
                read_once.add(new[old])
            else:
                read_once.discard(new[old])
        outputs = [new[value] for value in outputs]
        order, read_once = _surveyed(outputs)
    return list(outputs)


def _surveyed(outputs: Sequence[Value]) -> tuple[list[Value], set[Value]]:
    """Return the graph's values, inputs first, and those of them that have only one reader."""
    order = ordered(outputs)
    readers = Counter([*outputs, *(x for value in order for x in value.inputs)])
    return order, {value for value in order if readers[value] == 1}


def optimized(
    sinks: Sequence[Value], loss: Value | None = None, rewrites: Container[Rewrite] = ALL
) -> list[Value]:
    """Return the rewritten sinks, followed by sinks that write the gradient of any `loss`."""
    forward = [rewrite for rewrite in FORWARD if rewrite in rewrites]
    backward = [rewrite for rewrite in BACKWARD if rewrite in rewrites]
    if loss is None:
        return rewritten(sinks, [*forward, _unmark])
    loss, *sinks = rewritten([loss, *sinks], forward)
    return rewritten([*sinks, *gradients(loss)], [_unmark, *backward])
