"""The matrix product for a left operand that is mostly zeros, such as a max-pool's gradient.

For each row m and each k where a[m, k] is not zero, the patch of `b` at b_rows[k] is multiplied by
a[m, k] and added to the patch of `out` at out_rows[m]. A patch is `lines` x `vectors` vectors.
"""

from dataclasses import dataclass

from nirtrain.backends.cpu.code import Code, Floats, Int, Longs, Table, nonzero_bits
from nirtrain.backends.cpu.driver import FIRST
from nirtrain.backends.cpu.tape import (
    ITEMS,
    Job,
    Offsets,
    Ref,
    grid,
    per_sample,
    per_thread,
)
from nirtrain.backends.cpu.target import LANES, SUMS_IN_REGISTERS, whole_vectors
from nirtrain.backends.cutting import runs
from nirtrain.backends.llvm.code import Variable

WORD = 64
"""The nonzero k are found this many at a time, as the bits of an integer."""

MOST_VECTORS = 20
"""The largest patch of one call, in vectors."""

CACHED_BLOCK = 8192
"""The number of floats that stay in the first-level cache."""

NONZERO_COST = 0.3
"""The cost for each vector of a patch and each k, whether a[m, k] is zero or not."""


def sparse_kernel(
    code: Code,
    samples: Int,
    row_count: Int,
    depth: Int,
    all_a: Floats,
    a_step: Int,
    a_line: Int,
    all_b: Floats,
    b_step: Int,
    b_line: Int,
    b_rows: Int,
    all_out: Floats,
    out_step: Int,
    out_line: Int,
    out_rows: Table,
    masks: Longs,
    *,
    lines: int,
    vectors: int,
    is_even: bool,
) -> None:
    """`b_rows` is the address of a table or, if `is_even`, the distance between the patches.

    A load from a table would slow the inner loop by a fifth.
    """
    patch = [(line, LANES * vector) for line in range(lines) for vector in range(vectors)]
    piece_size = _even_share(len(patch), SUMS_IN_REGISTERS)
    words = (depth + WORD - 1) >> 6
    for sample in code.range(0, samples):
        b = all_b + sample * b_step
        out = all_out + sample * out_step
        # Finding all the bits first lets the loop over them recover sooner from a misprediction.
        for row in code.range(0, row_count):
            a = all_a + sample * a_step + row * a_line
            for word in code.range(0, words):
                bits = Variable(code.int(0))
                for k in range(0, WORD, LANES):
                    is_real = word * WORD + k < depth
                    found = nonzero_bits(a[is_real.choose(word * WORD + k, 0)]) << k
                    bits.value |= is_real.choose(found, 0)
                masks[row * words + word] = bits.value
        for row in code.range(0, row_count):
            a = all_a + sample * a_step + row * a_line
            if is_even:
                with code.when(row < depth):  # the next block arrives while this one is in use
                    for line, lane in patch:
                        (b + b_step + row * b_rows + line * b_line + lane).prefetch(level=2)
            targets = [out + out_rows[row] + line * out_line for line in range(lines)]
            for first in range(0, len(patch), piece_size):
                piece = patch[first : first + piece_size]
                sums = [Variable(targets[line][lane]) for line, lane in piece]
                for word in code.range(0, words):
                    bits = Variable(masks[row * words + word])
                    for remaining in code.until_zero(bits):
                        k = word * WORD + remaining.lowest_bit()
                        bits.value = remaining & (remaining - 1)
                        x = a.spread(k)
                        source = b + (k * b_rows if is_even else Table(b_rows)[k])
                        for (line, lane), total in zip(piece, sums, strict=True):
                            total.value = x.fma((source + line * b_line)[lane], total.value)
                for (line, lane), total in zip(piece, sums, strict=True):
                    targets[line][lane] = total.value


@dataclass(frozen=True)
class Patches:
    """An address, the offset from it of each patch, and the distance between a patch's lines."""

    ref: Ref
    corners: Offsets
    line: int


def sparse_product(
    job: Job, a: Ref, a_line: int, b: Patches, out: Patches, size: tuple[int, int]
) -> None:
    """Record the product for patches of `size` (lines, floats). Rows of `a` must end in zeros."""
    all_lines = size[0]
    all_vectors = -(-size[1] // LANES)
    vectors = _even_share(all_vectors, MOST_VECTORS)
    lines = _even_share(all_lines, MOST_VECTORS // vectors)
    rows = len(out.corners.each)
    depth = len(b.corners.each)
    for line in range(0, all_lines, lines):
        for vector in range(0, all_vectors, vectors):
            shape = min(lines, all_lines - line), min(vectors, all_vectors - vector)
            arguments: list[Ref | Offsets | int] = []
            for side in b, out:
                extent = side.corners.last + (shape[0] - 1) * side.line + shape[1] * LANES
                start = side.ref + line * side.line + vector * LANES
                step = start.step if start.variable == FIRST else 0
                arguments += start.spanning(extent), step, side.line, Offsets(side.corners.each)
            job.call(
                sparse_kernel,
                *(ITEMS, rows, depth),
                *(a.spanning((rows - 1) * a_line + whole_vectors(depth)), a.step, a_line),
                *arguments,
                per_thread(2 * rows * -(-depth // WORD)),
                lines=shape[0],
                vectors=shape[1],
                is_even=False,
            )
    job.cost += rows * all_lines * all_vectors * (depth * NONZERO_COST + 4)


def _even_share(count: int, most: int) -> int:
    """Return the size of the fewest equal pieces, of at most `most`, that cover `count`."""
    pieces = -(-count // most)
    return -(-count // pieces)


@dataclass(frozen=True)
class Strip:
    """The rows of a matrix, `step` floats apart. Each row is in pieces, `line` floats apart."""

    ref: Ref
    step: int
    line: int


def sparse_rows(
    job: Job, a: Ref, depth: int, density: float, b: Strip, out: Strip, size: tuple[int, int]
) -> None:
    """Add a @ b to `out`, which has a row for each item. `b` is read in cache-sized blocks."""
    lines, width = size
    block = max(CACHED_BLOCK // (lines * width) // LANES, 1) * LANES
    for first, blocks, rows in runs(depth, block):
        b_extent = (blocks * rows - 1) * b.step + (lines - 1) * b.line + width
        job.call(
            sparse_kernel,
            *(
                blocks,
                ITEMS,
                rows,
                (a + first).spanning(whole_vectors(blocks * rows)),
                block,
                a.step,
            ),
            *((b.ref + first * b.step).spanning(b_extent), block * b.step, b.line),
            b.step,
            *(out.ref.spanning((lines - 1) * out.line + width), 0, out.line, grid(step=out.step)),
            per_sample(whole_vectors(2 * -(-rows // WORD))),
            lines=lines,
            vectors=width // LANES,
            is_even=True,
        )
    job.cost += depth * lines * width / LANES * (density + 0.15)
