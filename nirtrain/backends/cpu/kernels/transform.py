"""Winograd's transforms, which turn a square tile X of pixels into T @ X @ T.T for a fixed T."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from nirtrain.backends.cpu.code import Code, Floats, Int, Table, nonzero_bits
from nirtrain.backends.cpu.driver import ALWAYS
from nirtrain.backends.cpu.tape import Job, Offsets, Ref, grid
from nirtrain.backends.cpu.target import LANES
from nirtrain.backends.cpu.view import View
from nirtrain.backends.llvm.code import Variable
from nirtrain.backends.llvm.values import Float
from nirtrain.backends.window import Window

Row = tuple[float, ...]
Rectangle = tuple[Row, ...]


def _dot(factors: Sequence[float], values: Sequence[Float]) -> Float:
    terms = [(factor, x) for factor, x in zip(factors, values, strict=True) if factor]
    (factor, x), *others = sorted(terms, key=lambda term: term[0] != 1)
    total: Float = x * factor  # LLVM drops a factor of 1
    for factor, x in others:
        total = x.fma(factor, total)
    return total


def _mirrored(row: Row) -> Row:
    return tuple(-factor if i % 2 else factor for i, factor in enumerate(row))


def _pairs(rows: Sequence[Row]) -> list[int]:
    """Return the index of each row that the next row mirrors, as for the points p and -p."""
    return [i for i in range(0, len(rows) - 1, 2) if rows[i + 1] == _mirrored(rows[i])]


def _multiply(matrix: Rectangle, values: Sequence[Float]) -> list[Float]:
    """Return matrix @ values. Mirrored rows or columns share their work."""
    rows = [list(row) for row in matrix]
    values = list(values)
    pairs = _pairs(matrix)
    for j in [] if pairs else _pairs(list(zip(*matrix, strict=True))):
        values[j : j + 2] = values[j] + values[j + 1], values[j] - values[j + 1]
        for i, row in enumerate(rows):
            row[j : j + 2] = (0, row[j]) if i % 2 else (row[j], 0)
    results = [_dot(row, values) for row in rows]  # LLVM drops those that are replaced below
    for i in pairs:
        even, odd = (_dot(rows[i][parity::2], values[parity::2]) for parity in (0, 1))
        results[i : i + 2] = even + odd, even - odd
    return results


def transform_kernel(
    code: Code,
    count: Int,
    width: Int,
    source: Floats,
    source_corners: Table,
    source_line: Int,
    source_pitch: Int,
    target: Floats,
    target_corners: Table,
    target_line: Int,
    target_pitch: Int,
    bias: Floats,
    *,
    matrix: Rectangle,
    adds_to: str,
) -> None:
    outputs = len(matrix)
    inputs = len(matrix[0])
    halfway = code.scratch(outputs * inputs)
    for tile in code.range(0, count):
        for channel in code.range(0, width, LANES):
            x, y = source + source_corners[tile] + channel, target + target_corners[tile] + channel
            for i in code.range(0, inputs):
                line = [(x + i * source_line)[j * source_pitch] for j in range(inputs)]
                for j, value in enumerate(_multiply(matrix, line)):
                    halfway[(j * inputs + i) * LANES] = value
            for across in code.range(0, outputs):
                column = [halfway[(across * inputs + i) * LANES] for i in range(inputs)]
                out = y + across * target_pitch
                for down, value in enumerate(_multiply(matrix, column)):
                    if adds_to == "bias":
                        value += bias[channel]
                    elif adds_to == "target":
                        value += out[down * target_line]
                    out[down * target_line] = value


@dataclass(frozen=True)
class Tiles:
    """An address, the offset of each tile's corner, and the distances between rows and pixels."""

    ref: Ref
    corners: Offsets
    line: int
    pitch: int


def transform(
    job: Job,
    matrix: Rectangle,
    source: Tiles,
    target: Tiles,
    width: int,
    bias: Ref | None = None,
    adds: bool = False,
    moment: int = ALWAYS,
) -> None:
    """Record the transform of `width` channels of each tile.

    A `bias` is added to the results. Otherwise, with `adds`, the results are added to the target.
    """
    adds_to = "target" if adds else "nothing"
    if bias:
        adds_to = "bias"
    arguments: list[Ref | Offsets | int] = []
    for tiles, side in (source, len(matrix[0])), (target, len(matrix)):
        extent = tiles.corners.last + (side - 1) * (tiles.line + tiles.pitch) + width
        arguments += tiles.ref.spanning(extent), tiles.corners, tiles.line, tiles.pitch
    job.call(
        transform_kernel,
        *(source.corners.count, width, *arguments, bias.spanning(width) if bias else 0),
        moment=moment,
        matrix=matrix,
        adds_to=adds_to,
    )
    if moment == ALWAYS:
        job.cost += len(source.corners.each) * width / LANES * 8 * len(matrix) * len(matrix[0])


def blank_kernel(
    code: Code,
    count: Int,
    x: Floats,
    places: Table,
    patch: Table,
    patch_vectors: Int,
    y: Floats,
    outputs: Table,
    width: Int,
    bias: Floats,
) -> None:
    for place in code.range(0, count):
        corner = x + places[place]
        unseen = Variable(patch_vectors)
        is_blank = Variable(code.int(1))
        for left in code.until_zero(unseen):
            is_blank.value = (nonzero_bits(corner[patch[left - 1]]) == 0).choose(code.int(1), 0)
            unseen.value = (left - 1) * is_blank.value
        with code.when(is_blank.value > 0):
            for channel in code.range(0, width, LANES):
                y[outputs[place] + channel] = bias[channel]


def restore_blanks(job: Job, x: View, window: Window, y: View, bias: Ref) -> None:
    """Set the output to exactly the bias wherever the window covers only zeros.

    A transform spreads its rounding error over the tile. On a black background, with biases still
    at zero, that would switch on a relu that should be off.
    """
    places = x.places(window)
    outputs = y.places(replace(window, size=1))
    patch = grid((window.size, x.line), (window.size * x.pitch // LANES, LANES))
    job.call(
        blank_kernel,
        *(places.count, x.ref.spanning(places.last + patch.last + LANES), places),
        *(patch, patch.count, y.ref.spanning(outputs.last + y.pitch), outputs),
        *(y.pitch, bias.spanning(y.pitch)),
    )
