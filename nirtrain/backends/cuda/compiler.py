"""LLVM IR to PTX. This needs no GPU, driver or toolkit; the driver makes machine code of PTX."""

import gzip
import hashlib
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from llvmlite import binding
from numba.core import config

from nirtrain.backends.cuda.code import TRIPLE

CACHE = Path(config.CACHE_DIR or Path(__file__).with_name("__pycache__"), "ptx")


def to_ptx(source: str, on_compile: Callable[[], None] = lambda: None) -> str:
    """Kept on disk. A cache that is unwritable, full or damaged costs time, and nothing else."""
    path = CACHE / f"{hashlib.sha256(_recipe() + source.encode()).hexdigest()}.gz"
    with suppress(OSError, EOFError, zlib.error):
        # gzip's checksum also catches a file that another process is still writing.
        if ptx := gzip.decompress(path.read_bytes()).decode():
            return ptx
    on_compile()
    ptx = _compile(source)
    with suppress(OSError):
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(ptx.encode(), mtime=0))
    return ptx


@cache
def _recipe() -> bytes:
    """All that the PTX depends on, besides the IR."""
    return repr(binding.llvm_version_info).encode() + Path(__file__).read_bytes()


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
