"""The `compiled` back end."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nirtrain.backends.base import Backend, Borrower, Images, Program, Recorder
from nirtrain.backends.cpu import target, view
from nirtrain.backends.cpu.driver import KERNEL, CompiledProgram, Workers
from nirtrain.backends.cpu.kernels.moving import shuffle_kernel
from nirtrain.backends.cpu.linker import Linker
from nirtrain.backends.cpu.loader import kernel_address
from nirtrain.backends.cpu.memory import aligned_zeros
from nirtrain.backends.cpu.recorder import CompiledRecorder
from nirtrain.backends.cpu.tape import Tape
from nirtrain.backends.llvm.compiler import Notice
from nirtrain.backends.threads import available_cores


class CompiledBackend(Backend):
    name = "compiled"
    has_integer_products = True

    def __init__(self, threads: int | None, notify: Callable[[str], None]) -> None:
        self.threads = threads or available_cores()
        self._workers = Workers(self.threads - 1)
        self._notice = Notice(notify, "this CPU")

    def recorder(self, samples: int, accumulate: bool = False) -> Recorder:
        return CompiledRecorder(samples, accumulate, self._link)

    def shared_out(self, most: int) -> list[Backend]:
        count = min(most, self.threads)
        parts = [copy(self) for _ in range(count)]
        for part in parts:
            part.threads = self.threads // count
            part._workers = Workers(part.threads - 1)
        return [*parts]

    def _link(self, tape: Tape) -> Program:
        return Linker(tape, self.threads, self._notice).program(self._workers)

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike | None = None) -> NDArray[Any]:
        return aligned_zeros(int(np.prod(shape)), dtype or self.dtype).reshape(shape)

    def borrowing(self, program: Program, samples: int, images: Images) -> Borrower:
        """Read the caller's array in place, and stop the last pass at the array's end."""
        assert isinstance(program, CompiledProgram)
        stand_in = images.inputs
        order = images.order
        every_row = images.order.copy()
        start = stand_in.ctypes.data
        shape = stand_in.shape[1:]
        dtype = stand_in.dtype

        def run(inputs: NDArray[Any], rows: NDArray[np.int64] | None) -> None:
            if inputs.shape[1:] != shape or inputs.dtype != dtype or not inputs.flags.c_contiguous:
                raise ValueError("a borrowed array must be laid out as the one that was recorded")
            count = len(inputs if rows is None else rows)
            order[:count] = every_row[:count] if rows is None else rows
            program.run(0, -(-count // samples), count, inputs.ctypes.data - start)

        def run_a_copy(inputs: NDArray[Any], rows: NDArray[np.int64] | None) -> None:
            """Copy the inputs, which for one sample is faster than finding their address."""
            stand_in[:] = inputs if rows is None else inputs[rows]
            program.run()

        return run if len(stand_in) > 1 else run_a_copy

    def pack(self, matrix: NDArray[Any]) -> NDArray[Any]:
        return view.pack(matrix)

    def unpack(self, packed: NDArray[Any], rows: int, columns: int) -> NDArray[Any]:
        return view.unpack(packed, rows, columns)

    def packed_size(self, rows: int, columns: int) -> int:
        return rows * target.whole_vectors(columns)

    def shuffled(self, rows: NDArray[np.int64], partners: NDArray[np.int64]) -> NDArray[np.int64]:
        order = np.array(rows, np.int64)
        arguments = np.array([order.ctypes.data, partners.ctypes.data, len(order)], np.int64)
        KERNEL(kernel_address(shuffle_kernel, (), self._notice))(arguments.ctypes.data)
        return order
