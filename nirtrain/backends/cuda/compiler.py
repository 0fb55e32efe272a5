"""LLVM IR to PTX. This needs no GPU, driver or toolkit; the driver makes machine code of PTX."""

from collections.abc import Callable

from nirtrain.backends.llvm.compiler import Target

TARGET = Target("nvptx64-nvidia-cuda", "sm_70", "+ptx70", is_host=False)


def to_ptx(source: str, on_compile: Callable[[], None] = lambda: None) -> str:
    return TARGET.code(source, lambda: source, on_compile).decode()
