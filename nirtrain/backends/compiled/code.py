"""Memory and control flow inside a kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic, Self, TypeVar

import numpy as np
from llvmlite import ir

from nirtrain.backends.compiled.target import LANES
from nirtrain.backends.compiled.values import (
    FLOATS,
    I32,
    I64,
    Int,
    Mask,
    Value,
    Vector,
    intrinsic_call,
    splat,
)

V = TypeVar("V", bound=Value)


class Pointer:
    element: Any

    def __init__(self, address: Int, raw: Any = None) -> None:
        self._address = address
        self.builder = address.builder
        self.raw = raw or self.builder.inttoptr(address.raw, self.element.as_pointer())

    def __add__(self, elements: Int | int) -> Self:
        offset = self._address.like(elements).raw
        return type(self)(self._address, self.builder.gep(self.raw, [offset]))

    def prefetch(self, level: int = 1) -> None:
        hints = I32(0), I32(4 - level), I32(1)  # for reading, into which cache, data
        intrinsic_call(self.builder, "llvm.prefetch.p0", ir.VoidType(), self.raw, *hints)


class Table(Pointer):
    """Points at int32 values."""

    element = I32

    def __getitem__(self, index: Int | int) -> Int:
        return Int(self.builder, self.builder.sext(self.builder.load((self + index).raw), I64))


class Longs(Pointer):
    """Points at int64 values."""

    element = I64

    def __getitem__(self, index: Int | int) -> Int:
        return Int(self.builder, self.builder.load((self + index).raw))

    def __setitem__(self, index: Int | int, value: Int) -> None:
        self.builder.store(value.raw, (self + index).raw)


class Floats(Pointer):
    """Points at float32 values. Indexing reads or writes the vector that starts there."""

    element = ir.FloatType()

    def __getitem__(self, index: Int | int) -> Vector:
        return Vector(self.builder, self.builder.load(self._vector(index), align=4))

    def __setitem__(self, index: Int | int, vector: Vector) -> None:
        self.builder.store(vector.raw, self._vector(index), align=4)

    def spread(self, index: Int | int = 0) -> Vector:
        """One float in every lane."""
        return Vector(self.builder, splat(self.builder, self.builder.load((self + index).raw)))

    def store_some(self, index: Int | int, vector: Vector, mask: Mask) -> None:
        name = f"llvm.masked.store.v{LANES}f32.p0"
        operands = vector.raw, self._vector(index), I32(4), mask.raw
        intrinsic_call(self.builder, name, ir.VoidType(), *operands)

    def _vector(self, index: Int | int) -> Any:
        return self.builder.bitcast((self + index).raw, FLOATS.as_pointer())


def _on_stack(builder: Any, kind: Any, count: int | None = None) -> Any:
    with builder.goto_entry_block():
        return builder.alloca(kind, count)


class Variable(Generic[V]):
    """A value that a loop or a branch changes. LLVM keeps it in a register."""

    def __init__(self, start: V) -> None:
        self._start = start
        self._slot = _on_stack(start.builder, start.raw.type)
        self.value = start

    @property
    def value(self) -> V:
        builder = self._start.builder
        return type(self._start)(builder, builder.load(self._slot))

    @value.setter
    def value(self, new: V) -> None:
        self._start.builder.store(new.raw, self._slot)


class Code:
    """The function that is being written."""

    def __init__(self, builder: Any) -> None:
        self._builder = builder
        self.zeros = Vector(builder, FLOATS(0))

    def int(self, number: Any) -> Int:
        return Int(self._builder, None).like(number)

    def range(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Int]:
        """`for i in code.range(...)` runs once in Python, and emits a loop."""
        index = Variable(self.int(start))
        for _ in self._as_long_as(lambda: index.value < stop):
            current = index.value
            yield current
            index.value = current + step

    def until_zero(self, bits: Variable[Int]) -> Iterator[Int]:
        for _ in self._as_long_as(lambda: bits.value != 0):
            yield bits.value

    def scratch(self, vectors: Any) -> Floats:
        """Room on the stack."""
        room = _on_stack(self._builder, FLOATS, vectors)
        return Floats(self.int(0), self._builder.bitcast(room, Floats.element.as_pointer()))

    def _as_long_as(self, condition: Any) -> Iterator[None]:
        builder = self._builder
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        builder.cbranch(condition().raw, body, after)
        builder.position_at_end(body)
        yield
        # The kernels unroll what is worth it; LLVM's own attempts only lengthen the first run.
        builder.branch(test).set_metadata("llvm.loop", self._leave_rolled())
        builder.position_at_end(after)

    def _leave_rolled(self) -> Any:
        module = self._builder.module
        hint = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
        loop = ir.MDValue(module, [], name=str(len(module.metadata)))
        loop.operands = (loop, hint)  # LLVM wants a loop's node to name itself
        return loop

    @contextmanager
    def when(self, condition: Mask) -> Iterator[None]:
        with self._builder.if_then(condition.raw):
            yield

    def lowest_bit(self, bits: Int) -> Int:
        """The index of the lowest bit that is set."""
        found = intrinsic_call(self._builder, "llvm.cttz.i64", I64, bits.raw, ir.IntType(1)(1))
        return Int(self._builder, found)

    def read(self, address: Int, dtype: str, mask: Mask | None = None) -> Vector:
        """A vector of any number type, as float32. Lanes outside `mask` are zero, and unread."""
        builder, kind = self._builder, np.dtype(dtype)
        floats = {4: ir.FloatType(), 8: ir.DoubleType()}
        element = floats[kind.itemsize] if kind.kind == "f" else ir.IntType(8 * kind.itemsize)
        vector = ir.VectorType(element, LANES)
        pointer = builder.inttoptr(address.raw, vector.as_pointer())
        if mask is None:
            raw = builder.load(pointer, align=1)
        else:
            name = f"llvm.masked.load.v{LANES}{element.intrinsic_name}.p0"
            raw = intrinsic_call(builder, name, vector, pointer, I32(1), mask.raw, vector(None))
        convert = {"f": builder.fptrunc, "i": builder.sitofp, "u": builder.uitofp}[kind.kind]
        return Vector(builder, convert(raw, FLOATS))


class Rest:
    """The arguments after a kernel's fixed ones, whose number depends on the variant."""

    def __init__(self, address: Int) -> None:
        self.address = address

    def take(self) -> Int:
        argument = Longs(self.address)[0]
        self.address += 8
        return argument
