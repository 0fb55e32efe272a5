"""Compiles LLVM IR to a processor's code, through a cache on disk.

A cache that is unwritable, full or damaged only costs time.
"""

import gzip
import hashlib
import os
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding
from platformdirs import user_cache_path

from nirtrain.backends.llvm import functions  # noqa: F401 (it registers `exp` and `log`)

LOCK = threading.RLock()
"""The lock that lets only one thread use LLVM at a time.

A fork waits for it, because the child would otherwise find it held for ever.
"""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )


class Notice:
    """A callback that tells the user, on its first call only, why the start is slow."""

    def __init__(self, notify: Callable[[str], None], processor: str) -> None:
        self._notify = notify
        self._untold = [f"Compiling kernels for {processor}, as they are not in the cache yet."]

    def __call__(self) -> None:
        if self._untold:
            self._notify(self._untold.pop())


@dataclass(frozen=True)
class Target:
    triple: str
    name: str
    features: str
    is_host: bool
    """Whether the target is this CPU, which gets an object file. Any other gets assembly."""

    def machine(self) -> Any:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
        return binding.Target.from_triple(self.triple).create_target_machine(
            self.name, self.features, opt=3 if self.is_host else 2, jit=self.is_host
        )

    def code(self, recipe: str, source: Callable[[], str], on_compile: Callable[[], None]) -> bytes:
        """Return the compiled code, from the cache if it is there.

        `recipe` is the key. It must cover all that `source` depends on, besides the back ends'
        files.
        """
        folder = os.environ.get("NIRTRAIN_CACHE_DIR") or user_cache_path("nirtrain")
        key = digest(f"{llvmlite.__version__} {_sources_digest()} {self} {recipe}".encode())
        path = Path(folder, "kernels", f"{key}.gz")
        # gzip's checksum also catches a file that is still being written.
        with suppress(OSError, EOFError, zlib.error):
            if code := gzip.decompress(path.read_bytes()):
                return code
        on_compile()
        with LOCK:
            code = self._compile(source())
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(gzip.compress(code, mtime=0))
        return code

    def _compile(self, source: str) -> bytes:
        machine = self.machine()
        module = binding.parse_assembly(source)
        module.triple, module.data_layout = self.triple, str(machine.target_data)
        module.verify()
        options = binding.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = options.slp_vectorization = False
        passes = binding.create_pass_builder(machine, options)
        passes.getModulePassManager().run(module, passes)
        code: bytes = (
            machine.emit_object(module) if self.is_host else machine.emit_assembly(module).encode()
        )
        return code


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


@cache
def _sources_digest() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return digest(b"".join(path.read_bytes() for path in files))
