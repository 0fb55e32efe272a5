"""The methods of `Value` that are formulas of its other methods, and need no operation."""

from __future__ import annotations

from types import EllipsisType
from typing import TYPE_CHECKING, Literal

from nirtrain.errors import FormulaError

if TYPE_CHECKING:
    from nirtrain.graph.value import Value

Axis = Literal["pixels", "channels"]


def is_pixels(axis: object) -> bool:
    """Return whether the axis is the pixels, and refuse what is no axis."""
    if axis not in ("pixels", "channels"):
        raise FormulaError(f'the axis is "channels" or "pixels", not {axis!r}')
    return axis == "pixels"


def maximum(x: Value, other: Value | float) -> Value:
    return (x < other).where(other, x)


def minimum(x: Value, other: Value | float) -> Value:
    return (x > other).where(other, x)


def whole_power(x: Value, exponent: int) -> Value:
    """Raise to a power of 1 or more by repeated squaring, which suits negative numbers too."""
    if exponent == 1:
        return x
    half = whole_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def variance(x: Value, axis: Axis) -> Value:
    return ((x - x.mean(axis)) ** 2).mean(axis)


def largest_element(x: Value, axis: Axis) -> Value:
    """Return the largest element along an axis. Of several, the first gets the gradient."""
    if is_pixels(axis):
        by_channel = x.reshape((1, x.pixels, x.channels)).swap("channels")
        return largest_element(by_channel, "channels").reshape((1, 1, x.channels))
    index, _ = x.largest()
    is_first_largest = index.equals(list(range(x.channels)))
    return is_first_largest.where(x, 0).sum("channels")


def smallest_element(x: Value, axis: Axis) -> Value:
    return -largest_element(-x, axis)


def softmax(x: Value) -> Value:
    """Return the softmax over each pixel's channels."""
    powers = (x - x.largest()[1]).exp()
    return powers / powers.sum("channels")


def log_softmax(x: Value) -> Value:
    """Return the logarithm of the softmax, which is finite even where the softmax is 0."""
    shifted = x - x.largest()[1]
    return shifted - shifted.exp().sum("channels").log()


def some_channels(x: Value, index: object) -> Value:
    """Return some channels of every pixel, as in `x[..., :8]`."""
    match index:
        case (EllipsisType(), slice() as some):
            channels = range(x.channels)[some]
        case (EllipsisType(), int() as one):
            channels = range(x.channels)[one:][:1] if one >= -x.channels else range(0)
        case _:
            raise FormulaError("only channels can be sliced, as in x[..., :8]")
    if not channels:
        raise FormulaError(f"the slice holds none of the {x.channels} channels")
    starts = range(0, x.size, x.channels)
    flat = x.reshape((1, 1, x.size))
    picked = flat.pick(start + channel for start in starts for channel in channels)
    return picked.reshape((*x.shape[:2], len(channels)))
