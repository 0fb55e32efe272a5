"""The `compiled` back end."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nirtrain.backends.base import Backend, Program, Recorder
from nirtrain.backends.compiled import target, view
from nirtrain.backends.compiled.driver import KERNEL
from nirtrain.backends.compiled.linker import Linker
from nirtrain.backends.compiled.loader import kernel_address
from nirtrain.backends.compiled.memory import aligned_zeros
from nirtrain.backends.compiled.recorder import CompiledRecorder
from nirtrain.backends.compiled.tape import Tape
from nirtrain.backends.threads import available_cores
from nirtrain.errors import InputError


class CompiledBackend(Backend):
    name = "compiled"

    def __init__(self, threads: int | None, notify: Callable[[str], None]) -> None:
        if not target.HAS_FMA:
            raise InputError(
                "the compiled back end needs a CPU with fused multiply-add; use --backend numpy"
            )
        self.threads = threads or available_cores()
        self._workers = ThreadPoolExecutor(max(self.threads - 1, 1), "nirtrain")
        self._notify = notify
        self._has_told = False

    def recorder(self, samples: int, accumulate: bool = False) -> Recorder:
        return CompiledRecorder(samples, accumulate, self._link)

    def _link(self, tape: Tape) -> Program:
        return Linker(tape, self.threads, self._tell_of_compiling).program(self._workers)

    def _tell_of_compiling(self) -> None:
        if not self._has_told:
            self._has_told = True
            self._notify("Compiling kernels for this CPU, as they are not in the cache yet.")

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike | None = None) -> NDArray[Any]:
        return aligned_zeros(int(np.prod(shape)), dtype or self.dtype).reshape(shape)

    def pack(self, matrix: NDArray[Any]) -> NDArray[Any]:
        return view.pack(matrix)

    def unpack(self, packed: NDArray[Any], rows: int, columns: int) -> NDArray[Any]:
        return view.unpack(packed, rows, columns)

    def packed_size(self, rows: int, columns: int) -> int:
        return rows * target.whole_vectors(columns)

    def shuffled(self, rows: NDArray[np.int64], partners: NDArray[np.int64]) -> NDArray[np.int64]:
        order = np.array(rows, np.int64)
        arguments = np.array([order.ctypes.data, partners.ctypes.data, len(order)], np.int64)
        KERNEL(kernel_address("shuffle", (), self._tell_of_compiling))(arguments.ctypes.data)
        return order
