"""Loads each kernel's machine code once, for the life of the process."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from llvmlite import binding

from nirtrain.backends.cpu import target
from nirtrain.backends.cpu.code import source_of
from nirtrain.backends.cpu.tape import Kernel, Variant
from nirtrain.backends.llvm.compiler import LOCK, digest

_addresses: dict[tuple[Kernel, Variant], int] = {}


def kernel_address(kernel: Kernel, variant: Variant, on_compile: Callable[[], None]) -> int:
    """Return the address of a kernel's variant, which is compiled unless it is in the cache.

    A variant is plain data, with any formula as its trace, so its text identifies it.
    """
    with LOCK:
        if (kernel, variant) not in _addresses:
            recipe = f"{kernel.__module__} {kernel.__name__} {variant}"
            name = f"{kernel.__name__}_{digest(recipe.encode())}"
            source = partial(source_of, name, kernel, dict(variant))
            code = target.TARGET.code(recipe, source, on_compile)
            _engine().add_object_file(binding.ObjectFileRef.from_data(code))
            _engine().finalize_object()
            _addresses[kernel, variant] = _engine().get_function_address(name)
        return _addresses[kernel, variant]


@cache
def _engine() -> Any:
    return binding.create_mcjit_compiler(binding.parse_assembly(""), target.TARGET.machine())
