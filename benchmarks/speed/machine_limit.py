"""Measures the machine's float32 limit, with a loop of only independent fused multiply-adds."""

import ctypes
import os
import time
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm

# Enough independent sums to keep two pipelines full, and few enough for AVX2's 16 registers.
_SUMS = 12
_TURNS = 20_000_000


def peak_flops(lanes: int) -> float:
    """Return the best of five measures of operations per second, on all this process's cores."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten()
    )
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(_loop(lanes)), machine)
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p)
    spin = signature(engine.get_function_address("spin"))
    cores = sorted(os.sched_getaffinity(0))

    def rate_on(core: int) -> float:
        os.sched_setaffinity(0, [core])
        start = time.perf_counter()
        spin(_TURNS, (ctypes.c_float * lanes)())
        return 2 * lanes * _SUMS * _TURNS / (time.perf_counter() - start)

    with ThreadPoolExecutor(len(cores)) as pool:
        return max(sum(pool.map(rate_on, cores)) for _ in range(5))


def widest_lanes() -> int:
    features = llvm.get_host_cpu_features()
    if features.get("avx512f"):
        return 16
    return 8 if features.get("avx2") else 4


def _loop(lanes: int) -> str:
    vector = f"<{lanes} x float>"
    fma = f"@llvm.fma.v{lanes}f32"

    def each(line: str) -> str:
        return "\n".join(line.replace("#", str(index)) for index in range(_SUMS))

    return f"""
        declare {vector} {fma}({vector}, {vector}, {vector})
        define void @spin(i64 %turns, ptr %memory) {{
        entry:
          %x = load volatile {vector}, ptr %memory, align 4
          {each(f"%start# = load volatile {vector}, ptr %memory, align 4")}
          br label %loop
        loop:
          %turn = phi i64 [0, %entry], [%following, %loop]
          {each(f"%sum# = phi {vector} [%start#, %entry], [%next#, %loop]")}
          {each(f"%next# = call {vector} {fma}({vector} %x, {vector} %x, {vector} %sum#)")}
          %following = add i64 %turn, 1
          %more = icmp ult i64 %following, %turns
          br i1 %more, label %loop, label %done
        done:
          {each(f"store volatile {vector} %next#, ptr %memory, align 4")}
          ret void
        }}"""
