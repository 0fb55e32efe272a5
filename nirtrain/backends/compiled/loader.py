"""Finds each kernel's machine code. From the cache that needs no Numba, which is slow to import."""

import hashlib
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from llvmlite import binding

from nirtrain.backends.cache import Entry
from nirtrain.backends.compiled import target
from nirtrain.backends.compiled.tape import Kernel, Variant, kernel_name
from nirtrain.errors import InputError

_loaded: dict[tuple[Kernel, Variant], tuple[int, Any]] = {}
"""Each kernel's address, and the object that keeps its code in memory."""


def kernel_address(kernel: Kernel, variant: Variant, on_compile: Callable[[], None]) -> int:
    if (kernel, variant) not in _loaded:
        entry = Entry(recipe(kernel, variant))
        if code := entry.read():
            _loaded[kernel, variant] = _load(code)
        else:
            on_compile()
            _loaded[kernel, variant] = _compile(kernel, variant, entry)
    return _loaded[kernel, variant][0]


def recipe(kernel: Kernel, variant: Variant) -> str:
    """Changes with the CPU and with any source that the kernel uses, so nothing runs stale."""
    parts = [_backend_digest(), target.TRIPLE, target.NAME, target.FEATURES, kernel_name(kernel)]
    parts += sorted(f"{name}={os.environ[name]}" for name in os.environ if _steers_numba(name))
    for key, value in variant:
        if callable(value):
            source = Path(sys.modules[value.__module__].__file__ or "")
            value = value.__qualname__, _digest(source)
        parts.append(f"{key}={value}")
    return repr(parts)


def _steers_numba(variable: str) -> bool:
    return variable.startswith("NUMBA_") and not variable.endswith(("_DIR", "_THREADS"))


@cache
def _backend_digest() -> str:
    here = Path(__file__).parent
    shared = here.parent / "special.py", here.parent / "base.py", here.parents[1] / "optim/base.py"
    return "".join(_digest(path) for path in (*sorted(here.rglob("*.py")), *shared))


@cache
def _digest(source: Path) -> str:
    return hashlib.sha256(source.read_bytes()).hexdigest()


def _load(code: bytes) -> tuple[int, Any]:
    name, _, object_file = code.partition(b"\n")
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(target.TRIPLE).create_target_machine(jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    engine.add_object_file(binding.ObjectFileRef.from_data(object_file))
    engine.finalize_object()
    return engine.get_function_address(name.decode()), engine


def _compile(kernel: Kernel, variant: Variant, entry: Entry) -> tuple[int, Any]:
    try:
        from nirtrain.backends.compiled import compiler
    except ImportError as error:
        raise InputError(
            f"cannot compile kernels ({error}); reinstall Numba, or use --backend numpy"
        ) from error
    compiled = compiler.compile_kernel(kernel, variant)
    entry.write(compiler.portable_code(compiled))
    return compiled.address, compiled
