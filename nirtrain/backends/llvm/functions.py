"""Mathematics with the same bits on every processor: no approximate instruction, no library."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nirtrain.backends import special
from nirtrain.backends.llvm.values import F32, F64, Float, Integer

LN2_HIGH = 0.693145751953125
LN2_LOW = 1.4286068203094173e-06
SIGN_BIT = -(2**31)
ROUNDER = 1.5 * 2**23
"""A number that, added to a float, leaves its nearest integer in the low bits of the sum."""


@special.exp.register
def _exp(x: Float) -> Any:
    """Return e^x. It saturates beyond e^60, and is 0 below e^-60 so that no denormal arises."""
    clamped = (x > 60).choose(60, x)
    shifted = clamped.fma(1.4426950408889634, ROUNDER)
    twos = shifted - ROUNDER
    rest = twos.fma(-LN2_LOW, twos.fma(-LN2_HIGH, clamped))
    series = x.like(1 / 5040)
    for coefficient in 1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1, 1:
        series = series.fma(rest, coefficient)
    power_of_two = ((shifted.reinterpreted() + 127) << 23).reinterpreted()
    return (x < -60).choose(0, series * power_of_two)


@special.tanh.register
def _tanh(x: Float) -> Any:
    """Return m / (m + 2), where m = e^2x - 1 is summed so that nothing cancels near zero."""
    size = np.abs(x)
    size = (size > 10).choose(10, size)  # from here on the result rounds to 1
    shifted = size.fma(2 / math.log(2), ROUNDER)
    half_rest = (shifted - ROUNDER).fma(-math.log(2) / 2, size)
    series = x.like(2**7 / math.factorial(7))
    for power in 6, 5, 4, 3, 2, 1:
        series = series.fma(half_rest, 2**power / math.factorial(power))
    power_of_two = ((shifted.reinterpreted() + 127) << 23).reinterpreted()
    m = series.fma(half_rest * power_of_two, power_of_two - 1)
    sign = x.reinterpreted() & SIGN_BIT
    return ((m / (m + 2)).reinterpreted() | sign).reinterpreted()


@special.log.register
def _log(x: Float) -> Any:
    """Return log(x) for a positive x.

    With x = 2^twos * m and m near 1, it uses log(m) = 2 atanh((m - 1) / (m + 1)).
    """
    half_root_two = 0x3F3504F3
    bits = x.reinterpreted() + (0x3F800000 - half_root_two)
    twos = ((bits >> 23) - 127).converted()
    m = ((bits & 0x7FFFFF) + half_root_two).reinterpreted()
    s = (m - 1) / (m + 1)
    series = s * special.polynomial(s * s, 2 / 9, 2 / 7, 2 / 5, 2 / 3, 2)
    return twos.fma(LN2_HIGH, twos.fma(LN2_LOW, series)) + (x - x)  # the last term keeps a NaN


@special.bfloat16.register
def _bfloat16(x: Float) -> Any:
    bits = special.nearest_high_half(special.flushed(x, special.SMALLEST_FACTOR).reinterpreted())
    return (x == x).choose(bits.reinterpreted(), np.nan)


def normalized(stored: Integer | Float, offset: Float, scale: Float) -> Float:
    """Return (stored - offset) * scale. The subtraction has the precision of `offset`."""
    element = F64 if offset.raw.type == offset.with_lanes(F64) else F32
    result: Float = (stored.converted(element) - offset).converted() * scale
    return result


def row_number(index: Float, last: Integer) -> Integer:
    """Return `index` as an integer from 0 to `last`, so that none can reach outside a table."""
    most = last.converted()
    inside = (index > 0).choose((index < most).choose(index, most), 0)
    return type(last)(index.builder, index.builder.fptosi(inside.raw, last.raw.type))


@dataclass(frozen=True)
class Fold:
    """A reduction: the sum or, with `takes_max`, the maximum.

    `start` has the initial value of each result. With two results, the first is the index of the
    first maximum.
    """

    start: tuple[float, ...]
    takes_max: bool = False

    def term(self, place: Float, value: Float) -> list[Float]:
        return [place, value][-len(self.start) :]

    def combine(self, a: Sequence[Any], b: Sequence[Any]) -> list[Any]:
        if not self.takes_max:
            return [x + y for x, y in zip(a, b, strict=True)]
        if len(a) == 1:
            return [np.maximum(*a, *b)]
        place, best = a
        other_place, other = b
        wins = beats(other, best) | (~beats(best, other) & (other_place < place))
        return [wins.choose(other_place, place), wins.choose(other, best)]


def beats(value: Float, best: Float) -> Any:
    """Return whether `value` replaces `best`. A NaN wins, so that a divergence reaches the loss."""
    return ~(value <= best) & (best == best)


SUM = Fold((0.0,))
LARGEST = Fold((-np.inf,), takes_max=True)
FIRST_LARGEST = Fold((0.0, -np.inf), takes_max=True)
