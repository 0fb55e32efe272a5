"""Turns kernels into machine code, once: Numba keeps the result on disk.

Every kernel becomes a C function of one pointer, to its arguments as int64. There are two kinds.
A scalar kernel is ordinary Numba code that takes that pointer. A vector kernel takes a `Code`, then
its arguments, each converted as its annotation says; its keywords choose a variant.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

from numba import types
from numba.extending import intrinsic

from nirtrain.backends.compiled import target
from nirtrain.backends.compiled.cache import load_or_compile
from nirtrain.backends.compiled.code import Code, Longs
from nirtrain.backends.compiled.values import I64, Int

Kernel = Callable[..., None]
Variant = tuple[tuple[str, Any], ...]

_emitters: dict[str, tuple[Kernel, Variant]] = {}
"""By name, since a closure over anything but plain data would miss Numba's cache."""

_compiled: dict[tuple[Kernel, Variant], Any] = {}


def compile_kernel(kernel: Kernel, variant: Variant, on_compile: Callable[[], None]) -> Any:
    """A Numba `CFunc`. `on_compile` is called first if the cache does not have it."""
    if (kernel, variant) not in _compiled:
        name = _unique_name(kernel, variant)
        _emitters[name] = kernel, variant
        is_vector = kernel.__annotations__.get("code") is Code
        source = _vector_entry(name) if is_vector else kernel
        # Each variant needs a symbol and a cache file of its own.
        function = FunctionType(source.__code__, source.__globals__, closure=source.__closure__)
        function.__qualname__ = name
        _compiled[kernel, variant] = load_or_compile(function, on_compile)
    return _compiled[kernel, variant]


def _unique_name(kernel: Kernel, variant: Variant) -> str:
    """Changes with the CPU and with any source that the kernel uses, so nothing runs stale."""
    parts = [_backend_digest(), target.NAME, target.FEATURES, kernel.__module__]
    for key, value in variant:
        if callable(value):
            value = (
                value.__qualname__,
                _digest(Path(sys.modules[value.__module__].__file__ or "")),
            )
        parts.append(f"{key}={value}")
    return f"{kernel.__name__}_{hashlib.sha256(repr(parts).encode()).hexdigest()[:16]}"


@cache
def _backend_digest() -> str:
    here = Path(__file__).parent
    shared = here.parent / "special.py", here.parent / "base.py", here.parents[1] / "optim/base.py"
    return "".join(_digest(path) for path in (*sorted(here.rglob("*.py")), *shared))


@cache
def _digest(source: Path) -> str:
    return hashlib.sha256(source.read_bytes()).hexdigest()


def _vector_entry(name: str) -> Kernel:
    def entry(arguments: Any) -> None:
        _emit(name, arguments)

    return entry


def _emit_definition(typer: Any, name: Any, arguments: Any) -> Any:
    kernel, variant = _emitters[name.literal_value]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rest = Rest(Int(builder, builder.ptrtoint(values[1], I64)))
        converted: list[Any] = []
        for parameter in list(inspect.signature(kernel).parameters.values())[1:]:
            if parameter.kind is not parameter.KEYWORD_ONLY:
                kind = parameter.annotation
                given = rest if kind is Rest else rest.take()
                converted.append(given if isinstance(given, kind) else kind(given))
        kernel(Code(builder), *converted, **dict(variant))
        return context.get_dummy_value()

    return types.void(name, arguments), emit


_emit: Any = intrinsic(prefer_literal=True)(_emit_definition)


class Rest:
    """The arguments after a kernel's fixed ones, whose number depends on the variant."""

    def __init__(self, address: Int) -> None:
        self.address = address

    def take(self) -> Int:
        argument = Longs(self.address)[0]
        self.address += 8
        return argument
