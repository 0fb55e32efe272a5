"""Compiled kernels, kept on disk. A cache that is unwritable, full or damaged only costs time."""

import gzip
import hashlib
import os
import zlib
from contextlib import suppress
from pathlib import Path

from llvmlite import __version__ as llvmlite_version
from platformdirs import user_cache_path


class Entry:
    """`recipe` is all that the kernel depends on, besides the compiler's version."""

    def __init__(self, recipe: str) -> None:
        folder = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("nirtrain")
        digest = hashlib.sha256(f"{llvmlite_version} {recipe}".encode()).hexdigest()
        self._path = Path(folder, "kernels", f"{digest[:32]}.gz")

    def read(self) -> bytes:
        """Empty if it is not there. gzip's checksum also catches a file still being written."""
        with suppress(OSError, EOFError, zlib.error):
            return gzip.decompress(self._path.read_bytes())
        return b""

    def write(self, code: bytes) -> None:
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.write_bytes(gzip.compress(code, mtime=0))
