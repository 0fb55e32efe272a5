"""Kernels that only move numbers: gather, shuffle, pick, copy, clear and transpose."""

from typing import Any

from numpy.typing import NDArray

from nirtrain.backends.cpu.code import Code, Floats, Int, Longs, Table, Vectors
from nirtrain.backends.cpu.driver import ALWAYS
from nirtrain.backends.cpu.tape import ITEMS, Job, Ref, Times, table
from nirtrain.backends.cpu.target import LANES, whole_vectors
from nirtrain.backends.llvm.functions import normalized

LOOK_AHEAD = 6
"""Rows of a shuffled data set are asked for this many samples before they are needed."""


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
    """`offset` and `scale` repeat after `period` numbers."""
    rows, offset = Vectors(inputs + shift, dtype), Vectors(offset_address, offset_dtype)
    full = size & -LANES
    rest = full % period
    for sample in code.range(0, samples):
        row, target = rows + order[sample] * size, out + sample * step
        coming = rows + order[(sample + LOOK_AHEAD).at_most(last_position - position)] * size
        for first in code.range(0, full, period):
            for i in code.range(0, period.at_most(full - first), LANES):
                (coming + first + i).prefetch()
                target[first + i] = normalized(row[first + i], offset[i], scale[i])
        (coming + (size - 1)).prefetch()
        with code.when(full < size):
            real = (size - full).first_lanes()
            tail = normalized(row.load_some(full, real), offset[rest], scale[rest])
            target[full] = real.choose(tail, 0)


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
    source, target = source.spanning(places.max() + 1), target.spanning(places.size)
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
) -> None:
    full = width & -LANES
    tail = (width - full).first_lanes()
    for sample in code.range(0, samples):
        for row in code.range(0, rows):
            start = source + sample * source_step + row * source_line
            out = target + sample * target_step + row * target_line
            for i in code.range(0, full, LANES):
                out[i] = start[i]
            with code.when(full < width):
                out.store_some(full, start.load_some(full, tail), tail)


def copy(
    job: Job, source: Ref, source_line: int, target: Ref, target_line: int, rows: int, width: int
) -> None:
    """For each item, `rows` runs of `width` floats. Nothing else is read or written."""
    job.call(
        copy_kernel,
        *(ITEMS, rows, width),
        *(source.spanning((rows - 1) * source_line + width), source.step, source_line),
        *(target.spanning((rows - 1) * target_line + width), target.step, target_line),
    )
    job.cost += 4 * rows * (whole_vectors(width) / LANES + 1)


def clear_kernel(code: Code, target: Floats, count: Int, *, value: float) -> None:
    for i in code.range(0, count, LANES):
        target[i] = code.zeros.like(value)


def clear(job: Job, target: Ref, moment: int = ALWAYS, value: float = 0) -> None:
    """Each item's floats or, at another moment, the thread's."""
    count = Times(target.step) if moment == ALWAYS else target.step
    job.call(clear_kernel, target, count, moment=moment, value=value)
    job.cost += 2 * target.step / LANES * (moment == ALWAYS)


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
        source, target = all_source + batch * source_step, all_target + batch * target_step
        for row in code.range(0, rows, LANES):
            real = (rows - row).first_lanes()
            for column in code.range(0, columns, LANES):
                block = [
                    source[(row + i).at_most(rows - 1) * source_line + column] for i in range(LANES)
                ]
                # Four perfect shuffles of a 16 x 16 block transpose it.
                half = LANES // 2
                zips = [[j // 2 + j % 2 * LANES + base for j in range(LANES)] for base in (0, half)]
                for _ in range(4):
                    block = [
                        block[i].shuffled(block[i + half], z) for i in range(half) for z in zips
                    ]
                # Backwards, so that a row past the end is overwritten by the true last one.
                for i in reversed(range(LANES)):
                    line = (column + i).at_most(columns - 1)
                    target[line * target_line + row] = real.choose(block[i], 0)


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
    """`size` is the source's rows and columns. Zeros fill the target's rows up to whole vectors.

    `batches` is a count and the steps of source and target; by default there is one for each item.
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
