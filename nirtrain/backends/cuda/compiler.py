"""LLVM IR to PTX. This needs no GPU, driver or toolkit; the driver makes machine code of PTX."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from llvmlite import binding

from nirtrain.backends.cache import Entry
from nirtrain.backends.cuda.code import TRIPLE


def to_ptx(source: str, on_compile: Callable[[], None] = lambda: None) -> str:
    entry = Entry(Path(__file__).read_text("utf-8") + source)
    if not (ptx := entry.read().decode()):
        on_compile()
        ptx = _compile(source)
        entry.write(ptx.encode())
    return ptx


@cache
def _machine() -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding.Target.from_triple(TRIPLE).create_target_machine("sm_70", "+ptx70", opt=2)


def _compile(source: str) -> str:
    module = binding.parse_assembly(source)
    module.data_layout = str(_machine().target_data)
    module.verify()
    options = binding.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = False
    passes = binding.create_pass_builder(_machine(), options)
    passes.getModulePassManager().run(module, passes)
    ptx: str = _machine().emit_assembly(module)
    return ptx
