"""The integer arithmetic of the product kernel: four 8-bit terms in each 32-bit lane.

Each CPU has its own instruction for that. None of them can overflow on the numbers that
`backends.integers` gives, so all give the same sums.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

from llvmlite import ir

from nirtrain.backends.cpu.target import LANES, SUMS_IN_REGISTERS, has_feature
from nirtrain.backends.integers import BLOCK, WORD
from nirtrain.backends.llvm.values import I32, Integer, intrinsic_call

I8 = ir.IntType(8)
I16 = ir.IntType(16)
Words = Sequence[Integer]


def _as(x: Integer, element: Any) -> Any:
    """Return the same bits, as a vector of another width of integer."""
    bits = x.raw.type.count * x.raw.type.element.width
    return x.builder.bitcast(x.raw, ir.VectorType(element, bits // element.width))


def _vnni(total: Integer, inputs: Words, weights: Words) -> Integer:
    """Add one word's products by `vpdpbusd`."""
    name = f"llvm.x86.avx512.vpdpbusd.{32 * total.raw.type.count}"
    operands = total.raw, inputs[0].raw, weights[0].raw
    return Integer(total.builder, intrinsic_call(total.builder, name, total.raw.type, *operands))


def _sdot(total: Integer, inputs: Words, weights: Words) -> Integer:
    """Add one word's products by Arm's `sdot`. Inputs of 7 bits are the same when signed."""
    name = "llvm.aarch64.neon.sdot.v4i32.v16i8"
    operands = total.raw, _as(weights[0], I8), _as(inputs[0], I8)
    return Integer(total.builder, intrinsic_call(total.builder, name, total.raw.type, *operands))


def _maddubs(names: tuple[str, str], total: Integer, inputs: Words, weights: Words) -> Integer:
    """Add a block's products by `vpmaddubsw`.

    Widening its 16-bit sums takes a multiplication too, so it is done once for the whole block.
    """
    builder = total.builder
    halves = ir.VectorType(I16, 2 * total.raw.type.count)
    products = [
        Integer(builder, intrinsic_call(builder, names[0], halves, _as(x, I8), _as(weight, I8)))
        for x, weight in zip(inputs, weights, strict=True)
    ]
    operands = reduce(add, products).raw, halves(1)
    widened = Integer(builder, intrinsic_call(builder, names[1], total.raw.type, *operands))
    return total + widened  # type: ignore[no-any-return]


def _plain(total: Integer, inputs: Words, weights: Words) -> Integer:
    """Add one word's products with no special instruction."""
    builder = total.builder

    def term(word: Integer, place: int) -> Integer:
        highest = word << 8 * (WORD - 1 - place)
        return Integer(builder, builder.ashr(highest.raw, word.like(8 * (WORD - 1)).raw))

    for place in range(WORD):
        total += term(inputs[0], place) * term(weights[0], place)
    return total


@dataclass(frozen=True)
class Instructions:
    """The way that one kind of CPU multiplies words."""

    add_products: Callable[[Integer, Words, Words], Integer]
    lanes: int
    """The 32-bit lanes of one register."""

    words: int = 1
    """The number of words of a sum that `add_products` takes at once."""

    @property
    def sums_in_registers(self) -> int:
        """A block's 16-bit sums take as many registers as the 32-bit ones."""
        return SUMS_IN_REGISTERS if self.words == 1 else SUMS_IN_REGISTERS // 2


def _best_instructions() -> Instructions:
    if has_feature("avx512vnni"):
        return Instructions(_vnni, lanes=16)
    if has_feature("avx512bw"):
        names = "llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"
        return Instructions(partial(_maddubs, names), lanes=16, words=BLOCK)
    if has_feature("avxvnni"):
        return Instructions(_vnni, lanes=8)
    if has_feature("avx2"):
        names = "llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"
        return Instructions(partial(_maddubs, names), lanes=8, words=BLOCK)
    if has_feature("dotprod"):
        return Instructions(_sdot, lanes=4)
    return Instructions(_plain, lanes=LANES)


INSTRUCTIONS = _best_instructions()


def zero_register(builder: Any) -> Integer:
    return Integer(builder, ir.VectorType(I32, INSTRUCTIONS.lanes)(0))
