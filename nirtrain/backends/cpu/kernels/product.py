"""The one dense product: out[out_rows[m] + n] = sum over k of a[rows[m] + columns[k]] * b[k, n].

Dense layers, convolutions and their gradients differ only in the tables. Each output is summed in
the order of k, so its bits depend on neither the tile's shape nor how the rows are shared out.
"""

from dataclasses import dataclass

import numpy as np

from nirtrain.backends.cpu.code import Code, Floats, Int, Rest, Table
from nirtrain.backends.cpu.kernels.finish import Finish, Finishing, Recipe
from nirtrain.backends.cpu.kernels.sums import Factors, FloatSums, IntegerSums, Scales, Tile
from nirtrain.backends.cpu.kernels.words import INSTRUCTIONS
from nirtrain.backends.cpu.tape import Coming, Job, Offsets, Ref, Times, Turns, existing, table
from nirtrain.backends.cpu.target import LANES, SUMS_IN_REGISTERS
from nirtrain.backends.cpu.view import PANEL
from nirtrain.backends.integers import WORD
from nirtrain.backends.llvm.code import Variable

MOST_ROWS = 9
"""Each row of a tile needs an address register."""

DEEPEST = 1024
"""Longer sums go in pieces, so that a piece of `b` stays in the second-level cache."""

MOST_SEPARATE_ITEMS = 8
"""The most items that one call takes, if each has its own `b`."""

STREAM_FIELDS = 5
"""Of what is prefetched: its address; the bytes to the next turn's, and to the next tile's unless
that carries on; the next batch's address, and the bytes to the one after unless it carries on."""

WHOLE_PANELS = SUMS_IN_REGISTERS > MOST_ROWS
"""Whether a tile is as wide as a panel, or one vector."""

ZEROS = np.zeros(PANEL, np.float32)


def _tile_height(vectors: int, factors: Factors) -> int:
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
) -> None:
    tall = _tile_height(vectors, factors)
    prefetches = tall < MOST_ROWS  # or no register is left for it
    scales = Scales(rest) if factors == "words" else None
    finishing = finish and Finishing(code, rest, finish)
    at_once = finishing if finishing and finishing.is_short else None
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
            sums = FloatSums(Tile(indices, channels, start), paired=paired, lanewise=lanewise)
            with code.when(resume > 0):
                for row, vector, pixel, channel in outputs():
                    sums.resume(row, vector, (out + pixel)[channel])
        if finishing:
            for _, _, pixel, channel in outputs():
                finishing.prefetch(pixel + channel)
        sources = [sums.row_at(a, rows[index]) for index in indices]
        cursor, step, aside = (streams[stream.value + i] for i in range(3))
        if prefetches:
            streams[stream.value] = cursor + (aside > 0).choose(aside, depth * step)
            following = stream.value + STREAM_FIELDS
            stream.value = (following < streams_end).choose(following, 0)
        for k in code.range(0, depth, sums.terms_at_once):
            if prefetches:
                Floats(cursor + k * step).prefetch(level=2)
            sums.add(sources, columns + k, b + k * b_step, b_step)
        for row, vector, pixel, channel in outputs():
            value = sums.result(row, vector)
            (out + pixel)[channel] = at_once(value, pixel, channel) if at_once else value

    def band(batch: Int, first: Int, indices: list[Int]) -> None:
        """The tiles of some rows, which stay in the nearest cache from one to the next."""
        a, b, out = (x + batches[batch + i] for i, x in enumerate((all_a, all_b, all_out)))
        for n in [code.int(0)] if WHOLE_PANELS else code.range(0, width, vectors * LANES):
            tile(a + (n if lanewise else 0), b + n, out, n, indices)
            if finishing and not at_once:
                for index in code.range(first, indices[-1] + 1):
                    pixel = out_rows[index]
                    for channel in (n + lane for lane in lanes):
                        out[pixel + channel] = finishing(out[pixel + channel], pixel, channel)

    short = min(max(8 // vectors, 2), tall // 2)
    for batch in code.range(0, 3 * batch_count, 3):
        for at in code.range(0, streams_end, STREAM_FIELDS) if prefetches else ():
            with code.when(streams[at + 4] > 0):
                streams[at], streams[at + 3] = streams[at + 3], streams[at + 3] + streams[at + 4]
        done = Variable(code.int(0))
        for first in code.range(0, row_count - tall + 1, tall):
            band(batch, first, [first + i for i in range(tall)])
            done.value = first + tall
        for first in code.range(done.value, row_count, short):
            # Rows past the end repeat the last one, and store the same values again.
            band(batch, first, [(first + i).at_most(row_count - 1) for i in range(short)])


@dataclass(frozen=True)
class Rows:
    """A place in memory, and the offsets from it of some rows."""

    ref: Ref
    offsets: Offsets


@dataclass(frozen=True)
class Scaling:
    """What turns the sums of a product in integers back into floats."""

    ranges: Rows
    """For each row: the step of its input and, one vector later, the byte that stands for 0."""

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
) -> None:
    """`width` columns, at most a panel. Sums begin at the row `start`, or at `out` with `resume`.

    The product is repeated for each row of `batches`, with its offsets added to a, b and out.
    With `item_steps`, each item has a `b` of its own, and repeats the batches that much further on.
    With `lanewise`, column n reads `a` n floats further on, as a depthwise convolution does.
    `finish` is for the view that `out` lies in. Of the operands that are `cold`, "a" and "b",
    the part that comes next is prefetched. With `paired`, `a` and `b` hold `pairs`.
    With `scaling` they hold `words`, the offsets into `a` count bytes, and sums cannot resume.
    """
    factors: Factors = "words" if scaling else "pairs" if paired else "floats"
    shifts = np.reshape(batches, (-1, 3))
    a_shift, b_shift, out_shift = shifts.max(0)
    depth = len(columns.each)
    after = shifts[:2][-1].tolist()
    pieces = 1 if columns.step is not None or scaling else -(-depth // DEEPEST)
    vectors = width // LANES if WHOLE_PANELS else 1
    bands = len(shifts) * len(a.offsets.each) / _tile_height(vectors, factors)
    tiles = bands * width / (vectors * LANES)
    all_shifts = shifts
    if item_steps:
        job.largest_grain = min(job.largest_grain, MOST_SEPARATE_ITEMS)
        all_shifts = np.arange(MOST_SEPARATE_ITEMS)[:, None, None] * item_steps + shifts
    for piece in range(pieces):
        first, end = depth * piece // pieces, depth * (piece + 1) // pieces
        some, own = Offsets(columns.each[first:end], columns.step), b + first * b_step
        last = finish if end == depth else None
        coming: tuple[Coming, ...] = (_next_a(a, some, after[0]),) if "a" in cold else ()
        coming += (_next_b(own, b_step, end - first, width, after[1]),) if "b" in cold else ()
        last_read = a.offsets.last + some.last
        if scaling:
            last_read = -(-last_read // WORD)
        job.call(
            product_kernel,
            a.ref.spanning(a_shift + last_read + (width if lanewise else 1)),
            a.offsets,
            a.offsets.count,
            some,
            some.count,
            own.spanning(b_shift + (end - first - 1) * b_step + width),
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
            finish=last and last.recipe,
        )
    job.cost += len(shifts) * len(a.offsets.each) * (depth * (1 + lanewise) + 4) * width / LANES


def _next_a(a: Rows, columns: Offsets, jump: int) -> Coming:
    """The next batch's rows or, if they are the columns of a matrix, a little further along."""
    start, step = a.ref + int(columns.each[0]), a.offsets.step or 0
    line = int(np.ptp(columns.each[:2])) if step == 1 else 0
    return Coming(start + (jump or 2 * LANES), 0, step, line, jump)


def _next_b(b: Ref, step: int, depth: int, width: int, jump: int) -> Coming:
    start = b + (jump or depth * step)
    if step == width:
        return Coming(start, depth * width, jump=jump)
    return Coming(start, width, line=step, jump=jump)
