"""Kernels that round a product's input to bytes, as `integers.rounded_input` defines.

Beside the bytes they write each range's step and, one vector later, its zero: the byte that stands
for 0. A value that is not finite makes the step a NaN, and so too the product's outputs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nirtrain.backends.cpu.code import Code, Floats, Int, Table, Vectors
from nirtrain.backends.cpu.kernels.words import I8
from nirtrain.backends.cpu.target import LANES
from nirtrain.backends.integers import INPUT_STEPS, SMALLEST_RANGE
from nirtrain.backends.llvm.code import Variable
from nirtrain.backends.llvm.functions import ROUNDER
from nirtrain.backends.llvm.values import Float, Integer, Unsigned

RANGE_FLOATS = 2 * LANES
"""The room for the steps and the zeros of `LANES` ranges."""


def _larger(a: Integer, b: Integer) -> Any:
    return (a > b).choose(a, b)


class Extremes:
    """The highest and the lowest value that each lane has seen, or zero.

    Floats are compared by their bits, where a NaN is more extreme than any number. The highest
    has the largest bits as a signed integer, and the lowest as an unsigned one.
    """

    def __init__(self, code: Code) -> None:
        self.high = Variable(code.zeros.reinterpreted())
        self.low = Variable(_unsigned(-code.zeros))

    def see(self, x: Float) -> None:
        self.high.value = _larger(self.high.value, x.reinterpreted())
        self.low.value = _larger(self.low.value, _unsigned(x))


def _unsigned(x: Float) -> Unsigned:
    return Unsigned(x.builder, x.reinterpreted().raw)


def _largest_of_each(vectors: list[Integer]) -> Integer:
    """Return a vector whose lane `i` is the largest lane of `vectors[i]`."""
    span = LANES
    while len(vectors) > 1:
        # Each vector holds runs of `span` lanes. Two vectors become one, of runs half as long.
        span //= 2
        halves = [lane + LANES - span if lane & span else lane for lane in range(LANES)]
        others = [lane + span for lane in halves]
        count = len(vectors) // 2
        pairs = zip(vectors[:count], vectors[count:], strict=True)
        vectors = [_larger(a.shuffled(b, halves), a.shuffled(b, others)) for a, b in pairs]
    return vectors[0]


def _largest_in_every_lane(vector: Integer) -> Integer:
    for half in 8, 4, 2, 1:
        partners = [lane ^ half for lane in range(LANES)]
        vector = _larger(vector, vector.shuffled(vector, partners))
    return vector


@dataclass(frozen=True)
class Rounding:
    """Turns floats into bytes."""

    factor: Float
    shift: Float
    """The zero plus `ROUNDER`, which leaves the nearest integer in a sum's lowest byte."""

    def __call__(self, x: Any) -> Integer:
        bits = (x * self.factor + self.shift).reinterpreted()
        return Integer(bits.builder, bits.builder.trunc(bits.raw, bits.with_lanes(I8)))


def _write_ranges(ranges: Floats, high: Integer, low: Integer) -> Rounding:
    extent = high.reinterpreted() - low.reinterpreted() + SMALLEST_RANGE
    factor = INPUT_STEPS / extent
    zero = np.rint(-low.reinterpreted() * factor)
    ranges[0] = extent * (1 / INPUT_STEPS) + (extent - extent)  # an infinity becomes a NaN
    ranges[LANES] = zero
    return Rounding(factor, zero + ROUNDER)


def quantize_pixels_kernel(
    code: Code,
    samples: Int,
    count: Int,
    channels: Int,
    all_x: Floats,
    x_step: Int,
    places: Table,
    balance: Floats,
    all_out: Floats,
    out_step: Int,
    out_pitch: Int,
    all_ranges: Floats,
    ranges_step: Int,
) -> None:
    """Give each pixel at `places` a range of its own. A vector of ranges is found at once."""
    highs = code.scratch(LANES)
    lows = code.scratch(LANES)
    factors = code.scratch(1)
    shifts = code.scratch(1)
    for lane in code.range(0, LANES):
        highs[lane * LANES] = lows[lane * LANES] = code.zeros
    for sample in code.range(0, samples):
        x = all_x + sample * x_step
        out = Vectors((all_out + sample * out_step).address, "uint8")
        for first in code.range(0, count, LANES):
            some = (count - first).at_most(LANES)
            for lane in code.range(0, some):
                pixel = x + places[first + lane]
                extremes = Extremes(code)
                for channel in code.range(0, channels, LANES):
                    extremes.see(pixel[channel] * balance[channel])
                highs[lane * LANES] = extremes.high.value.reinterpreted()
                lows[lane * LANES] = extremes.low.value.reinterpreted()

            starts = range(0, LANES * LANES, LANES)
            high = _largest_of_each([highs[at].reinterpreted() for at in starts])
            low = _largest_of_each([_unsigned(lows[at]) for at in starts])
            roundings = _write_ranges(all_ranges + sample * ranges_step + 2 * first, high, low)
            factors[0] = roundings.factor
            shifts[0] = roundings.shift

            for lane in code.range(0, some):
                pixel = x + places[first + lane]
                target = out + (first + lane) * out_pitch
                rounding = Rounding(factors.spread(lane), shifts.spread(lane))
                for channel in code.range(0, channels, LANES):
                    target[channel] = rounding(pixel[channel] * balance[channel])


def quantize_images_kernel(
    code: Code,
    samples: Int,
    count: Int,
    length: Int,
    all_x: Floats,
    x_step: Int,
    runs: Table,
    balance: Floats,
    all_out: Floats,
    out_step: Int,
    out_runs: Table,
    ranges: Floats,
    ranges_step: Int,
) -> None:
    """Give each image one range, and write it onto a canvas of its zero.

    An image is `count` runs of `length` floats. The bytes just after a run become zeros too.
    """
    full = length & -LANES
    tail = (length - full).first_lanes()

    def each_vector(x: Floats, use: Callable[[Int, Float], None]) -> None:
        for at in code.range(0, full, LANES):
            use(at, x[at] * balance[at])
        with code.when(full < length):
            use(full, x.load_some(full, tail) * balance[full])

    for sample in code.range(0, samples):
        x = all_x + sample * x_step
        extremes = Extremes(code)
        for run in code.range(0, count):
            each_vector(x + runs[run], lambda _, value: extremes.see(value))  # noqa: B023
        high = _largest_in_every_lane(extremes.high.value)
        low = _largest_in_every_lane(extremes.low.value)
        rounding = _write_ranges(ranges + sample * ranges_step, high, low)

        canvas = all_out + sample * out_step
        four_zeros = (rounding.shift.reinterpreted() & 0xFF) * 0x01010101
        for at in code.range(0, out_step, LANES):
            canvas[at] = four_zeros.reinterpreted()
        for run in code.range(0, count):
            out = Vectors(canvas.address + out_runs[run], "uint8")
            each_vector(x + runs[run], lambda at, value: out.__setitem__(at, rounding(value)))  # noqa: B023
