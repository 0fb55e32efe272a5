"""Rounds factors to bfloat16 and packs them in pairs.

A pair holds two neighbouring terms of a sum in the 32 bits of a float, the earlier in the low half.

`vdpbf16ps` multiplies such pairs at the rate of FMA. It gives the bits of two FMAs, the later term
first, except that it flushes denormals. None can arise here: a rounded factor is a multiple of
2^-63, and a sum starts from a multiple of 2^-126. So any CPU can give the same bytes.
"""

from llvmlite import ir

from nirtrain.backends.cpu.code import Code, Floats, Int
from nirtrain.backends.cpu.tape import Job, Ref, Times
from nirtrain.backends.cpu.target import LANES, MULTIPLIES_PAIRS, whole_vectors
from nirtrain.backends.llvm.values import Float, Integer, intrinsic_call
from nirtrain.backends.special import SMALLEST_FACTOR, bfloat16, flushed

SMALLEST_START = 2.0**-103
HALVES = ir.VectorType(ir.IntType(16), 2 * LANES)


def _both_terms(a: Float, b: Float, total: Float) -> Float:
    operands = total.raw, a.reinterpreted().raw, b.reinterpreted().raw
    name = "llvm.x86.avx512bf16.dpbf16ps.512"
    return Float(a.builder, intrinsic_call(a.builder, name, total.raw.type, *operands))


def _high_term(a: Float, b: Float, total: Float) -> Float:
    x, y = ((each.reinterpreted() & -0x10000).reinterpreted() for each in (a, b))
    return Float.fma(x, y, total)


STEPS = [(0, _both_terms)] if MULTIPLIES_PAIRS else [(0, _high_term), (-2, _high_term)]
"""A product's steps for each pair: the byte offset of its loads, and its multiply-add.

Loading a pair once and splitting it would take more registers than AVX2 has.
"""


def _rounded(a: Float, b: Float, order: list[int]) -> Float:
    """Round the 32 lanes of `a` and `b` to bfloat16, and pack them in the given `order`."""
    builder = a.builder
    if MULTIPLIES_PAIRS:
        operands = (flushed(x, SMALLEST_FACTOR).raw for x in (b, a))
        name = "llvm.x86.avx512bf16.cvtne2ps2bf16.512"
        halves = Integer(builder, intrinsic_call(builder, name, HALVES, *operands))
        return Float(builder, builder.bitcast(halves.shuffled(halves, order).raw, a.raw.type))
    low, high = (bfloat16(a.shuffled(b, order[half::2])).reinterpreted() for half in (0, 1))
    pairs: Float = ((low >> 16) | high).reinterpreted()
    return pairs


def pair_kernel(
    code: Code,
    count: Int,
    rows: Int,
    width: Int,
    source: Floats,
    source_step: Int,
    source_line: Int,
    out: Floats,
    out_step: Int,
    out_line: Int,
    *,
    down: bool,
) -> None:
    interleaved = [lane + half for lane in range(LANES) for half in (0, LANES)]
    for item in code.range(0, count):
        for row in code.range(0, rows, 2 if down else 1):
            x = source + item * source_step + row * source_line
            y = out + item * out_step + (row >> int(down)) * out_line
            if down:
                has_next = row + 1 < rows
                below = x + has_next.choose(source_line, 0)
                for i in code.range(0, width, LANES):
                    y[i] = _rounded(x[i], has_next.choose(below[i], 0), interleaved)
                continue
            full = width & (-2 * LANES)
            for i in code.range(0, full, 2 * LANES):
                y[i >> 1] = _rounded(x[i], x[i + LANES], sorted(interleaved))
            with code.when(full < width):
                a, b = (x.load_some(i, (width - i).first_lanes()) for i in (full, full + LANES))
                y[full >> 1] = _rounded(a, b, sorted(interleaved))


Lines = tuple[Ref, int, int]
"""The address of some rows, the step from item to item, and the step from row to row."""


def pair(
    job: Job, source: Lines, out: Lines, size: tuple[int, int], down: bool, count: int = 1
) -> None:
    """Round `count` matrices of `size` for each item, and pair neighbours in a row or `down` a
    column.

    An odd one out is paired with a zero. Whole vectors are written.
    """
    rows, width = size
    if down:
        source_end = (rows - 1) * source[2] + whole_vectors(width)
        out_end = (rows - 1) // 2 * out[2] + width
    else:
        source_end = (rows - 1) * source[2] + width
        out_end = (rows - 1) * out[2] + whole_vectors(-(-width // 2))
    arguments: list[Ref | int] = []
    for (ref, step, line), end in (source, source_end), (out, out_end):
        arguments += ref.spanning((count - 1) * step + end), step, line
    job.call(pair_kernel, Times(count), rows, width, *arguments, down=down)
    job.cost += 4 * count * rows * whole_vectors(width) / LANES
