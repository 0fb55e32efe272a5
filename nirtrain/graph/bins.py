"""The rewrite that spares a dense layer the product with an embedding's bins."""

from collections.abc import Container, Sequence

import numpy as np

from nirtrain.backends.window import POINT
from nirtrain.graph.ops import BinnedDense, Conv, Map, Number, Pick
from nirtrain.graph.parameter import Parameter
from nirtrain.graph.value import Value, Varies, constant, joined, ordered

STARTS = "bins.start"
"""The name of the parameter that says where bins start. Each number's bins are in rising order,
and one with a slope above 0 is full where the next one starts."""

FEWEST_BINS = 5
"""With fewer bins for each number, the plain product is as fast."""


def interpolate_bins(y: Value, read_once: Container[Value]) -> Value | None:
    """A number's bins are ones, then one fraction, then zeros. Their product with a weight is
    therefore an interpolation between two rows of the weight's running sums."""
    match y:
        case Value(
            Conv(window),
            [Value(Map("multiply"), [Value(Pick(channels), parts), gain]) as gained, weight, *bias],
        ):
            pass
        case _:
            return None
    is_joined = channels == tuple(range(sum(part.channels for part in parts)))
    if window != POINT or gained not in read_once or not is_joined:
        return None
    factors = _gain_and_scale(gain, weight)
    for place, part in enumerate(parts):
        found = _bins(part)
        if factors and found and place:
            picked, edges = found
            before, after = parts[:place], parts[place + 1 :]
            if _depend_on_learning([picked, *before]):
                return None
            return _binned_dense(before, after, picked, [*edges, *factors, weight, *bias], y)
    return None


def _binned_dense(
    before: Sequence[Value], after: Sequence[Value], picked: Value, weights: list[Value], y: Value
) -> Value | None:
    assert isinstance(picked.op, Pick)
    places, owners = np.unique(picked.op.channels, return_inverse=True)
    if len(owners) < FEWEST_BINS * len(places):
        return None
    numbers = picked.inputs[0].pick(places.tolist())
    op = BinnedDense(sum(part.channels for part in before), tuple(owners.tolist()))
    return joined([*before, *after]).then(op, y.shape, numbers, *weights)


def _bins(features: Value) -> tuple[Value, list[Value]] | None:
    """If these are bins, return each one's number, and their starts, slopes and means."""
    match features:
        case Value(
            Map("subtract"), [Value(Map("clip"), [ramp, Value(Number(0)), Value(Number(1))]), mean]
        ):
            pass
        case _:
            return None
    match ramp:
        case Value(
            Map("multiply"),
            [Value(Map("subtract"), [Value(Pick(), [_]) as picked, start]), slope],
        ):
            if isinstance(start.op, Parameter) and start.op.name.endswith(STARTS):
                return picked, [start, slope, mean]
    return None


def _gain_and_scale(gain: Value, weight: Value) -> tuple[Value, Value] | None:
    """Split the gain into a factor that is learned only if the weight is, and a fixed factor."""
    if gain.varies != weight.varies or gain.channels != weight.pixels:
        return None
    if gain.varies == Varies.NEVER or isinstance(gain.op, Parameter):
        return gain, constant(np.ones(gain.channels))
    match gain:
        case Value(Map("multiply"), [Value(Parameter()) as learned, scale]):
            if scale.varies == Varies.NEVER and scale.shape == learned.shape:
                return learned, scale
    return None


def _depend_on_learning(values: Sequence[Value]) -> bool:
    return any(value.varies == Varies.BY_STEP for value in ordered(values))
