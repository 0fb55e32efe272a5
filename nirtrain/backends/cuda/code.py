"""The types that GPU kernels are written with. Integers have 32 bits, unless loaded as 64."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

from nirtrain.backends.cuda.driver import Driver
from nirtrain.backends.cuda.memory import DeviceArray
from nirtrain.backends.llvm import code
from nirtrain.backends.llvm.code import Function, Variable
from nirtrain.backends.llvm.values import F32, I32, I64, Float, Unsigned, Value, intrinsic_call

GLOBAL = ir.PointerType(addrspace=1)
SHARED = ir.PointerType(addrspace=3)

BLOCK_THREADS = 256

MOST_PARAMETERS = 500
"""The most arguments that are passed as parameters. Any more are passed in memory.

A launch takes 4,096 bytes of parameters, and each has up to 8.
"""


@dataclass(frozen=True)
class Launch:
    name: str
    source: str
    """The LLVM IR. Addresses, and numbers that depend on the batch size, are arguments instead."""

    grid: tuple[int, int]
    threads: int
    arguments: list[np.generic]
    reads: list[DeviceArray]
    writes: list[DeviceArray]


class Code(Function):
    """A kernel that is being written, with the arguments and the grid for its launch."""

    def __init__(self, name: str, driver: Driver | None = None) -> None:
        """Start a kernel. It needs the `driver` only if it has over `MOST_PARAMETERS` arguments."""
        super().__init__(name)
        self._driver = driver
        self.function.calling_convention = "ptx_kernel"
        self._arguments: list[np.generic] = []
        self._pointers: dict[int, Any] = {}
        self._spilled: list[bytes] = []
        self.reads: list[DeviceArray] = []
        self.writes: list[DeviceArray] = []

    def start(
        self, threads: int, blocks: int, layers: int = 1
    ) -> tuple[Unsigned, Unsigned, Unsigned]:
        """Set the grid to `blocks` x `layers` blocks of `threads` threads.

        Return this thread's index in its block, and its block's two indices.
        """
        self._threads = threads
        self._grid = (blocks, layers)
        bound = [self.function, "maxntidx", I32(threads)]
        self.module.add_named_metadata("nvvm.annotations", bound)
        return self._register("tid.x"), self._register("ctaid.x"), self._register("ctaid.y")

    def _register(self, name: str) -> Unsigned:
        raw = intrinsic_call(self.builder, f"llvm.nvvm.read.ptx.sreg.{name}", I32)
        return Unsigned(self.builder, raw)

    def each(self, count: int) -> Iterator[Unsigned]:
        """Set a grid with a thread for each of `count` indices, and yield this thread's index."""
        thread, block, _ = self.start(BLOCK_THREADS, -(-count // BLOCK_THREADS))
        index = block * BLOCK_THREADS + thread
        with self.when(index < self.integer(count)):
            yield index

    def finish(self) -> Launch:
        if self._spilled:
            assert self._driver
            slots = np.frombuffer(b"".join(self._spilled), np.uint64)
            table = DeviceArray.copy_of(self._driver, slots)
            self._arguments[MOST_PARAMETERS] = np.uint64(table.address)
            self.reads.append(table)
        name = self.function.name
        source = self.source()
        return Launch(
            name, source, self._grid, self._threads, self._arguments, self.reads, self.writes
        )

    # Arguments

    def _argument(self, kind: Any, value: np.generic) -> Any:
        if len(self._arguments) < MOST_PARAMETERS:
            return self._parameter(kind, value)
        return self._from_memory(kind, value)

    def _parameter(self, kind: Any, value: np.generic) -> Any:
        self._arguments.append(value)
        self.function.args += (ir.Argument(self.function, kind),)
        return self.function.args[-1]

    def _from_memory(self, kind: Any, value: np.generic) -> Any:
        """Load an argument from a table of 8-byte slots, whose address is the last parameter."""
        if not self._spilled:
            self._parameter(GLOBAL, np.uint64(0))  # `finish` fills in the address
        table = self.function.args[MOST_PARAMETERS]
        slot = self.builder.gep(table, [I32(len(self._spilled))], source_etype=I64)
        self._spilled.append(value.tobytes().ljust(8, b"\0"))
        return self.builder.load(slot, typ=kind, align=8)

    def integer(self, value: int) -> Unsigned:
        return Unsigned(self.builder, self._argument(I32, np.uint32(value)))

    def real(self, value: float) -> Float:
        with np.errstate(over="ignore"):
            return Float(self.builder, self._argument(F32, np.float32(value)))

    def pointer(self, array: DeviceArray) -> "Pointer":
        """Pass an array to the kernel, and return a pointer to it.

        Two arrays must be the same or not overlap, if the kernel writes to either.
        """
        raw = self._pointers.get(array.address)
        if raw is None:
            raw = self._argument(GLOBAL, np.uint64(array.address))
            # An address from memory is not reused, as its load may be inside a branch.
            if isinstance(raw, ir.Argument):
                raw.add_attribute("noalias")
                self._pointers[array.address] = raw
        return Pointer(self, raw, array)

    # Storage

    def shared(self, floats: int) -> "Pointer":
        """Allocate the block's shared memory. A kernel may call this only once."""
        kind = ir.ArrayType(F32, floats)
        memory = ir.GlobalVariable(self.module, kind, "tiles", SHARED.addrspace)
        memory.type, memory.linkage, memory.align = SHARED, "internal", 16
        return Pointer(self, memory)

    def constant(self, value: Float | float) -> Float:
        return Float(self.builder, F32(0)).like(value)

    def variables(self, values: Sequence[Float | float]) -> "Variables":
        return Variables([Variable(self.constant(value)) for value in values])

    def barrier(self) -> None:
        intrinsic_call(self.builder, "llvm.nvvm.barrier0", ir.VoidType())

    def int(self, number: Any) -> Unsigned:
        return Unsigned(self.builder, I32(0)).like(number)


@dataclass(frozen=True)
class Variables:
    each: list[Variable[Float]]

    def get(self) -> list[Float]:
        return [variable.value for variable in self.each]

    def set(self, values: Sequence[Any]) -> None:
        for variable, value in zip(self.each, values, strict=True):
            variable.value = value


class Pointer(code.Pointer):
    """A pointer into `array`, or into shared memory if that is None.

    It notes its reads and writes in the `Code`, and those decide which kernels must wait for which.
    """

    def __init__(self, owner: Code, raw: Any, array: DeviceArray | None = None) -> None:
        super().__init__(owner.builder, raw, np.float32 if array is None else array.dtype)
        self._owner = owner
        self._arrays = [] if array is None else [array]

    def __getitem__(self, offset: Any) -> Any:
        value = (self + offset).load()
        return value if isinstance(value, Float) else Unsigned(self.builder, value.raw)

    def load(self, lanes: int | None = None, aligned_to: int = 1) -> Any:
        self._owner.reads += self._arrays
        return super().load(lanes, aligned_to)

    def store(self, value: Value, aligned_to: int = 1) -> None:
        self._owner.writes += self._arrays
        super().store(value, aligned_to)

    def load_run(self, count: int) -> list[Float]:
        """Load 1, 2 or 4 floats in one access. The address must be a multiple of their size."""
        builder = self.builder
        run = self.load(count, count).raw
        return [Float(builder, builder.extract_element(run, I32(i))) for i in range(count)]

    def store_run(self, values: Sequence[Float]) -> None:
        run = ir.VectorType(F32, len(values))(ir.Undefined)
        for i, value in enumerate(values):
            run = self.builder.insert_element(run, value.raw, I32(i))
        self.store(Float(self.builder, run), len(values))
