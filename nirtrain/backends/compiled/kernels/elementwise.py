"""A formula over samples, pixels and channels: its results stored, or summed over the pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nirtrain.backends.base import Formula
from nirtrain.backends.compiled.code import Code, Floats, Rest, Table, Variable
from nirtrain.backends.compiled.tape import Job, Ref, Times
from nirtrain.backends.compiled.target import LANES, whole_vectors
from nirtrain.backends.compiled.values import WORDS, Int, Vector, Words
from nirtrain.backends.special import as_float, chance

Sizes = tuple[Times | int, Times | int, Times | int]
"""Samples, pixels and channels."""


@dataclass(frozen=True)
class Operand:
    ref: Ref
    sample_step: int = 0
    pixel_step: int = 0
    is_scalar: bool = False
    """One number for each sample, and not one for each channel."""


def _operands(rest: Rest, count: int) -> list[tuple[Floats, Int, Int]]:
    return [(Floats(rest.take()), rest.take(), rest.take()) for _ in range(count)]


def _results(formula: Formula, values: Sequence[Vector]) -> tuple[Vector, ...]:
    results: Any = formula(*values)
    return results if isinstance(results, tuple) else (results,)


def map_kernel(
    code: Code,
    samples: Int,
    pixels: Int,
    channels: Int,
    rest: Rest,
    *,
    formula: Formula,
    scalars: tuple[bool, ...],
    results: int,
) -> None:
    inputs, outputs = _operands(rest, len(scalars)), _operands(rest, results)
    for sample in code.range(0, samples):
        fixed = [
            start.spread(sample * step) if is_scalar else None
            for (start, step, _), is_scalar in zip(inputs, scalars, strict=True)
        ]
        for pixel in code.range(0, pixels):
            rows = [
                start + sample * step + pixel * pitch for start, step, pitch in inputs + outputs
            ]
            for channel in code.range(0, channels, LANES):
                values = [x or row[channel] for x, row in zip(fixed, rows, strict=False)]
                real = (channels - channel).first_lanes()
                for row, y in zip(rows[len(inputs) :], _results(formula, values), strict=True):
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
    formula: Formula,
    scalars: tuple[bool, ...],
    results: int,
) -> None:
    inputs, outputs = _operands(rest, len(scalars)), _operands(rest, results)
    divisors = as_float(divisor.spread())
    for sample in code.range(0, samples):
        for channel in code.range(0, channels, LANES):
            targets = [start + sample * step + channel for start, step, _ in outputs]
            sums = [Variable((resume > 0).choose(target[0], 0)) for target in targets]
            # Summing short runs first keeps the rounding of a long sum small.
            for first in code.range(0, pixels, 64):
                runs = [Variable(code.zeros) for _ in targets]
                for pixel in code.range(first, (first + 64).at_most(pixels)):
                    values = [
                        start.spread(sample * step)
                        if is_scalar
                        else start[sample * step + pixel * pitch + channel]
                        for (start, step, pitch), is_scalar in zip(inputs, scalars, strict=True)
                    ]
                    for run, term in zip(runs, _results(formula, values), strict=True):
                        run.value += term
                for total, run in zip(sums, runs, strict=True):
                    total.value += run.value
            for target, total in zip(targets, sums, strict=True):
                target[0] = total.value / divisors


def _call(
    job: Job,
    kernel: Any,
    sizes: tuple[Times | int, ...],
    formula: Formula,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
) -> None:
    pixels, channels = (size.factor if isinstance(size, Times) else size for size in sizes[1:3])
    arguments: list[Ref | int] = []
    for operand in *inputs, *outputs:
        extent = (pixels - 1) * operand.pixel_step + whole_vectors(channels)
        ref = operand.ref.spanning(1 if operand.is_scalar else extent)
        arguments += ref, operand.sample_step, operand.pixel_step
    scalars = tuple(operand.is_scalar for operand in inputs)
    job.call(kernel, *sizes, *arguments, formula=formula, scalars=scalars, results=len(outputs))
    job.cost += pixels * whole_vectors(channels) / LANES * 2 * (len(inputs) + len(outputs))


def apply(
    job: Job,
    formula: Formula,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
    sizes: Sizes,
) -> None:
    """Outputs get zeros beyond the last channel."""
    _call(job, map_kernel, sizes, formula, inputs, outputs)


def sum_pixels(
    job: Job,
    formula: Formula,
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
    lanes = Words(salt.builder, WORDS(list(range(LANES))))
    for sample in code.range(0, samples):
        key = keys[sample].spread()
        for pixel in code.range(0, pixels):
            for channel in code.range(0, channels, LANES):
                index = lanes + (pixel * channels + channel).spread()
                out[sample * step + pixel * pitch + channel] = chance(index, salt.spread(), key)
