"""The sums of one tile of a product, which stay in registers: in floats, or in integers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from nirtrain.backends.cpu.code import Code, Floats, Int, Rest, Table, Vectors
from nirtrain.backends.cpu.kernels import pairs
from nirtrain.backends.cpu.kernels.interleaving import joined, part, widened
from nirtrain.backends.cpu.kernels.words import INSTRUCTIONS, zero_register
from nirtrain.backends.cpu.target import LANES
from nirtrain.backends.llvm.code import Variable
from nirtrain.backends.llvm.values import Float, Integer
from nirtrain.backends.special import flushed

Factors = Literal["floats", "pairs", "words"]
"""The content of each 32 bits of a product's factors: a float32, two bfloat16 or four int8."""


@dataclass(frozen=True)
class Tile:
    """Some rows of a product, and some vectors of its columns."""

    indices: Sequence[Int]
    channels: Sequence[Int]
    """The first column of each vector."""

    start: Floats
    """A number for each column, which is added to its sums."""


class FloatSums:
    """A tile's sums in floats. Each starts at its column's `start`, and adds its terms in order."""

    terms_at_once = 1

    def __init__(self, tile: Tile, *, paired: bool, lanewise: bool, lanes: int) -> None:
        """Only the first `lanes` of each vector are summed. The others give zeros."""
        self._lanes = lanes
        self._paired = paired
        self._lanewise = lanewise
        self._sums = [
            [Variable(self._usable(tile.start[channel])) for channel in tile.channels]
            for _ in tile.indices
        ]

    def _usable(self, start: Float) -> Any:
        start = part(start, 0, self._lanes)
        return flushed(start, pairs.SMALLEST_START) if self._paired else start

    def row_at(self, a: Floats, offset: Int) -> Floats:
        return a + offset

    def resume(self, row: int, vector: int, earlier: Float) -> None:
        self._sums[row][vector].value = self._usable(earlier)

    def add(self, sources: Sequence[Floats], columns: Table, b: Floats, b_step: Int) -> None:
        """Add one term to every sum."""
        column = columns[0]
        lanes = range(0, len(self._sums[0]) * LANES, LANES)
        for byte, multiply in pairs.STEPS if self._paired else [(0, Float.fma)]:
            factors = [(b.moved(byte) + lane).load(self._lanes) for lane in lanes]
            for source, totals in zip(sources, self._sums, strict=True):
                if self._lanewise:
                    xs = [source[column + lane] for lane in lanes]
                else:
                    xs = [(source.moved(byte) + column).load().spread(self._lanes)] * len(lanes)
                for x, factor, total in zip(xs, factors, totals, strict=True):
                    total.value = multiply(x, factor, total.value)

    def result(self, row: int, vector: int) -> Any:
        return widened(self._sums[row][vector].value)


class Scales:
    """The arguments that turn a product's integer sums back into floats."""

    def __init__(self, rest: Rest) -> None:
        self.ranges = Floats(rest.take())
        self.range_of_row = Table(rest.take())
        self.of_column = Floats(rest.take())
        self.column_totals = Floats(rest.take())


class IntegerSums:
    """A tile's sums in integers. They are exact, and are scaled as they leave their registers."""

    terms_at_once = INSTRUCTIONS.words

    def __init__(self, code: Code, tile: Tile, scales: Scales) -> None:
        self._tile = tile
        self._scales = scales
        self._lanes = range(0, len(tile.channels) * LANES, INSTRUCTIONS.lanes)
        self._sums = [
            [Variable(zero_register(code.builder)) for _ in self._lanes] for _ in tile.indices
        ]
        self._ranges: dict[int, tuple[Float, Float]] = {}

    def row_at(self, a: Floats, offset: Int) -> Floats:
        """Return the address of a row of `a`, whose `offset` counts bytes."""
        return Floats(a.address + offset)

    def add(self, sources: Sequence[Floats], columns: Table, b: Floats, b_step: Int) -> None:
        """Add `INSTRUCTIONS.words` words to every sum. `columns` count bytes."""
        words = range(INSTRUCTIONS.words)
        offsets = [columns[word] for word in words]
        b_rows = [Vectors((b + word * b_step).address, "int32") for word in words]
        weights = [
            [(b_row + lane).load(INSTRUCTIONS.lanes) for b_row in b_rows] for lane in self._lanes
        ]
        for source, totals in zip(sources, self._sums, strict=True):
            inputs = [_word_at(source.address + offset) for offset in offsets]
            for total, factors in zip(totals, weights, strict=True):
                total.value = INSTRUCTIONS.add_products(total.value, inputs, factors)

    def result(self, row: int, vector: int) -> Any:
        scales = self._scales
        channel = self._tile.channels[vector]
        if row not in self._ranges:
            found = scales.ranges + scales.range_of_row[self._tile.indices[row]]
            self._ranges[row] = found.spread(), found.spread(LANES)
        step, zero = self._ranges[row]
        count = LANES // INSTRUCTIONS.lanes
        registers = self._sums[row][vector * count : (vector + 1) * count]
        total = joined([register.value for register in registers]).converted()
        # Every byte of the input is too large by the range's zero.
        centred = (-zero).fma(scales.column_totals[channel], total)
        return centred.fma(step * scales.of_column[channel], self._tile.start[channel])


def _word_at(address: Int) -> Integer:
    """Return four bytes in every lane. They may begin anywhere."""
    pointer = Vectors(address, "int32")
    pointer.alignment = 1
    word: Integer = pointer.load()
    return word.spread(INSTRUCTIONS.lanes)
