"""What scalar kernels need beyond plain Numba: raw pointers, calls and atomics."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from nirtrain.backends.compiled.target import IS_X86
from nirtrain.backends.compiled.values import I64, intrinsic_call


def _pointer_to(element: Any) -> Any:
    def definition(typer: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), emit

    return intrinsic(definition)


floats = _pointer_to(types.float32)
longs = _pointer_to(types.int64)


def _call(typer: Any, function: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [I64])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])
        return context.get_dummy_value()

    return types.void(types.int64, types.int64), emit


def _atomic_load(typer: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(values[0], I64.as_pointer()), "acquire", 8)

    return types.int64(types.int64), emit


def _atomic_add(typer: Any, address: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], I64.as_pointer())
        return builder.atomic_rmw("add", pointer, values[1], "acq_rel")

    return types.int64(types.int64, types.int64), emit


def _claim(typer: Any, address: Any, seen: Any) -> Any:
    """Add one to a counter if it still holds `seen`, and say whether it did."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], I64.as_pointer())
        outcome = builder.cmpxchg(pointer, values[1], builder.add(values[1], I64(1)), "monotonic")
        return builder.extract_value(outcome, 1)

    return types.boolean(types.int64, types.int64), emit


def _pause(typer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if IS_X86:
            intrinsic_call(builder, "llvm.x86.sse2.pause", ir.VoidType())
        return context.get_dummy_value()

    return types.void(), emit


call, atomic_load, atomic_add, claim, pause = map(
    intrinsic, (_call, _atomic_load, _atomic_add, _claim, _pause)
)
