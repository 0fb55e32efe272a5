"""The dense matrix product, which reads its operands through tables of offsets.

    out[out_rows[m] + n] = sum over k of a[rows[m] + columns[k]] * b[k, n]

Dense layers, convolutions and their gradients differ only in the tables. Each output is summed in
the order of k, so its bits depend on neither the tile's shape nor how threads split the rows.
"""

from dataclasses import dataclass

import numpy as np

from nirtrain.backends.cpu.code import Code, Floats, Int, Rest, Table
from nirtrain.backends.cpu.kernels.finish import Finish, Finishing, Recipe
from nirtrain.backends.cpu.kernels.interleaving import HALF
from nirtrain.backends.cpu.kernels.sums import Factors, FloatSums, IntegerSums, Scales, Tile
from nirtrain.backends.cpu.kernels.words import INSTRUCTIONS
from nirtrain.backends.cpu.tape import Coming, Job, Offsets, Ref, Times, Turns, existing, table
from nirtrain.backends.cpu.target import LANES, SUMS_IN_REGISTERS
from nirtrain.backends.cpu.view import PANEL
from nirtrain.backends.integers import WORD
from nirtrain.backends.llvm.code import Variable

MOST_ROWS = 9
"""The greatest height of a tile. Each of its rows needs an address register."""

DEEPEST = 1024
"""The most terms that one call sums, so that its part of `b` stays in the second-level cache."""

MOST_SEPARATE_ITEMS = 8
"""The most items that one call takes, if each has its own `b`."""

STREAM_FIELDS = 5
"""The number of int64 fields that describe a stream of memory to prefetch.

0. The address to prefetch next.
1. The bytes to advance in each iteration of the inner loop.
2. The bytes to advance for each tile, or 0 to carry on from where the last tile ended.
3. The address at which the next batch starts.
4. The bytes from one batch's start to the next, or 0 to carry on from the last batch.
"""

WHOLE_PANELS = SUMS_IN_REGISTERS > MOST_ROWS
"""Whether a tile is as wide as a panel. Otherwise it is one vector wide."""

ZEROS = np.zeros(PANEL, np.float32)


def _tile_height(vectors: int, factors: Factors, used_lanes: int) -> int:
    if used_lanes == HALF:
        return MOST_ROWS
    sums = INSTRUCTIONS.sums_in_registers if factors == "words" else SUMS_IN_REGISTERS
    return min(sums // vectors, {1: MOST_ROWS, 2: 8}.get(vectors, 6))


def product_kernel(
    code: Code,
    all_a: Floats,
    rows: Table,
    row_count: Int,
    columns: Table,
    depth: Int,
    all_b: Floats,
    b_step: Int,
    all_out: Floats,
    out_rows: Table,
    width: Int,
    start: Floats,
    resume: Int,
    batches: Table,
    batch_count: Int,
    rest: Rest,
    *,
    vectors: int,
    lanewise: bool,
    finish: Recipe | None,
    factors: Factors,
    used_lanes: int,
) -> None:
    """Compute `row_count` x `width` outputs of `depth` terms each, once for each batch.

    A tile of outputs, `vectors` wide, stays in registers while it is summed. `batches` has three
    offsets for each batch: into a, b and out. `product` explains the other arguments.
    """
    tile_height = _tile_height(vectors, factors, used_lanes)
    finished_at_once = tile_height if used_lanes == HALF else {1: 3, 2: 2}.get(vectors, 1)
    prefetches = tile_height < MOST_ROWS  # otherwise no register is left for the address
    scales = Scales(rest) if factors == "words" else None
    finishing = finish and Finishing(code, rest, finish)
    inline_finish = finishing if finishing and finishing.is_short else None
    streams_end = STREAM_FIELDS * rest.take()
    streams = rest.next
    stream = Variable(code.int(0))
    lanes = range(0, vectors * LANES, LANES)

    def tile(a: Floats, b: Floats, out: Floats, n: Int, indices: list[Int]) -> None:
        channels = [n + lane for lane in lanes]

        def outputs() -> list[tuple[int, int, Int, Int]]:
            """Return each sum's row and vector in the tile, and its pixel and channel in `out`."""
            pixels = [out_rows[index] for index in indices]
            return [
                (row, vector, pixel, channel)
                for row, pixel in enumerate(pixels)
                for vector, channel in enumerate(channels)
            ]

        sums: FloatSums | IntegerSums
        if scales:
            sums = IntegerSums(code, Tile(indices, channels, start), scales)
        else:
            paired = factors == "pairs"
            outline = Tile(indices, channels, start)
            sums = FloatSums(outline, paired=paired, lanewise=lanewise, lanes=used_lanes)
            with code.when(resume > 0):
                for row, vector, pixel, channel in outputs():
                    sums.resume(row, vector, (out + pixel)[channel])
        if finishing:
            for _, _, pixel, channel in outputs():
                finishing.prefetch(pixel + channel)
        sources = [sums.row_at(a, rows[index]) for index in indices]
        cursor, step, tile_step = (streams[stream.value + i] for i in range(3))
        if prefetches:
            streams[stream.value] = cursor + (tile_step > 0).choose(tile_step, depth * step)
            following = stream.value + STREAM_FIELDS
            stream.value = (following < streams_end).choose(following, 0)
        for k in code.range(0, depth, sums.terms_at_once):
            if prefetches:
                Floats(cursor + k * step).prefetch(level=2)
            sums.add(sources, columns + k, b + k * b_step, b_step)
        for row, vector, pixel, channel in outputs():
            value = sums.result(row, vector)
            if inline_finish:
                value = inline_finish(value, pixel, channel)
            (out + pixel)[channel] = value

    def band(batch: Int, first: Int, indices: list[Int]) -> None:
        """Emit the tiles of some rows, which stay in the first-level cache between tiles."""
        a, b, out = (x + batches[batch + i] for i, x in enumerate((all_a, all_b, all_out)))
        for n in [code.int(0)] if WHOLE_PANELS else code.range(0, width, vectors * LANES):
            tile(a + (n if lanewise else 0), b + n, out, n, indices)
            if finishing and not inline_finish:
                count = min(finished_at_once, len(indices))
                for index in code.range(first, indices[-1] + 1, count):
                    pixels = [out_rows[(index + i).at_most(indices[-1])] for i in range(count)]
                    places = [(pixel, n + lane) for pixel in pixels for lane in lanes]
                    finishing.in_place(out, places, used_lanes)

    edge_height = min(max(8 // vectors, 2), tile_height // 2)
    for batch in code.range(0, 3 * batch_count, 3):
        for at in code.range(0, streams_end, STREAM_FIELDS) if prefetches else ():
            with code.when(streams[at + 4] > 0):
                streams[at], streams[at + 3] = streams[at + 3], streams[at + 3] + streams[at + 4]
        done = Variable(code.int(0))
        for first in code.range(0, row_count - tile_height + 1, tile_height):
            band(batch, first, [first + i for i in range(tile_height)])
            done.value = first + tile_height
        for first in code.range(done.value, row_count, edge_height):
            # Rows past the end repeat the last one, and store the same values again.
            band(batch, first, [(first + i).at_most(row_count - 1) for i in range(edge_height)])


@dataclass(frozen=True)
class Rows:
    """An address, and the offset from it of each row."""

    ref: Ref
    offsets: Offsets


@dataclass(frozen=True)
class Scaling:
    """The factors that turn the sums of an integer product back into floats."""

    ranges: Rows
    """Each row's quantization step and, one vector later, its zero point."""

    column_scales: Ref
    column_totals: Ref
    """The sum of each column of `b`."""

    def arguments(self, width: int) -> list[Ref | Offsets]:
        return [
            self.ranges.ref.spanning(self.ranges.offsets.last + LANES + 1),
            self.ranges.offsets,
            self.column_scales.spanning(width),
            self.column_totals.spanning(width),
        ]


def product(
    job: Job,
    a: Rows,
    columns: Offsets,
    b: Ref,
    b_step: int,
    out: Rows,
    width: int,
    start: Ref | None = None,
    resume: Times | int = 0,
    batches: np.typing.ArrayLike = (0, 0, 0),
    lanewise: bool = False,
    finish: Finish | None = None,
    cold: str = "",
    paired: bool = False,
    scaling: Scaling | None = None,
    item_steps: tuple[int, int, int] | None = None,
    used_columns: int = PANEL,
) -> None:
    """Record out = a @ b, for `width` columns, which is at most a panel.

    start: the row at which the sums begin, such as a bias. With `resume`, they begin at `out`.
    batches: rows of offsets into a, b and out. The product is repeated for each row.
    item_steps: gives each item its own `b`. Each item repeats the batches this much further on.
    lanewise: makes column n read `a` n floats further on, as a depthwise convolution does.
    finish: a formula to apply to the sums. It belongs to the view that `out` lies in.
    cold: the operands that are not in cache, "a" or "b" or both. Their next part is prefetched.
    paired: says that `a` and `b` hold bfloat16 numbers, as `kernels.pairs` packs them.
    scaling: says that they hold integers, as `kernels.words` packs them. The offsets into `a` then
        count bytes, and the sums cannot resume.
    used_columns: says that any later columns of `b` and `start` are zeros.
    """
    factors: Factors = "pairs" if paired else "floats"
    if scaling:
        factors = "words"
    shifts = np.reshape(batches, (-1, 3))
    a_shift, b_shift, out_shift = shifts.max(0)
    depth = len(columns.each)
    next_shift = shifts[:2][-1].tolist()  # the second batch's offsets, or else the first's
    pieces = 1 if columns.step is not None or scaling else -(-depth // DEEPEST)
    vectors = width // LANES if WHOLE_PANELS else 1
    used_lanes = HALF if used_columns <= HALF and factors == "floats" else LANES
    bands = len(shifts) * len(a.offsets.each) / _tile_height(vectors, factors, used_lanes)
    tiles = bands * width / (vectors * LANES)
    all_shifts = shifts
    if item_steps:
        job.largest_grain = min(job.largest_grain, MOST_SEPARATE_ITEMS)
        all_shifts = np.arange(MOST_SEPARATE_ITEMS)[:, None, None] * item_steps + shifts
    for piece in range(pieces):
        first, end = depth * piece // pieces, depth * (piece + 1) // pieces
        terms = Offsets(columns.each[first:end], columns.step)
        b_piece = b + first * b_step
        last = finish if end == depth else None
        coming: tuple[Coming, ...] = ()
        if "a" in cold:
            coming += (_next_a(a, terms, next_shift[0]),)
        if "b" in cold:
            coming += (_next_b(b_piece, b_step, end - first, width, next_shift[1]),)
        last_read = a.offsets.last + terms.last
        if scaling:
            last_read = -(-last_read // WORD)
        job.call(
            product_kernel,
            a.ref.spanning(a_shift + last_read + (width if lanewise else 1)),
            a.offsets,
            a.offsets.count,
            terms,
            terms.count,
            b_piece.spanning(b_shift + (end - first - 1) * b_step + width),
            b_step,
            out.ref.spanning(out_shift + out.offsets.last + width),
            out.offsets,
            width,
            (start or existing(ZEROS)).spanning(width),
            1 if piece else resume,
            table(all_shifts),
            Times(len(shifts)) if item_steps else len(shifts),
            *(scaling.arguments(width) if scaling else ()),
            *(last.arguments(job, out.ref.offset - last.y.ref.offset, width) if last else ()),
            Turns(tiles * (end - first), end - first, len(shifts), coming),
            vectors=vectors,
            lanewise=lanewise,
            factors=factors,
            used_lanes=used_lanes,
            finish=last and last.recipe,
        )
    job.cost += len(shifts) * len(a.offsets.each) * (depth * (1 + lanewise) + 4) * width / LANES


def _next_a(a: Rows, columns: Offsets, jump: int) -> Coming:
    """Describe what to prefetch of `a`: the next batch's rows.

    If the rows are the columns of a matrix, it is the columns a little further along.
    """
    start = a.ref + int(columns.each[0])
    step = a.offsets.step or 0
    line = int(np.ptp(columns.each[:2])) if step == 1 else 0
    return Coming(start + (jump or 2 * LANES), 0, step, line, jump)


def _next_b(b: Ref, step: int, depth: int, width: int, jump: int) -> Coming:
    """Describe what to prefetch of `b`: the next batch's rows, or else those after these."""
    start = b + (jump or depth * step)
    if step == width:
        return Coming(start, depth * width, jump=jump)
    return Coming(start, width, line=step, jump=jump)
