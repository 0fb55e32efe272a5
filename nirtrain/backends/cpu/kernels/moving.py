"""Kernels that only move numbers: gather, shuffle, pick, copy, clear and transpose."""

from typing import Any

from numpy.typing import NDArray

from nirtrain.backends.cpu.code import Code, Floats, Int, Longs, Table, Vectors
from nirtrain.backends.cpu.driver import ALWAYS
from nirtrain.backends.cpu.tape import ITEMS, Job, Ref, Times, table
from nirtrain.backends.cpu.target import LANES, whole_vectors
from nirtrain.backends.llvm.functions import normalized
from nirtrain.backends.llvm.values import Float

LOOK_AHEAD = 6
"""A row of a shuffled data set is prefetched this many samples before it is needed."""

SHORT_TAIL = 3
"""This many floats are copied faster one by one than by a masked store."""


def gather_kernel(
    code: Code,
    samples: Int,
    inputs: Int,
    shift: Int,
    order: Longs,
    last_position: Int,
    position: Int,
    size: Int,
    period: Int,
    offset_address: Int,
    scale: Floats,
    out: Floats,
    step: Int,
    *,
    dtype: str,
    offset_dtype: str,
) -> None:
    """Read and normalize the rows that `order` lists, each of `size` numbers.

    `offset` and `scale` repeat after `period` numbers.
    """
    rows = Vectors(inputs + shift, dtype)
    offset = Vectors(offset_address, offset_dtype)
    full = size & -LANES
    rest = full % period
    for sample in code.range(0, samples):
        row = rows + order[sample] * size
        target = out + sample * step
        upcoming = rows + order[(sample + LOOK_AHEAD).at_most(last_position - position)] * size
        for first in code.range(0, full, period):
            for i in code.range(0, period.at_most(full - first), LANES):
                (upcoming + first + i).prefetch()
                target[first + i] = normalized(row[first + i], offset[i], scale[i])
        (upcoming + (size - 1)).prefetch()
        with code.when(full < size):
            mask = (size - full).first_lanes()
            tail = normalized(row.load_some(full, mask), offset[rest], scale[rest])
            target[full] = mask.choose(tail, 0)


def shuffle_kernel(code: Code, order: Longs, partners: Longs, count: Int) -> None:
    for done in code.range(1, count):
        i = count - done
        j = partners[i]
        order[i], order[j] = order[j], order[i]


def pick_kernel(code: Code, count: Int, source: Floats, places: Table, target: Floats) -> None:
    for i in code.range(0, count):
        place = places[i]
        target[i] = (place < 0).choose(0, (source + (place < 0).choose(0, place)).load())


def pick(job: Job, source: Ref, places: NDArray[Any], target: Ref, moment: int) -> None:
    """Fill `target` with the floats at `places`, or with zero for a place of -1."""
    source = source.spanning(places.max() + 1)
    target = target.spanning(places.size)
    job.call(pick_kernel, places.size, source, table(places), target, moment=moment)


def copy_kernel(
    code: Code,
    samples: Int,
    rows: Int,
    width: Int,
    source: Floats,
    source_step: Int,
    source_line: Int,
    target: Floats,
    target_step: Int,
    target_line: Int,
    *,
    has_short_tail: bool,
) -> None:
    full = width & -LANES
    tail = (width - full).first_lanes()
    for sample in code.range(0, samples):
        for row in code.range(0, rows):
            start = source + sample * source_step + row * source_line
            out = target + sample * target_step + row * target_line
            for i in code.range(0, full, LANES):
                out[i] = start[i]
            if has_short_tail:
                for i in code.range(full, width):
                    out[i] = (start + i).load()
            else:
                out.store_some(full, start.load_some(full, tail), tail)


def copy(
    job: Job, source: Ref, source_line: int, target: Ref, target_line: int, rows: int, width: int
) -> None:
    """Copy `rows` runs of `width` floats for each item. Nothing else is read or written."""
    job.call(
        copy_kernel,
        *(ITEMS, rows, width),
        *(source.spanning((rows - 1) * source_line + width), source.step, source_line),
        *(target.spanning((rows - 1) * target_line + width), target.step, target_line),
        has_short_tail=width % LANES <= SHORT_TAIL,
    )
    job.cost += 4 * rows * (whole_vectors(width) / LANES + 1)


def clear_kernel(code: Code, target: Floats, count: Int, *, value: float) -> None:
    for i in code.range(0, count, LANES):
        target[i] = code.zeros.like(value)


def clear(job: Job, target: Ref, moment: int = ALWAYS, value: float = 0) -> None:
    """Fill each item's floats with `value`. At any `moment` but ALWAYS, fill the thread's."""
    count = Times(target.step) if moment == ALWAYS else target.step
    job.call(clear_kernel, target, count, moment=moment, value=value)
    if moment == ALWAYS:
        job.cost += 2 * target.step / LANES


def _transposed(block: list[Float]) -> list[Float]:
    """Transpose 16 vectors, by swapping the corners of squares of side 2, 4, 8 and 16.

    Each of these shuffles takes at most two instructions for a register of any width.
    """
    block = list(block)
    for half in 1, 2, 4, 8:
        upper = [lane - half + LANES if lane & half else lane for lane in range(LANES)]
        lower = [lane + half for lane in upper]
        for row in range(LANES):
            if not row & half:
                a, b = block[row], block[row + half]
                block[row], block[row + half] = a.shuffled(b, upper), a.shuffled(b, lower)
    return block


def transpose_kernel(
    code: Code,
    rows: Int,
    columns: Int,
    all_source: Floats,
    source_line: Int,
    all_target: Floats,
    target_line: Int,
    batches: Int,
    source_step: Int,
    target_step: Int,
) -> None:
    for batch in code.range(0, batches):
        source = all_source + batch * source_step
        target = all_target + batch * target_step
        for row in code.range(0, rows, LANES):
            mask = (rows - row).first_lanes()
            for column in code.range(0, columns, LANES):
                block = [
                    source[(row + i).at_most(rows - 1) * source_line + column] for i in range(LANES)
                ]
                block = _transposed(block)
                # Store in reverse, so that the true last row overwrites those past the end.
                for i in reversed(range(LANES)):
                    line = (column + i).at_most(columns - 1)
                    target[line * target_line + row] = mask.choose(block[i], 0)


def transpose(
    job: Job,
    source: Ref,
    source_line: int,
    target: Ref,
    target_line: int,
    size: tuple[int, int | Times],
    batches: tuple[int | Times, int, int] | None = None,
    moment: int = ALWAYS,
) -> None:
    """Transpose matrices of `size` (rows, columns). The target's rows are padded with zeros.

    `batches` has the number of matrices, and the steps between them in the source and in the
    target. By default there is one matrix for each item.
    """
    rows, columns = size[0], 1 if isinstance(size[1], Times) else size[1]
    repeats, source_step, target_step = batches or (1, 0, 0)
    count = repeats.factor if isinstance(repeats, Times) else repeats
    source_extent = (count - 1) * source_step + (rows - 1) * source_line + whole_vectors(columns)
    target_extent = (count - 1) * target_step + (columns - 1) * target_line + whole_vectors(rows)
    job.call(
        transpose_kernel,
        *size,
        *(source.spanning(source_extent), source_line, target.spanning(target_extent), target_line),
        *(batches or (ITEMS, source.step, target.step)),
        moment=moment,
    )
    if moment == ALWAYS:
        job.cost += 6 * count * whole_vectors(rows) * columns / LANES
