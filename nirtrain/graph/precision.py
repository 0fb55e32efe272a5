"""Which products are done in bfloat16 or in integers: those that gain by it.

Only shapes decide, so every back end and every CPU rounds the same ones.
"""

from collections.abc import Mapping
from dataclasses import replace

from nirtrain.backends.integers import UsualInput
from nirtrain.backends.window import POINT, Window
from nirtrain.graph.ops import Conv
from nirtrain.graph.value import Value, Varies, ordered

FEWEST_INTEGER_WEIGHTS = 1000
"""With fewer, rounding a pixel takes longer than multiplying it."""

FEWEST_COLUMNS, FEWEST_TERMS = 24, 16
"""Of a result and of its sums: rounding a factor must pay for itself."""

SMALLEST = 10_000
"""Multiplications for each sample."""

FEWEST_ROWS = 48
"""Of a pass's result, for learned weights, as they are rounded again in every step."""


def rounds_conv(weight: Value, window: Window, samples: int) -> bool:
    """Fixed weights take no account of the batch, so that a prediction does not either."""
    # Winograd's method saves more, and would magnify the rounding.
    if window.groups > 1 or window.stride == 1 < window.size:
        return False
    if weight.channels < FEWEST_COLUMNS or weight.pixels < FEWEST_TERMS:
        return False
    is_paid_for = weight.varies == Varies.NEVER or samples * window.places >= FEWEST_ROWS
    return is_paid_for and weight.size * window.places >= SMALLEST


def rounds_gradients(x: Value, weight: Value, window: Window, samples: int) -> bool:
    """Only a dense layer's are rounded."""
    return window == POINT and x.pixels == 1 and rounds_conv(weight, window, samples)


def integer_products(output: Value) -> list[Value]:
    """Return the convolutions behind `output` that gain by integers."""
    return [
        value
        for value in ordered([output])
        if isinstance(value.op, Conv) and _gains_by_integers(value.inputs[1], value.op.window)
    ]


def _gains_by_integers(weight: Value, window: Window) -> bool:
    if window.groups > 1 or window.dilation > 1:
        return False
    # A product with one output pixel is little work, and no mean evens out its errors.
    return window.places > 1 and weight.size >= FEWEST_INTEGER_WEIGHTS


def with_integers(output: Value, usual_inputs: Mapping[Value, UsualInput]) -> Value:
    """Return `output`, with those convolutions done in integers. Their weights must be fixed."""
    new: dict[Value, Value] = {}
    for old in ordered([output]):
        op = old.op
        if isinstance(op, Conv) and old in usual_inputs:
            op = replace(op, usual_input=usual_inputs[old])
        new[old] = replace(old, op=op, inputs=tuple(new[x] for x in old.inputs))
    return new[output]
