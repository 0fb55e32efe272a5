"""Numbers inside a kernel. Using one in Python emits the LLVM instruction that does the same.

Vectors follow NumPy's protocols, so the formulas that `numpy` calls on arrays compile unchanged.
No operation is ever reordered or fused: a kernel gives the same bits on every CPU.
"""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from llvmlite import ir

from nirtrain.backends import special
from nirtrain.backends.compiled.target import LANES

I32, I64 = ir.IntType(32), ir.IntType(64)
FLOATS, WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(I32, LANES)


def intrinsic_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, arguments)


def _operator(instruction: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def apply(self: "Value", other: Any) -> "Value":
        operands = [self.raw, self.like(other).raw]
        emit = getattr(self.builder, instruction)
        return type(self)(self.builder, emit(*operands[:: -1 if reflected else 1]))

    return apply


def _comparison(symbol: str) -> Callable[[Any, Any], Any]:
    def apply(self: "Value", other: Any) -> "Mask":
        compare = getattr(self.builder, self.comparison)
        return Mask(self.builder, compare(symbol, self.raw, self.like(other).raw))

    return apply


class Value:
    kind: ClassVar[Any]
    comparison: ClassVar[str] = "icmp_signed"

    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder = builder
        self.raw = raw

    def like(self, other: Any) -> Self:
        """`other` as a value of this type, if it is a Python number."""
        if isinstance(other, type(self)):
            return other
        return type(self)(self.builder, self.kind(other))

    __lt__ = _comparison("<")
    __gt__ = _comparison(">")
    __eq__ = _comparison("==")
    __ne__ = _comparison("!=")


class Mask(Value):
    """The result of a comparison: one truth value, or one for each lane."""

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        return {np.where: Mask.choose}[function](*operands)

    def choose(self, yes: Any, no: Any) -> Any:
        model = yes if isinstance(yes, Value) else no
        if not isinstance(model, Value):
            model = Vector(self.builder, None)
        chosen = self.builder.select(self.raw, model.like(yes).raw, model.like(no).raw)
        return type(model)(self.builder, chosen)


class Integer(Value):
    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__ = _operator("sub")
    __rsub__ = _operator("sub", reflected=True)
    __and__ = _operator("and_")
    __or__ = _operator("or_")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("lshr")


class Int(Integer):
    """One 64-bit integer."""

    kind = I64

    def at_most(self, other: "Int | int") -> "Int":
        smaller: Int = (self < other).choose(self, other)
        return smaller

    def spread(self) -> "Words":
        return Words(self.builder, splat(self.builder, self.builder.trunc(self.raw, I32)))

    def first_lanes(self) -> Mask:
        """True in the first `self` lanes."""
        mask: Mask = Words(self.builder, WORDS(list(range(LANES)))) < self.spread()
        return mask


class Words(Integer):
    """A vector of 32-bit integers."""

    kind = WORDS

    def reinterpreted(self) -> "Vector":
        return Vector(self.builder, self.builder.bitcast(self.raw, FLOATS))


class Vector(Value):
    """A vector of float32."""

    kind = FLOATS
    comparison = "fcmp_ordered"
    __add__ = __radd__ = _operator("fadd")
    __mul__ = __rmul__ = _operator("fmul")
    __sub__ = _operator("fsub")
    __rsub__ = _operator("fsub", reflected=True)
    __truediv__ = _operator("fdiv")
    __rtruediv__ = _operator("fdiv", reflected=True)

    def __neg__(self) -> "Vector":
        return Vector(self.builder, self.builder.fneg(self.raw))

    def __array_ufunc__(self, function: Any, method: str, *operands: Any) -> "Vector":
        return self._call({np.abs: "fabs", np.sqrt: "sqrt"}[function])

    def fma(self, factor: Any, addend: Any) -> "Vector":
        """self * factor + addend, rounded once."""
        return self._call("fma", factor, addend)

    def reinterpreted(self) -> Words:
        return Words(self.builder, self.builder.bitcast(self.raw, WORDS))

    def shuffled(self, other: "Vector", lanes: list[int]) -> "Vector":
        """Lanes picked from `self` followed by `other`."""
        return Vector(self.builder, self.builder.shuffle_vector(self.raw, other.raw, WORDS(lanes)))

    def nonzero_bits(self) -> Int:
        """Bit `i` is set if lane `i` is anything but zero, a NaN included."""
        builder = self.builder
        lanes = builder.fcmp_unordered("!=", self.raw, FLOATS(0))
        return Int(builder, builder.zext(builder.bitcast(lanes, ir.IntType(LANES)), I64))

    def _call(self, name: str, *others: Any) -> "Vector":
        operands = [self.like(operand).raw for operand in (self, *others)]
        name = f"llvm.{name}.v{LANES}f32"
        return Vector(self.builder, intrinsic_call(self.builder, name, FLOATS, *operands))


def splat(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, I32(0))
    return builder.shuffle_vector(first, first, WORDS(None))


@special.as_float.register
def _as_float(bits: Words) -> Vector:
    return Vector(bits.builder, bits.builder.sitofp(bits.raw, FLOATS))


LN2_HIGH, LN2_LOW = 0.693145751953125, 1.4286068203094173e-06
ROUNDER = 1.5 * 2**23
"""Adding this leaves a float's nearest integer in the low bits of the sum."""


@special.exp.register
def _exp(x: Vector) -> Any:
    """Saturates beyond e^60, and is 0 below e^-60, so that no denormal comes of it."""
    clamped = (x > 60).choose(60, x)
    shifted = clamped.fma(1.4426950408889634, ROUNDER)
    twos = shifted - ROUNDER
    rest = twos.fma(-LN2_LOW, twos.fma(-LN2_HIGH, clamped))
    series = x.like(1 / 5040)
    for coefficient in 1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1, 1:
        series = series.fma(rest, coefficient)
    power_of_two = ((shifted.reinterpreted() + 127) << 23).reinterpreted()
    return (x < -60).choose(0, series * power_of_two)


@special.log.register
def _log(x: Vector) -> Any:
    """For positive x, as 2^twos * m with m near 1, and log(m) = 2 atanh((m - 1) / (m + 1))."""
    half_root_two = 0x3F3504F3
    bits = x.reinterpreted() + (0x3F800000 - half_root_two)
    twos = special.as_float((bits >> 23) - 127)
    m = ((bits & 0x7FFFFF) + half_root_two).reinterpreted()
    s = (m - 1) / (m + 1)
    series = s * special.polynomial(s * s, 2 / 9, 2 / 7, 2 / 5, 2 / 3, 2)
    return twos.fma(LN2_HIGH, twos.fma(LN2_LOW, series)) + (x - x)  # the last term keeps a NaN
