"""The CPU that Numba compiles for. It decides how a kernel uses registers, never what it sums."""

import os
import platform

from llvmlite import binding

LANES = 16
"""Every vector has 16 floats. LLVM splits it over as many real registers as this CPU needs."""

TRIPLE: str = binding.get_process_triple()
NAME: str = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
FEATURES: str = os.environ.get(
    "NUMBA_CPU_FEATURES", "" if NAME == "generic" else binding.get_host_cpu_features().flatten()
)
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
HAS_FMA = not IS_X86 or "+fma" in FEATURES.split(",")

SUMS_IN_REGISTERS = 25 if "+avx512f" in FEATURES.split(",") else 6
"""How many vectors a kernel can keep in registers: 6 are 12 of AVX2's, or 24 of Neon's."""


def whole_vectors(floats: int) -> int:
    """Round up to a multiple of `LANES`."""
    return -(-floats // LANES) * LANES
