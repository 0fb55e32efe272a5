"""The types that CPU kernels are written with. Running a kernel in Python emits its LLVM IR.

A kernel takes a `Code` and then its run-time arguments, each converted to its annotated type. Its
keyword arguments choose a variant at compile time. It becomes a C function that takes one pointer,
to an int64 array of the arguments.
"""

import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numpy.typing import DTypeLike

from nirtrain.backends.cpu.target import IS_ARM, IS_X86, LANES
from nirtrain.backends.llvm.code import Function, Pointer, Variable
from nirtrain.backends.llvm.values import (
    F32,
    I32,
    I64,
    Float,
    Integer,
    Mask,
    intrinsic_call,
    mangled,
)

FULL_BARRIER = 15
"""The one operand that Arm's `isb` takes."""


class Int(Integer):
    """A 64-bit scalar integer."""

    def narrowed(self) -> Integer:
        """Return this number as an int32."""
        return Integer(self.builder, self.builder.trunc(self.raw, I32))

    def in_lanes(self) -> Integer:
        """Return this number as an int32 in every lane."""
        return self.narrowed().spread(LANES)

    def counting(self) -> Any:
        """Return a vector of this number and those after it."""
        return self.in_lanes() + list(range(LANES))

    def first_lanes(self) -> Any:
        """Return a mask that is true in the first `self` lanes."""
        return self.in_lanes() > list(range(LANES))

    def lowest_bit(self) -> "Int":
        """Return the index of the lowest bit that is set."""
        found = intrinsic_call(self.builder, "llvm.cttz.i64", I64, self.raw, ir.IntType(1)(1))
        return Int(self.builder, found)

    def call(self, argument: "Int") -> None:
        """Call the function at this address."""
        kind = ir.FunctionType(ir.VoidType(), [I64]).as_pointer()
        self.builder.call(self.builder.inttoptr(self.raw, kind), [argument.raw])


def nonzero_bits(x: Float) -> Int:
    """Return an integer whose bit `i` is set if lane `i` is not zero. A NaN is not zero."""
    return Int(x.builder, x.builder.zext(x.builder.bitcast((x != 0).raw, ir.IntType(LANES)), I64))


class Vectors(Pointer):
    """A pointer. Indexing it reads or writes the whole vector that starts at that element."""

    def __init__(self, address: Int, dtype: DTypeLike) -> None:
        builder = address.builder
        super().__init__(builder, builder.inttoptr(address.raw, ir.PointerType()), dtype)

    def __getitem__(self, index: Any) -> Any:
        return (self + index).load(LANES)

    @property
    def address(self) -> Int:
        return Int(self.builder, self.builder.ptrtoint(self.raw, I64))

    def load_some(self, index: Any, mask: Mask) -> Any:
        """Load a vector. Lanes outside `mask` are not read, and are zero."""
        kind = ir.VectorType(self.element, LANES)
        operands = (self + index).raw, I32(1), mask.raw, kind(None)
        name = f"llvm.masked.load.{mangled(kind)}.p0"
        return self.wrapped(intrinsic_call(self.builder, name, kind, *operands))

    def store_some(self, index: Any, vector: Float, mask: Mask) -> None:
        name = f"llvm.masked.store.{mangled(vector.raw.type)}.p0"
        operands = vector.raw, (self + index).raw, I32(1), mask.raw
        intrinsic_call(self.builder, name, ir.VoidType(), *operands)

    def prefetch(self, level: int = 1) -> None:
        hints = I32(0), I32(4 - level), I32(1)  # for reading, into which cache, data
        intrinsic_call(self.builder, "llvm.prefetch.p0", ir.VoidType(), self.raw, *hints)


class Floats(Vectors):
    def __init__(self, address: Int) -> None:
        super().__init__(address, "float32")

    def moved(self, count: int) -> "Floats":
        """Return a pointer `count` bytes further on, which may lie between two floats."""
        if not count:
            return self
        moved = Floats(self.address + count)
        moved.alignment = math.gcd(self.alignment, count)
        return moved

    def spread(self, index: Any = 0) -> Any:
        """Return the float at `index`, broadcast to every lane."""
        return (self + index).load().spread(LANES)


class Table(Vectors):
    """A pointer to int32 values, which are read one at a time."""

    def __init__(self, address: Int, dtype: str = "int32") -> None:
        super().__init__(address, dtype)

    def __getitem__(self, index: Any) -> Int:
        return Int(self.builder, self.builder.sext((self + index).load().raw, I64))


class Longs(Table):
    """A pointer to int64 values. Its methods are atomic, for a value that threads share."""

    def __init__(self, address: Int) -> None:
        super().__init__(address, "int64")

    def latest(self) -> Int:
        return Int(self.builder, self.builder.load_atomic(self.raw, "acquire", 8, typ=I64))

    def increase(self, amount: Int) -> None:
        self.builder.atomic_rmw("add", self.raw, amount.raw, "acq_rel")

    def claim(self, seen: Int) -> Mask:
        """Add one to the value if it still equals `seen`, and return whether it did."""
        typed = self.builder.inttoptr(self.address.raw, I64.as_pointer())
        outcome = self.builder.cmpxchg(typed, seen.raw, (seen + 1).raw, "monotonic")
        return Mask(self.builder, self.builder.extract_value(outcome, 1))


class Rest:
    """The arguments after a kernel's fixed ones, whose number depends on the variant."""

    def __init__(self, address: Int) -> None:
        self.next = Longs(address)

    def take(self) -> Int:
        argument = self.next[0]
        self.next += 1
        return argument


class Code(Function):
    def __init__(self, name: str) -> None:
        super().__init__(name, I64)
        self.zeros = Float(self.builder, ir.VectorType(F32, LANES)(0))

    def scratch(self, vectors: int) -> Floats:
        """Allocate that many vectors on the stack."""
        with self.builder.goto_entry_block():
            room = self.builder.alloca(self.zeros.raw.type, vectors)
        return Floats(Int(self.builder, self.builder.ptrtoint(room, I64)))

    def int(self, number: Any) -> Int:
        return Int(self.builder, I64(0)).like(number)

    def until_zero(self, bits: Variable[Int]) -> Iterator[Int]:
        for _ in self.as_long_as(lambda: bits.value != 0):
            yield bits.value

    def pause(self) -> None:
        """Tell the CPU that this thread is only waiting."""
        if IS_X86:
            intrinsic_call(self.builder, "llvm.x86.sse2.pause", ir.VoidType())
        elif IS_ARM:
            # Arm's `yield` does nothing on most cores, but this barrier waits as `pause` does.
            intrinsic_call(self.builder, "llvm.aarch64.isb", ir.VoidType(), I32(FULL_BARRIER))


def source_of(name: str, kernel: Callable[..., None], variant: dict[str, Any]) -> str:
    """Return the LLVM IR of one variant of a kernel."""
    code = Code(name)
    rest = Rest(Int(code.builder, code.function.args[0]))
    arguments = []
    for parameter in list(inspect.signature(kernel).parameters.values())[1:]:
        if parameter.kind is not parameter.KEYWORD_ONLY:
            kind = parameter.annotation
            given = rest if kind is Rest else rest.take()
            arguments.append(given if isinstance(given, kind) else kind(given))
    kernel(code, *arguments, **variant)
    return code.source()
