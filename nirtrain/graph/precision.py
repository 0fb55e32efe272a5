"""Chooses the products that gain by being done in bfloat16 or in integers.

Only shapes decide, so every back end and every CPU rounds the same ones.
"""

from collections.abc import Mapping
from dataclasses import replace

from nirtrain.backends.integers import UsualInput
from nirtrain.backends.window import POINT, Window
from nirtrain.graph.ops import Conv
from nirtrain.graph.value import Value, Varies, ordered

FEWEST_INTEGER_WEIGHTS = 1000
"""With fewer weights, rounding a pixel takes longer than multiplying it."""

FEWEST_COLUMNS = 24
FEWEST_TERMS = 16
"""A product with fewer columns, or with shorter sums, does not repay rounding its factors."""

SMALLEST = 10_000
"""The fewest multiplications for each sample that are done in bfloat16."""

FEWEST_ROWS = 48
"""Learned weights are rounded again in every step. That takes this many rows to repay."""


def rounds_conv(weight: Value, window: Window, samples: int) -> bool:
    """Return whether a convolution is done in bfloat16.

    For fixed weights the batch size plays no part, so that it cannot change a prediction.
    """
    # Winograd's method saves more, and would magnify the rounding.
    if window.groups > 1 or window.stride == 1 < window.size:
        return False
    if weight.channels < FEWEST_COLUMNS or weight.pixels < FEWEST_TERMS:
        return False
    is_paid_for = weight.varies == Varies.NEVER or samples * window.places >= FEWEST_ROWS
    return is_paid_for and weight.size * window.places >= SMALLEST


def rounds_gradients(x: Value, weight: Value, window: Window, samples: int) -> bool:
    """Return whether a product's gradients are done in bfloat16. Only a dense layer's can be."""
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
