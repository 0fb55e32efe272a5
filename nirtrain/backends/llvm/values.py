"""Numbers inside a kernel. Using one in Python emits the LLVM instruction that does the same.

A value is one number (a GPU thread's) or a vector of them (a CPU's). Values follow NumPy's
protocols, so a formula runs on them as it does on arrays. No operation is ever reordered or fused:
a kernel gives the same bits on every processor.
"""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from llvmlite import ir

from nirtrain.backends import special

I32 = ir.IntType(32)
I64 = ir.IntType(64)
F32 = ir.FloatType()
F64 = ir.DoubleType()
LARGEST_FLOAT = float(np.finfo(np.float32).max)


def intrinsic_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, arguments)


def mangled(kind: Any) -> str:
    """Return a type's name as it is written in the names of LLVM's intrinsics."""
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{mangled(kind.element)}"
    return str(kind.intrinsic_name)


def _operator(instruction: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def apply(self: "Value", other: Any) -> "Value":
        operands = [self.raw, self.like(other).raw]
        emit = getattr(self.builder, instruction)
        if reflected:
            operands.reverse()
        return type(self)(self.builder, emit(*operands))

    return apply


def _comparison(symbol: str) -> Callable[[Any, Any], Any]:
    def apply(self: "Value", other: Any) -> "Mask":
        compare = getattr(self.builder, self.comparison)
        return Mask(self.builder, compare(symbol, self.raw, self.like(other).raw))

    return apply


class Value:
    comparison: ClassVar[str] = "icmp_signed"

    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder = builder
        self.raw = raw

    def like(self, other: Any) -> Self:
        """Return `other`, which may be a Python number, as a value of this type."""
        raw = other.raw if isinstance(other, Value) else self.raw.type(other)
        return type(self)(self.builder, raw)

    def with_lanes(self, element: Any) -> Any:
        """Return the type that has an `element` for each of this value's lanes."""
        kind = self.raw.type
        return ir.VectorType(element, kind.count) if isinstance(kind, ir.VectorType) else element

    def spread(self, lanes: int) -> Self:
        """Return this scalar, broadcast to every lane."""
        first = self.builder.insert_element(
            ir.VectorType(self.raw.type, lanes)(None), self.raw, I32(0)
        )
        vector = type(self)(self.builder, first)
        return vector.shuffled(vector, [0] * lanes)

    def shuffled(self, other: "Value", lanes: list[int]) -> Self:
        """Return the given lanes of the concatenation of `self` and `other`."""
        picks = ir.VectorType(I32, len(lanes))(lanes)
        return type(self)(self.builder, self.builder.shuffle_vector(self.raw, other.raw, picks))

    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    __eq__ = _comparison("==")
    __and__ = _operator("and_")
    __or__ = _operator("or_")

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)  # true of a NaN, as in NumPy


class Mask(Value):
    """The result of a comparison."""

    def __invert__(self) -> "Mask":
        return Mask(self.builder, self.builder.not_(self.raw))

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        return {np.where: Mask.choose}[function](*operands)

    def choose(self, yes: Any, no: Any) -> Any:
        model = yes if isinstance(yes, Value) else no
        if not isinstance(model, Value):
            model = Float(self.builder, self.with_lanes(F32)(0))
        chosen = self.builder.select(self.raw, model.like(yes).raw, model.like(no).raw)
        return type(model)(self.builder, chosen)


class Integer(Value):
    """A signed integer. Division and `>>` are only for numbers that are not negative."""

    conversion: ClassVar[str] = "sitofp"
    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__ = _operator("sub")
    __rsub__ = _operator("sub", reflected=True)
    __floordiv__ = _operator("udiv")
    __mod__ = _operator("urem")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("lshr")

    def at_most(self, other: Any) -> Any:
        return (self < other).choose(self, other)

    def converted(self, element: Any = F32) -> "Float":
        convert = getattr(self.builder, self.conversion)
        return Float(self.builder, convert(self.raw, self.with_lanes(element)))

    def reinterpreted(self) -> "Float":
        return Float(self.builder, self.builder.bitcast(self.raw, self.with_lanes(F32)))


class Unsigned(Integer):
    """An unsigned integer. A negative one counts as huge, so `x < n` checks both bounds."""

    comparison = "icmp_unsigned"
    conversion = "uitofp"

    def like(self, other: Any) -> Self:
        """Return `other` as a value of this type. A narrower integer is widened."""
        return type(self)(self.builder, self.builder.zext(super().like(other).raw, self.raw.type))


class Float(Value):
    comparison = "fcmp_ordered"
    __add__ = __radd__ = _operator("fadd")
    __mul__ = __rmul__ = _operator("fmul")
    __sub__ = _operator("fsub")
    __rsub__ = _operator("fsub", reflected=True)
    __truediv__ = _operator("fdiv")
    __rtruediv__ = _operator("fdiv", reflected=True)

    def like(self, other: Any) -> Self:
        too_large = isinstance(other, float) and abs(other) > LARGEST_FLOAT
        return super().like(other * np.inf if too_large else other)

    def __neg__(self) -> "Float":
        return Float(self.builder, self.builder.fneg(self.raw))

    def __array_ufunc__(self, function: Any, method: str, *operands: Any) -> Any:
        if function in (np.maximum, np.minimum):
            a, b = map(self.like, operands)
            b_wins = a < b if function is np.maximum else a > b
            return (b_wins | (b != b)).choose(b, a)  # a NaN on either side is kept
        return self._call({np.abs: "fabs", np.sqrt: "sqrt", np.rint: "rint"}[function])

    def fma(self, factor: Any, addend: Any) -> "Float":
        """Return self * factor + addend, rounded once."""
        return self._call("fma", factor, addend)

    def converted(self, element: Any = F32) -> "Float":
        """Convert to a float type that is no wider."""
        return Float(self.builder, self.builder.fptrunc(self.raw, self.with_lanes(element)))

    def reinterpreted(self) -> Integer:
        return Integer(self.builder, self.builder.bitcast(self.raw, self.with_lanes(I32)))

    def _call(self, name: str, *others: Any) -> "Float":
        operands = [self.like(operand).raw for operand in (self, *others)]
        name = f"llvm.{name}.{mangled(self.raw.type)}"
        return Float(self.builder, intrinsic_call(self.builder, name, self.raw.type, *operands))


special.as_float.register(Integer, Integer.converted)
