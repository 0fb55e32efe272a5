"""A cache of decoded pictures. Each set is one mapped file, named by a hash of its contents."""

import hashlib
import math
import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
import PIL
from numpy.typing import NDArray

from nirtrain.data import cache
from nirtrain.data.read.files import reading
from nirtrain.data.read.picture import Form
from nirtrain.data.statistics import crc_of
from nirtrain.version import __version__

PARTIAL_PREFIX = f"pictures-{'0' * 32}-partial-"
"""A file that is being written is named like an entry, so that one left by a kill is evicted."""


class PictureCache:
    """The cache entries of one list of pictures.

    `choices` are the config's size and colour, if the form was chosen from the pictures under
    those.
    """

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths

    def find(self, form: Form, choices: object) -> NDArray[Any] | None:
        """Return the cached pictures, if there are any. Delete an entry only if it is damaged."""
        with suppress(OSError):
            for path in cache.folder().glob(f"{self._name(form, choices or '')}*"):
                pixels = self._checked(path, form)
                if pixels is not None:
                    cache.mark_used(path)
                    return pixels
                path.unlink()
        return None

    def fill(
        self, form: Form, choices: object, size: int, blocks: Iterable[NDArray[Any]]
    ) -> NDArray[Any] | None:
        """Write the pictures to the disk and map them, or return None if it cannot take them.

        A set that is past the cache's limit lasts only while it is in use.
        """
        is_kept = size <= cache.limit()
        with suppress(OSError):
            cache.make_room(size if is_kept else 0)
            if size > shutil.disk_usage(cache.folder()).free:
                return None
            if is_kept:
                return self._mapped(_new_entry(self._name(form, choices), blocks), form)
            with tempfile.TemporaryFile(dir=cache.folder(), prefix=PARTIAL_PREFIX) as file:
                _write(blocks, file)
                return self._mapped(file, form)
        return None

    def _checked(self, path: Path, form: Form) -> NDArray[Any] | None:
        """Return an entry's pictures, or None if it is damaged."""
        size = len(self._paths) * math.prod(form.shape) * np.dtype(form.dtype).itemsize
        if path.stat().st_size != size:
            return None
        pixels = self._mapped(path, form)
        return pixels if path.suffix == f".{crc_of(pixels):08x}" else None

    def _mapped(self, file: Path | IO[bytes], form: Form) -> NDArray[Any]:
        return np.asarray(np.memmap(file, form.dtype, "r", shape=(len(self._paths), *form.shape)))

    def _name(self, form: Form, choices: object) -> str:
        """Return an entry's name. If `choices` is "", return the start that all choices share."""
        key = _digest(__version__, PIL.__version__, form, self._contents)
        return f"pictures-{key}-{'' if choices == '' else _digest(choices)[:8]}"

    @cached_property
    def _contents(self) -> str:
        total = hashlib.sha256()
        for path in map(Path, self._paths):
            with reading(path), path.open("rb", buffering=0) as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
        return total.hexdigest()


def _new_entry(name: str, blocks: Iterable[NDArray[Any]]) -> Path:
    """Write an entry, whose name ends in its checksum, and return its path."""
    descriptor, partial_name = tempfile.mkstemp(dir=cache.folder(), prefix=PARTIAL_PREFIX)
    partial = Path(partial_name)
    try:
        # Closed before it is renamed and mapped, or on Windows no other process could open it.
        with os.fdopen(descriptor, "wb") as file:
            checksum = _write(blocks, file)
        entry = cache.folder() / f"{name}.{checksum:08x}"
        with suppress(FileExistsError):  # another process was quicker
            partial.rename(entry)
        return entry
    finally:
        partial.unlink(missing_ok=True)


def _write(blocks: Iterable[NDArray[Any]], file: IO[bytes]) -> int:
    """Write the blocks, and return their checksum."""
    checksum = 0
    for block in blocks:
        file.write(block.data)
        checksum = crc_of(block, checksum)
    file.flush()
    return checksum


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]
