"""What a kernel is written with. Running the kernel's Python function emits its LLVM IR."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from llvmlite import ir

from nirtrain.backends.compiled.values import I32, I64, intrinsic_call
from nirtrain.backends.cuda.memory import DeviceArray
from nirtrain.backends.cuda.values import F32, Float, Int, Long, Truth

TRIPLE = "nvptx64-nvidia-cuda"
GLOBAL, SHARED = ir.PointerType(addrspace=1), ir.PointerType(addrspace=3)
FLOAT_KINDS = {4: F32, 8: ir.DoubleType()}


@dataclass(frozen=True)
class Launch:
    name: str
    source: str
    """LLVM IR. Addresses and whatever follows from the batch size are arguments, not part of it."""

    grid: tuple[int, int]
    threads: int
    arguments: list[np.generic]
    reads: list[DeviceArray]
    writes: list[DeviceArray]


class Code:
    """One kernel in the making, with the arguments and the grid that it will be launched with."""

    def __init__(self, name: str) -> None:
        self._module = ir.Module()
        self._module.triple = TRIPLE
        self._function = ir.Function(self._module, ir.FunctionType(ir.VoidType(), []), name)
        self._function.calling_convention = "ptx_kernel"
        self._entry = ir.IRBuilder(self._function.append_basic_block())
        self.builder = ir.IRBuilder(self._function.append_basic_block())
        self._arguments: list[np.generic] = []
        self._pointers: dict[int, Any] = {}
        self.reads: list[DeviceArray] = []
        self.writes: list[DeviceArray] = []

    def start(self, threads: int, blocks: int, layers: int = 1) -> tuple[Int, Int, Int]:
        """Set the grid. Gives this thread's number in its block, its block and its layer."""
        self._threads, self._grid = threads, (blocks, layers)
        bound = [self._function, "maxntidx", I32(threads)]
        self._module.add_named_metadata("nvvm.annotations", bound)
        thread, block, layer = (
            Int(self.builder, intrinsic_call(self.builder, f"llvm.nvvm.read.ptx.sreg.{name}", I32))
            for name in ("tid.x", "ctaid.x", "ctaid.y")
        )
        return thread, block, layer

    def each(self, count: int) -> Iterator[Int]:
        """Set a grid with a thread for each of `count` indices; the body is that thread's."""
        thread, block, _ = self.start(256, -(-count // 256))
        index = block * 256 + thread
        with self.when(index < self.integer(count)):
            yield index

    def finish(self) -> Launch:
        self._entry.branch(self._function.blocks[1])
        self.builder.ret_void()
        name, source = self._function.name, str(self._module)
        return Launch(
            name, source, self._grid, self._threads, self._arguments, self.reads, self.writes
        )

    # Arguments

    def _argument(self, kind: Any, value: np.generic) -> Any:
        self._arguments.append(value)
        self._function.args += (ir.Argument(self._function, kind),)
        return self._function.args[-1]

    def integer(self, value: int) -> Int:
        return Int(self.builder, self._argument(I32, np.uint32(value)))

    def real(self, value: float) -> Float:
        with np.errstate(over="ignore"):
            return Float(self.builder, self._argument(F32, np.float32(value)))

    def pointer(self, array: DeviceArray) -> "Pointer":
        """Arrays that one kernel takes must be the same or not overlap, if it writes to either."""
        if array.address not in self._pointers:
            self._pointers[array.address] = self._argument(GLOBAL, np.uint64(array.address))
            self._pointers[array.address].add_attribute("noalias")
        return Pointer(self, self._pointers[array.address], array.dtype, array)

    # Storage

    def shared(self, floats: int) -> "Pointer":
        """The block's shared memory. A kernel asks once."""
        kind = ir.ArrayType(F32, floats)
        memory = ir.GlobalVariable(self._module, kind, "tiles", SHARED.addrspace)
        memory.type, memory.linkage, memory.align = SHARED, "internal", 16
        return Pointer(self, memory, np.dtype(np.float32))

    def constant(self, value: Float | float) -> Float:
        return Float(self.builder, None).like(value)

    def variables(self, values: Sequence[Float | float]) -> "Variables":
        variables = Variables(self, [self._entry.alloca(F32) for _ in values])
        variables.set(values)
        return variables

    # Control

    def when(self, condition: Truth) -> AbstractContextManager[object]:
        branch: AbstractContextManager[object] = self.builder.if_then(condition.raw)
        return branch

    def barrier(self) -> None:
        intrinsic_call(self.builder, "llvm.nvvm.barrier0", ir.VoidType())

    def loop(self, start: Any, stop: Any, step: Any = 1, unroll: int = 1) -> Iterator[Int]:
        """Like `range`. The Python body runs once, and emits the loop's body."""
        builder = self.builder
        before = builder.block
        head, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        index = Int(builder, builder.phi(I32))
        index.raw.add_incoming(index.like(start).raw, before)
        builder.cbranch((index < stop).raw, body, after)
        builder.position_at_end(body)
        yield index
        index.raw.add_incoming((index + step).raw, builder.block)
        hint = self._module.add_metadata(["llvm.loop.unroll.count", I32(unroll)])
        identity = ir.MDValue(self._module, [], str(len(self._module.metadata)))
        identity.operands = identity, hint  # LLVM wants a loop's metadata to name itself first
        builder.branch(head).set_metadata("llvm.loop", identity)
        builder.position_at_end(after)


@dataclass(frozen=True)
class Variables:
    """Registers that keep their values across the branches and turns of a loop."""

    code: Code
    slots: list[Any]

    def get(self) -> list[Float]:
        return [Float(self.code.builder, self.code.builder.load(slot)) for slot in self.slots]

    def set(self, values: Sequence[Any]) -> None:
        for slot, value in zip(self.slots, values, strict=True):
            self.code.builder.store(self.code.constant(value).raw, slot)


@dataclass(frozen=True)
class Pointer:
    """Into `array` or, without one, into shared memory. The code notes what is read and written."""

    code: Code
    raw: Any
    dtype: np.dtype[Any]
    array: DeviceArray | None = None

    @property
    def _kind(self) -> Any:
        size = self.dtype.itemsize
        return FLOAT_KINDS[size] if self.dtype.kind == "f" else ir.IntType(8 * size)

    def __add__(self, offset: Any) -> "Pointer":
        index = I32(offset) if isinstance(offset, int) else offset.raw
        return replace(self, raw=self.code.builder.gep(self.raw, [index], source_etype=self._kind))

    def __getitem__(self, offset: Any) -> Any:
        kind = self._kind
        value = {F32: Float, I32: Int, I64: Long}[kind]
        return value(self.code.builder, (self + offset)._load(kind, 1))

    def __setitem__(self, offset: Any, value: Any) -> None:
        (self + offset)._store(value.raw, 1)

    def converted(self) -> Float:
        """The number here, of whatever type, as a float."""
        builder, raw = self.code.builder, self._load(self._kind, 1)
        if self.dtype.kind == "f":
            convert = builder.fptrunc
        else:
            convert = builder.sitofp if self.dtype.kind == "i" else builder.uitofp
        return Float(builder, convert(raw, F32))

    def load_run(self, count: int) -> list[Float]:
        """1, 2 or 4 floats in one access. The address must be a multiple of their size."""
        builder, run = self.code.builder, self._load(ir.VectorType(F32, count), count)
        return [Float(builder, builder.extract_element(run, I32(i))) for i in range(count)]

    def store_run(self, values: Sequence[Float]) -> None:
        run = ir.VectorType(F32, len(values))(ir.Undefined)
        for i, value in enumerate(values):
            run = self.code.builder.insert_element(run, value.raw, I32(i))
        self._store(run, len(values))

    def _load(self, kind: Any, count: int) -> Any:
        if self.array is not None:
            self.code.reads.append(self.array)
        return self.code.builder.load(self.raw, typ=kind, align=count * self.dtype.itemsize)

    def _store(self, raw: Any, count: int) -> None:
        if self.array is not None:
            self.code.writes.append(self.array)
        self.code.builder.store(raw, self.raw, align=count * self.dtype.itemsize)
