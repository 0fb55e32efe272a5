"""Numba's disk cache, as kernels need it: quick to read, and never a reason to fail."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import types
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc


class _KernelCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class first loads Numba's whole library, SciPy included, which no kernel calls.
        try:
            return self._load_overload(signature, context)
        except Exception:  # a damaged file fails in whatever way unpickling it does
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


class _Kernel(CFunc):
    def __init__(self, function: Callable[..., None], on_compile: Callable[[], None]) -> None:
        signature = (types.CPointer(types.int64),), types.void
        super().__init__(function, signature, {}, {"error_model": "numpy", "_nrt": False})
        self._on_compile = on_compile
        with suppress(RuntimeError):  # none of Numba's cache folders is writable
            self._cache = _KernelCache(function)

    def _compile_uncached(self) -> Any:
        self._on_compile()
        return super()._compile_uncached()  # type: ignore[misc]


def load_or_compile(function: Callable[..., None], on_compile: Callable[[], None]) -> Any:
    kernel = _Kernel(function, on_compile)
    kernel.compile()
    return kernel
