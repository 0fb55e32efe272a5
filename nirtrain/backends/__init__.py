"""The back ends: the operations that a step is made of, once for each kind of machine."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from nirtrain.errors import InputError

if TYPE_CHECKING:
    from nirtrain.backends.base import Backend


def open_backend(
    name: str,
    threads: int | None = None,
    notify: Callable[[str], None] = lambda message: None,
    dtype: str = "float32",
) -> "Backend":
    """Return the back end of this name.

    `notify` is called with a message when kernels have to be compiled. Only `numpy` uses `dtype`.
    """
    if name == "numpy":
        from nirtrain.backends.numpy import NumpyBackend

        return NumpyBackend(dtype)
    if name == "compiled":
        try:
            from nirtrain.backends.cpu.backend import CompiledBackend
        except (ImportError, OSError) as error:
            raise InputError(
                f"the compiled back end cannot start ({error}); "
                "reinstall llvmlite, or use --backend numpy"
            ) from error
        return CompiledBackend(threads, notify)
    if name == "cuda":
        from nirtrain.backends.cuda.backend import CudaBackend

        return CudaBackend(notify)
    raise InputError(f'there is no back end "{name}"; use compiled, numpy or cuda')


def gains_by_bfloat16() -> bool:
    """Return whether bfloat16 speeds up `compiled` on this CPU. On others it is a little slower."""
    try:
        from nirtrain.backends.cpu.target import MULTIPLIES_PAIRS
    except (ImportError, OSError, InputError):
        return False
    return MULTIPLIES_PAIRS
