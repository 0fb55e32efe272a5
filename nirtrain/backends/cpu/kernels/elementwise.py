"""Kernels that apply a formula to every element, and store its results or sum them over pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nirtrain.backends.cpu.code import Code, Floats, Int, Rest, Table
from nirtrain.backends.cpu.kernels.interleaving import interleaved, is_slow
from nirtrain.backends.cpu.tape import Job, Ref, Times
from nirtrain.backends.cpu.target import LANES, SUMS_IN_REGISTERS, whole_vectors
from nirtrain.backends.llvm.code import Variable
from nirtrain.backends.special import chance, identity
from nirtrain.backends.trace import Trace, trace

Sizes = tuple[Times | int, Times | int, Times | int]
"""The numbers of samples, pixels and channels."""

IDENTITY = trace(identity, 1)

INTERLEAVED = 4 if SUMS_IN_REGISTERS > 16 else 2
"""The number of vectors that a slow formula works on at once."""

PIXELS_IN_RUN = 64
"""A long sum is made of runs of this many terms, which keeps its rounding error small."""


@dataclass(frozen=True)
class Operand:
    ref: Ref
    sample_step: int = 0
    pixel_step: int = 0
    is_scalar: bool = False
    """Whether one number is broadcast over all the channels."""


class Stream:
    """An `Operand` inside a kernel.

    `scalar` is "sample" or "pixel" if the operand has one number for each, and is otherwise empty.
    """

    def __init__(self, rest: Rest, scalar: str = "") -> None:
        self._start = Floats(rest.take())
        self._step = rest.take()
        self._pitch = rest.take()
        self.scalar = scalar

    def row(self, sample: Int, pixel: Int | int = 0) -> Any:
        pixel = 0 if self.scalar == "sample" else pixel
        return self._start + sample * self._step + self._pitch * pixel


def map_kernel(
    code: Code,
    samples: Int,
    pixels: Int,
    channels: Int,
    rest: Rest,
    *,
    formula: Trace,
    scalars: tuple[str, ...],
    at_once: int,
) -> None:
    """Apply the formula to `at_once` vectors at a time, and then to any that are left."""
    inputs = [Stream(rest, x) for x in scalars]
    outputs = [Stream(rest) for _ in formula.results]
    stride = at_once * LANES
    done = channels & -stride if at_once > 1 else code.int(0)
    for sample in code.range(0, samples):
        fixed = {x: x.row(sample).spread() for x in inputs if x.scalar == "sample"}
        for pixel in code.range(0, pixels):
            rows = {x: x.row(sample, pixel) for x in inputs + outputs}
            fixed |= {x: rows[x].spread() for x in inputs if x.scalar == "pixel"}
            for first in code.range(0, done, stride) if at_once > 1 else ():
                some = [first + lane for lane in range(0, stride, LANES)]
                operands = [[fixed.get(x) or rows[x][at] for x in inputs] for at in some]
                for channel, results in zip(some, interleaved(formula, operands), strict=True):
                    for out, y in zip(outputs, results, strict=True):
                        rows[out][channel] = y
            for channel in code.range(done, channels, LANES):
                values = [fixed.get(x) or rows[x][channel] for x in inputs]
                mask = (channels - channel).first_lanes()
                for out, y in zip(outputs, formula(values, code.zeros.like), strict=True):
                    rows[out][channel] = mask.choose(y, 0)


def sum_kernel(
    code: Code,
    samples: Int,
    pixels: Int,
    channels: Int,
    divisor: Int,
    resume: Int,
    rest: Rest,
    *,
    formula: Trace,
    scalars: tuple[str, ...],
) -> None:
    inputs = [Stream(rest, x) for x in scalars]
    outputs = [Stream(rest) for _ in formula.results]
    divisors = divisor.in_lanes().converted()
    for sample in code.range(0, samples):
        for channel in code.range(0, channels, LANES):
            targets = [out.row(sample) + channel for out in outputs]
            sums = [Variable((resume > 0).choose(target[0], 0)) for target in targets]
            for first in code.range(0, pixels, PIXELS_IN_RUN):
                runs = [Variable(code.zeros) for _ in targets]
                for pixel in code.range(first, (first + PIXELS_IN_RUN).at_most(pixels)):
                    rows = {x: x.row(sample, pixel) for x in inputs}
                    values = [rows[x].spread() if x.scalar else rows[x][channel] for x in inputs]
                    for run, term in zip(runs, formula(values, code.zeros.like), strict=True):
                        run.value += term
                for total, run in zip(sums, runs, strict=True):
                    total.value += run.value
            for target, total in zip(targets, sums, strict=True):
                target[0] = (channels - channel).first_lanes().choose(total.value / divisors, 0)


def _scalar_kind(operand: Operand) -> str:
    if not operand.is_scalar:
        return ""
    return "pixel" if operand.pixel_step else "sample"


def _call(
    job: Job,
    kernel: Any,
    sizes: tuple[Times | int, ...],
    formula: Trace,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
    **variant: int,
) -> None:
    pixels, channels = (size.factor if isinstance(size, Times) else size for size in sizes[1:3])
    arguments: list[Ref | int] = []
    for operand in *inputs, *outputs:
        width = 1 if operand.is_scalar else whole_vectors(channels)
        ref = operand.ref.spanning((pixels - 1) * operand.pixel_step + width)
        arguments += ref, operand.sample_step, operand.pixel_step
    scalars = tuple(_scalar_kind(x) for x in inputs)
    job.call(kernel, *sizes, *arguments, formula=formula, scalars=scalars, **variant)
    job.cost += pixels * whole_vectors(channels) / LANES * 2 * (len(inputs) + len(outputs))


def apply(
    job: Job,
    formula: Trace,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
    sizes: Sizes,
) -> None:
    """Record `outputs = formula(*inputs)`. The outputs get zeros beyond their last channel."""
    is_long = isinstance(sizes[2], Times) or sizes[2] >= INTERLEAVED * LANES
    at_once = INTERLEAVED if is_long and is_slow(formula) else 1
    _call(job, map_kernel, sizes, formula, inputs, outputs, at_once=at_once)


def sum_pixels(
    job: Job,
    formula: Trace,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
    sizes: Sizes,
    divisor: int = 1,
    resume: Times | int = 0,
) -> None:
    """Record each sample's sum of the formula over its pixels, divided by `divisor`.

    With `resume`, the sums start from what the outputs hold.
    """
    _call(job, sum_kernel, (*sizes, divisor, resume), formula, inputs, outputs)


def uniform_kernel(
    code: Code,
    samples: Int,
    pixels: Int,
    channels: Int,
    keys: Table,
    salt: Int,
    out: Floats,
    step: Int,
    pitch: Int,
) -> None:
    for sample in code.range(0, samples):
        key = keys[sample].in_lanes()
        for pixel in code.range(0, pixels):
            for channel in code.range(0, channels, LANES):
                draws = chance((pixel * channels + channel).counting(), salt.in_lanes(), key)
                mask = (channels - channel).first_lanes()
                out[sample * step + pixel * pitch + channel] = mask.choose(draws, 0)
