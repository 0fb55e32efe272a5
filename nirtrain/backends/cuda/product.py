"""The matrix product behind dense layers, convolutions and both of their gradients.

A block of threads computes one tile of the result. It stages slabs of both factors in shared
memory, and meanwhile fetches the next ones into registers. Each thread keeps a small rectangle of
sums in registers.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from nirtrain.backends.cuda.code import Pointer
from nirtrain.backends.cuda.reduction import FULL_GRID, in_layers, power_of_two
from nirtrain.backends.cuda.tape import Emit, Tape
from nirtrain.backends.cuda.tensors import Kernel, Node
from nirtrain.backends.llvm.values import Float, Mask, Unsigned

PADDING = 4
"""The floats after each row in shared memory, which spread a column over the banks."""


@dataclass(frozen=True)
class Factor:
    """A matrix that is read from a stored node by index arithmetic, and is never built."""

    node: Node
    rows: int
    columns: int
    locate: Callable[[Unsigned, Unsigned], tuple[Any, Mask | None]]
    """A map from a row and a column to the flat index, and whether it exists. If not, it is 0."""

    contiguous: int
    """The length of the aligned runs of columns that are adjacent in memory."""

    sums_rows: bool = False
    """Whether the product sums down the rows, rather than along the columns."""

    @property
    def length(self) -> int:
        return self.columns if self.sums_rows else self.rows

    @property
    def depth(self) -> int:
        return self.rows if self.sums_rows else self.columns

    def transposed(self) -> "Factor":
        return replace(self, sums_rows=not self.sums_rows)


@dataclass(frozen=True)
class Tile:
    height: int
    width: int
    rows: int
    columns: int
    """The width of each thread's rectangle of sums, as `rows` is its height."""

    depth: int = 16

    @property
    def threads(self) -> int:
        return self.height * self.width // (self.rows * self.columns)

    def count(self, height: int, width: int) -> int:
        return -(-height // self.height) * -(-width // self.width)


TILES = (
    Tile(128, 64, 8, 8),
    Tile(128, 32, 8, 4),
    Tile(64, 64, 4, 4),
    Tile(128, 16, 4, 4),
    Tile(64, 32, 4, 4),
    Tile(128, 8, 4, 2),
    Tile(32, 32, 2, 2, depth=32),
    Tile(16, 16, 1, 1, depth=32),
)
"""The tile shapes, from the most arithmetic per load to the most threads for a small result."""

MOST_WASTE = 1.35
"""A tile may cover this many times the area that the best-fitting tile covers."""


def choose_tile(height: int, width: int, depth: int) -> tuple[Tile, int]:
    """Return the first tile that wastes little and fills the GPU, and the parts of each sum."""
    covered = {tile: tile.count(height, width) * tile.height * tile.width for tile in TILES}
    suitable = (
        tile
        for tile in TILES
        if covered[tile] <= MOST_WASTE * min(covered.values())
        and tile.count(height, width) * max(depth // 256, 1) >= FULL_GRID
    )
    tile = next(suitable, TILES[-1])
    tile = replace(tile, depth=min(tile.depth, max(power_of_two(depth), 8)))
    blocks = tile.count(height, width)
    if blocks >= FULL_GRID or depth < 256:
        return tile, 1
    return tile, min(-(-2 * FULL_GRID // blocks), depth // 64)


def multiply(tape: Tape, a: Factor, b: Factor, out: Node) -> None:
    """Record out[i, j] = the sum over k of a[i, k] * b[j, k].

    A factor with `sums_rows` has its two indices swapped.
    """
    tile, parts = choose_tile(a.length, b.length, a.depth)
    share = -(-a.depth // (parts * tile.depth)) * tile.depth
    layers = -(-a.depth // share)

    def body(code: Kernel, emit: Emit) -> None:
        thread, block, layer = code.start(tile.threads, tile.count(a.length, b.length), layers)
        height, width = code.integer(a.length), code.integer(b.length)
        in_a_row = -(-b.length // tile.width)
        top, left = block // in_a_row * tile.height, block % in_a_row * tile.width
        start = layer * code.integer(share)
        stop = (start + code.integer(share)).at_most(code.integer(a.depth))

        a_floats, b_floats = (tile.depth * (side + PADDING) for side in (tile.height, tile.width))
        pitch = tile.width + PADDING
        shared = code.shared(max(a_floats + b_floats, tile.height * pitch))
        a_slab = Slab(code, a, tile, tile.height, shared, thread, top, height, stop)
        b_slab = Slab(code, b, tile, tile.width, shared + a_floats, thread, left, width, stop)
        rows = Share(thread // (tile.width // tile.columns), tile.rows, tile.height)
        columns = Share(thread % (tile.width // tile.columns), tile.columns, tile.width)

        totals = code.variables([0.0] * (tile.rows * tile.columns))
        a_slab.fetch(start)
        b_slab.fetch(start)
        for first in code.range(start, stop, tile.depth):
            a_slab.stage()
            b_slab.stage()
            code.barrier()
            a_slab.fetch(first + tile.depth)
            b_slab.fetch(first + tile.depth)
            for k in code.range(0, tile.depth, unroll=tile.depth):
                xs = a_slab.read(rows, k)
                ys = b_slab.read(columns, k)
                pairs = [(x, y) for x in xs for y in ys]
                totals.set([x.fma(y, t) for (x, y), t in zip(pairs, totals.get(), strict=True)])
            code.barrier()

        # The sums go through shared memory, so that global writes are coalesced, and the fused
        # formulas are emitted only once.
        corner = shared + (rows.first * pitch + columns.first)
        values = iter(totals.get())
        for row in (offset + i for offset in rows.offsets for i in range(rows.run)):
            for column in columns.offsets:
                run = [next(values) for _ in range(columns.run)]
                (corner + (row * pitch + column)).store_run(run)
        code.barrier()
        j = thread % tile.width
        for i in code.range(thread // tile.width, tile.height, tile.threads // tile.width):
            with code.when((top + i < height) & (left + j < width)):
                emit((layer * height + top + i) * width + left + j, [shared[i * pitch + j]])

    in_layers(tape, "product", body, [out], layers)


class Share:
    """A thread's `count` places along a tile's side, in runs of up to 4 beside its neighbours'."""

    def __init__(self, lane: Unsigned, count: int, side: int) -> None:
        self.run = min(count, 4)
        self.first = lane * self.run
        self.offsets = range(0, side, side * self.run // count)


class Slab:
    """The part of one factor in shared memory: `tile.depth` terms for each of `side` places."""

    def __init__(
        self,
        code: Kernel,
        factor: Factor,
        tile: Tile,
        side: int,
        shared: Pointer,
        thread: Unsigned,
        origin: Unsigned,
        length: Unsigned,
        stop: Unsigned,
    ) -> None:
        self._code = code
        self._factor = factor
        self._shared = shared
        self._origin = origin
        self._length = length
        self._stop = stop
        self._pitch = side + PADDING
        self._source = code.buffer(factor.node)
        self._run = 4 if factor.contiguous % 4 == 0 else 1
        # Neighbouring threads fetch along the factor's columns, which are adjacent in memory.
        self._rows, columns = (tile.depth, side) if factor.sums_rows else (side, tile.depth)
        in_a_row = columns // self._run
        self._column = thread % in_a_row * self._run
        self._fetches = [
            (thread // in_a_row + row, code.variables([0.0] * self._run))
            for row in range(0, self._rows, tile.threads // in_a_row)
        ]

    def _term_and_place(self, row: Unsigned) -> tuple[Any, Any]:
        return (row, self._column) if self._factor.sums_rows else (self._column, row)

    def fetch(self, first: Any) -> None:
        """Load from global memory into registers, starting at the term `first`."""
        for row, registers in self._fetches:
            term, place = self._term_and_place(row)
            term = first + term
            place = self._origin + place
            wanted = (row < self._rows) & (term < self._stop) & (place < self._length)
            at = (term, place) if self._factor.sums_rows else (place, term)
            index, exists = self._factor.locate(*at)
            registers.set([0.0] * self._run)
            with self._code.when(wanted if exists is None else wanted & exists):
                registers.set((self._source + index).load_run(self._run))

    def stage(self) -> None:
        """Store the fetched registers in shared memory."""
        for row, registers in self._fetches:
            term, place = self._term_and_place(row)
            target = self._shared + (term * self._pitch + place)
            with self._code.when(row < self._rows):
                if self._factor.sums_rows:
                    target.store_run(registers.get())
                else:
                    for i, value in enumerate(registers.get()):
                        target[i * self._pitch] = value

    def read(self, share: Share, term: Unsigned) -> list[Float]:
        start = self._shared + share.first + term * self._pitch
        return [x for offset in share.offsets for x in (start + offset).load_run(share.run)]
