"""A formula over samples, pixels and channels: its results stored, or summed over the pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nirtrain.backends.cpu.code import Code, Floats, Int, Rest, Table
from nirtrain.backends.cpu.tape import Job, Ref, Times
from nirtrain.backends.cpu.target import LANES, whole_vectors
from nirtrain.backends.llvm.code import Variable
from nirtrain.backends.special import chance, identity
from nirtrain.backends.trace import Trace, trace

Sizes = tuple[Times | int, Times | int, Times | int]
"""Samples, pixels and channels."""

IDENTITY = trace(identity, 1)


@dataclass(frozen=True)
class Operand:
    ref: Ref
    sample_step: int = 0
    pixel_step: int = 0
    is_scalar: bool = False
    """One number for all the channels."""


def _operands(rest: Rest, count: int) -> list[tuple[Floats, Int, Int]]:
    return [(Floats(rest.take()), rest.take(), rest.take()) for _ in range(count)]


def map_kernel(
    code: Code,
    samples: Int,
    pixels: Int,
    channels: Int,
    rest: Rest,
    *,
    formula: Trace,
    scalars: tuple[str, ...],
) -> None:
    inputs, outputs = _operands(rest, len(scalars)), _operands(rest, len(formula.results))
    for sample in code.range(0, samples):
        fixed = [
            start.spread(sample * step) if scalar == "for each sample" else None
            for (start, step, _), scalar in zip(inputs, scalars, strict=True)
        ]
        for pixel in code.range(0, pixels):
            rows = [
                start + sample * step + pixel * pitch for start, step, pitch in inputs + outputs
            ]
            spread = [
                row.spread() if scalar == "for each pixel" else x
                for x, row, scalar in zip(fixed, rows, scalars, strict=False)
            ]
            for channel in code.range(0, channels, LANES):
                values = [x or row[channel] for x, row in zip(spread, rows, strict=False)]
                real = (channels - channel).first_lanes()
                for row, y in zip(
                    rows[len(inputs) :], formula(values, code.zeros.like), strict=True
                ):
                    row[channel] = real.choose(y, 0)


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
    inputs, outputs = _operands(rest, len(scalars)), _operands(rest, len(formula.results))
    divisors = divisor.in_lanes().converted()
    for sample in code.range(0, samples):
        for channel in code.range(0, channels, LANES):
            targets = [start + sample * step + channel for start, step, _ in outputs]
            sums = [Variable((resume > 0).choose(target[0], 0)) for target in targets]
            # Summing short runs first keeps the rounding of a long sum small.
            for first in code.range(0, pixels, 64):
                runs = [Variable(code.zeros) for _ in targets]
                for pixel in code.range(first, (first + 64).at_most(pixels)):
                    values = [
                        start.spread(
                            sample * step + (pixel * pitch if scalar == "for each pixel" else 0)
                        )
                        if scalar
                        else start[sample * step + pixel * pitch + channel]
                        for (start, step, pitch), scalar in zip(inputs, scalars, strict=True)
                    ]
                    for run, term in zip(runs, formula(values, code.zeros.like), strict=True):
                        run.value += term
                for total, run in zip(sums, runs, strict=True):
                    total.value += run.value
            for target, total in zip(targets, sums, strict=True):
                target[0] = (channels - channel).first_lanes().choose(total.value / divisors, 0)


def _call(
    job: Job,
    kernel: Any,
    sizes: tuple[Times | int, ...],
    formula: Trace,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
) -> None:
    pixels, channels = (size.factor if isinstance(size, Times) else size for size in sizes[1:3])
    arguments: list[Ref | int] = []
    for operand in *inputs, *outputs:
        width = 1 if operand.is_scalar else whole_vectors(channels)
        ref = operand.ref.spanning((pixels - 1) * operand.pixel_step + width)
        arguments += ref, operand.sample_step, operand.pixel_step
    scalars = tuple(
        x.is_scalar * ("for each pixel" if x.pixel_step else "for each sample") for x in inputs
    )
    job.call(kernel, *sizes, *arguments, formula=formula, scalars=scalars)
    job.cost += pixels * whole_vectors(channels) / LANES * 2 * (len(inputs) + len(outputs))


def apply(
    job: Job,
    formula: Trace,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
    sizes: Sizes,
) -> None:
    """Outputs get zeros beyond the last channel."""
    _call(job, map_kernel, sizes, formula, inputs, outputs)


def sum_pixels(
    job: Job,
    formula: Trace,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
    sizes: Sizes,
    divisor: int = 1,
    resume: Times | int = 0,
) -> None:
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
                real = (channels - channel).first_lanes()
                out[sample * step + pixel * pitch + channel] = real.choose(draws, 0)
