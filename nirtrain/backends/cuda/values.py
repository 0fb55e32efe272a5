"""One thread's numbers inside a kernel: the CPU's traced values, with a single lane.

So formulas compile unchanged, and `exp` and `log` are the CPU's, with no approximate instruction.
"""

from typing import Any, Self

import numpy as np
from llvmlite import ir

from nirtrain.backends import special
from nirtrain.backends.compiled.values import I32, I64, Integer, Mask, Vector, Words, intrinsic_call

F32 = ir.FloatType()


class Truth(Mask):
    def __and__(self, other: Mask) -> "Truth":
        return Truth(self.builder, self.builder.and_(self.raw, other.raw))

    def __or__(self, other: Mask) -> "Truth":
        return Truth(self.builder, self.builder.or_(self.raw, other.raw))

    def __invert__(self) -> "Truth":
        return Truth(self.builder, self.builder.not_(self.raw))

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        condition, yes, no = operands
        return {np.where: Truth.choose}[function](
            condition, Float(self.builder, None).like(yes), no
        )


class Scalar:
    """Comparisons that give a `Truth`."""

    def _compare(self: Any, symbol: str, other: Any) -> Truth:
        compare = getattr(self.builder, self.comparison)
        return Truth(self.builder, compare(symbol, self.raw, self.like(other).raw))

    def __lt__(self, other: Any) -> Truth:
        return self._compare("<", other)

    def __gt__(self, other: Any) -> Truth:
        return self._compare(">", other)

    def __eq__(self, other: Any) -> Truth:  # type: ignore[override]
        return self._compare("==", other)


class Unsigned(Scalar, Integer):
    """A negative number counts as a huge one, so `x < n` checks both ends of a range."""

    comparison = "icmp_unsigned"

    def __floordiv__(self, other: Any) -> Self:
        return type(self)(self.builder, self.builder.udiv(self.raw, self.like(other).raw))

    def __mod__(self, other: Any) -> Self:
        return type(self)(self.builder, self.builder.urem(self.raw, self.like(other).raw))

    def at_most(self, other: Any) -> Any:
        return (self < other).choose(self, other)


class Long(Unsigned):
    """For positions in an epoch and in a data set."""

    kind = I64

    def like(self, other: Any) -> Self:
        if isinstance(other, Int):
            return type(self)(self.builder, self.builder.zext(other.raw, I64))
        return super().like(other)


class Int(Unsigned, Words):
    """Enough for any index within a pass or a model, given the limits in `nn.network`."""

    kind = I32

    def reinterpreted(self) -> "Float":
        return Float(self.builder, self.builder.bitcast(self.raw, F32))


class Float(Scalar, Vector):
    kind = F32

    def __neg__(self) -> "Float":
        return Float(self.builder, self.builder.fneg(self.raw))

    def reinterpreted(self) -> Int:
        return Int(self.builder, self.builder.bitcast(self.raw, I32))

    def _call(self, name: str, *others: Any) -> "Float":
        operands = [self.like(operand).raw for operand in (self, *others)]
        return Float(self.builder, intrinsic_call(self.builder, f"llvm.{name}.f32", F32, *operands))


@special.as_float.register
def _as_float(bits: Int) -> Float:
    return Float(bits.builder, bits.builder.sitofp(bits.raw, F32))
