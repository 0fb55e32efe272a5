"""Memory and control flow inside a kernel. Running a kernel's Python function emits its LLVM IR."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from copy import copy
from typing import Any, Generic, Self, TypeVar

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from nirtrain.backends.llvm.values import F32, F64, I32, Float, Integer, Mask, Unsigned, Value

V = TypeVar("V", bound=Value)


class Pointer:
    def __init__(self, builder: Any, raw: Any, dtype: DTypeLike) -> None:
        self.builder = builder
        self.raw = raw
        self.dtype = np.dtype(dtype)
        size = self.dtype.itemsize
        self.alignment = size  # in bytes; LLVM may rely on it
        self.element = {4: F32, 8: F64}[size] if self.dtype.kind == "f" else ir.IntType(8 * size)

    def __add__(self, elements: Any) -> Self:
        index = elements.raw if isinstance(elements, Value) else I32(elements)
        moved = copy(self)
        moved.raw = self.builder.gep(self.raw, [index], source_etype=self.element)
        return moved

    def load(self, lanes: int | None = None, aligned_to: int = 1) -> Any:
        """Load a scalar, or a vector of `lanes`, from a multiple of `aligned_to` elements."""
        kind = ir.VectorType(self.element, lanes) if lanes else self.element
        alignment = aligned_to * self.alignment
        return self.wrapped(self.builder.load(self.raw, typ=kind, align=alignment))

    def store(self, value: Value, aligned_to: int = 1) -> None:
        self.builder.store(value.raw, self.raw, align=aligned_to * self.alignment)

    def wrapped(self, raw: Any) -> Any:
        return {"f": Float, "i": Integer}.get(self.dtype.kind, Unsigned)(self.builder, raw)

    def __setitem__(self, index: Any, value: Value) -> None:
        (self + index).store(value)


class Variable(Generic[V]):
    """A value that a loop or a branch changes. LLVM keeps it in a register."""

    def __init__(self, start: V) -> None:
        self._start = start
        with start.builder.goto_entry_block():
            self._slot = start.builder.alloca(start.raw.type)
        self.value = start

    @property
    def value(self) -> Any:
        builder = self._start.builder
        return type(self._start)(builder, builder.load(self._slot))

    @value.setter
    def value(self, new: Any) -> None:
        self._start.builder.store(self._start.like(new).raw, self._slot)


class Function:
    """The function that is being written. Its loops run once in Python, and emit their bodies."""

    def __init__(self, name: str, *arguments: Any) -> None:
        self.module = ir.Module()
        self.function = ir.Function(self.module, ir.FunctionType(ir.VoidType(), arguments), name)
        self.builder = ir.IRBuilder(self.function.append_basic_block())

    def int(self, number: Any) -> Any:
        """Return `number` as the type of integer that counts this processor's loops."""
        raise NotImplementedError

    def source(self) -> str:
        self.builder.ret_void()
        return str(self.module)

    def when(self, condition: Mask) -> AbstractContextManager[object]:
        branch: AbstractContextManager[object] = self.builder.if_then(condition.raw)
        return branch

    def range(self, start: Any, stop: Any, step: Any = 1, unroll: Any = 1) -> Iterator[Any]:
        index = Variable(self.int(start))
        for _ in self.as_long_as(lambda: index.value < stop, unroll):
            current = index.value
            yield current
            index.value = current + step

    def as_long_as(self, condition: Callable[[], Mask], unroll: Any = 1) -> Iterator[None]:
        builder = self.builder
        module = self.module
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        builder.cbranch(condition().raw, body, after)
        builder.position_at_end(body)
        yield
        # The kernels say what is worth unrolling; LLVM's own attempts only lengthen the first run.
        count = ["llvm.loop.unroll.count", I32(unroll)]
        hint = module.add_metadata(count if unroll > 1 else ["llvm.loop.unroll.disable"])
        loop = ir.MDValue(module, [], name=str(len(module.metadata)))
        loop.operands = loop, hint  # LLVM wants a loop's node to name itself
        builder.branch(test).set_metadata("llvm.loop", loop)
        builder.position_at_end(after)
