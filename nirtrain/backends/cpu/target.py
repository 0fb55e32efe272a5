"""The CPU that kernels are compiled for. It decides their use of registers, never their sums."""

import os
import platform
from contextlib import suppress

from llvmlite import binding

from nirtrain.backends.llvm.compiler import Target
from nirtrain.errors import InputError

LANES = 16
"""The floats in a vector. LLVM splits a vector over as many registers as this CPU needs."""

CACHED_FLOATS = 200_000
"""The floats that stay in a core's second-level cache.

The choice of methods depends on this number, so it is fixed and never measured.
"""

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
IS_ARM = platform.machine().lower() in ("aarch64", "arm64")


def chosen_target() -> Target:
    """Describe this CPU by its features, as LLVM may have no name for a new or virtual one."""
    name = binding.get_host_cpu_name()
    features = ""
    with suppress(RuntimeError):  # on some systems the name is all that LLVM knows
        features = binding.get_host_cpu_features().flatten()
    if IS_X86 and "+fma" not in features.split(","):
        raise InputError(
            "the compiled back end needs a CPU with fused multiply-add; use --backend numpy"
        )
    asked = os.environ.get("NIRTRAIN_CPU")
    if asked:
        if asked != "haswell" or "+avx2" not in features.split(","):
            raise InputError(
                f'the environment variable NIRTRAIN_CPU is "{asked}", but it can only be '
                '"haswell", and only on a CPU with AVX2; unset it'
            )
        name = asked
        features = "+avx2"
    if IS_ARM and _has_arm_dot_products():
        features = f"{features},+dotprod".lstrip(",")
    return Target(binding.get_process_triple(), name, features, is_host=True)


def _has_arm_dot_products() -> bool:
    """Return whether the CPU has `sdot`. LLVM does not report that on Linux, but NumPy does."""
    from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

    return bool(__cpu_features__.get("ASIMDDP"))


TARGET = chosen_target()


def has_feature(name: str) -> bool:
    """Return whether kernels may use this feature, by LLVM's name for it."""
    return f"+{name}" in TARGET.features.split(",")


SUMS_IN_REGISTERS = 25 if has_feature("avx512f") else 6
"""The vectors that a kernel can keep in registers. Six take 12 on AVX2, or 24 on Neon."""

MULTIPLIES_PAIRS = has_feature("avx512bf16") and has_feature("sse4a")
"""Whether to use `vdpbf16ps`. Only AMD has SSE4a, and only there does it beat two FMAs."""


def whole_vectors(floats: int) -> int:
    """Round up to a multiple of `LANES`."""
    return -(-floats // LANES) * LANES
