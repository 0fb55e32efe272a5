"""Turns a kernel into machine code, with Numba.

Every kernel becomes a C function of one pointer, to its arguments as int64. A scalar kernel is
ordinary Numba code that takes that pointer. A vector kernel takes a `Code`, then its arguments,
each converted as its annotation says; its keywords choose a variant.
"""

import inspect
from typing import Any

from numba import cfunc, types
from numba.extending import intrinsic

from nirtrain.backends.compiled.code import Code, Rest
from nirtrain.backends.compiled.kernels import replay, scalar
from nirtrain.backends.compiled.tape import Kernel, Variant
from nirtrain.backends.compiled.values import I64, Int

SCALAR_KERNELS = vars(scalar) | {"replay": replay.replay}


def compile_kernel(kernel: Kernel, variant: Variant) -> Any:
    """Gives a Numba `CFunc`."""
    function = SCALAR_KERNELS[kernel] if isinstance(kernel, str) else _entry(kernel, variant)
    signature = types.void(types.CPointer(types.int64))
    return cfunc(signature, error_model="numpy", _nrt=False)(function)


def portable_code(compiled: Any) -> bytes:
    """The entry's name and the object file; or nothing, if they need Numba's own functions."""
    library = compiled._library
    declared = [f.name for f in library._final_module.functions if f.is_declaration]
    if not all(name.startswith("llvm.") for name in declared):
        return b""
    _, _, (object_file, _) = library.serialize_using_object_code()
    return b"%s\n%s" % (compiled.native_name.encode(), object_file)


def _entry(kernel: Any, variant: Variant) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rest = Rest(Int(builder, builder.ptrtoint(values[0], I64)))
        converted = []
        for parameter in list(inspect.signature(kernel).parameters.values())[1:]:
            if parameter.kind is not parameter.KEYWORD_ONLY:
                kind = parameter.annotation
                given = rest if kind is Rest else rest.take()
                converted.append(given if isinstance(given, kind) else kind(given))
        kernel(Code(builder), *converted, **dict(variant))
        return context.get_dummy_value()

    body: Any = intrinsic(lambda typer, arguments: (types.void(arguments), emit))

    def entry(arguments: Any) -> None:
        body(arguments)

    return entry
