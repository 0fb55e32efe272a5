"""Opening a data file, gzipped or not, so that a failure names it."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

from isal import igzip, isal_zlib

from nirtrain.errors import InputError
from nirtrain.failures import reason_for

CHUNK = 2**20
_DAMAGE: Any = (EOFError, igzip.BadGzipFile, isal_zlib.error, zlib.error, zipfile.BadZipFile)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a file that cannot be opened or unpacked as bad input."""
    try:
        yield
    except _DAMAGE as error:
        raise InputError(
            f"{path}: the file is damaged or cut short ({error}); copy or download it again"
        ) from None
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"{error.filename or path}: {reason_for(error)}") from None


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with reading(path), zipfile.ZipFile(path) as archive:
            yield archive
    except (RuntimeError, OSError, ValueError, lzma.LZMAError) as error:
        # How zipfile reports a password, an unknown method, or a damaged directory.
        raise InputError(f"{path}: cannot be unpacked ({error}); save the file again") from None


@contextmanager
def suggesting_set() -> Iterator[None]:
    """For commands that have no config in which to set the key that an error names."""
    try:
        yield
    except InputError as error:
        if "set data." not in str(error) and "under data." not in str(error):
            raise
        raise InputError(
            f"{error}\nWith this command, write that as --set data.KEY=VALUE."
        ) from None


def is_gzip(path: Path) -> bool:
    # By content, since browsers unpack a download and keep its name.
    with reading(path), path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


@contextmanager
def unpacked(path: Path) -> Iterator[BinaryIO]:
    with reading(path), cast(Any, igzip).open(path) if is_gzip(path) else path.open("rb") as file:
        yield cast(BinaryIO, file)


def first_bytes(path: Path, count: int = 8) -> bytes:
    with unpacked(path) as file:
        return file.read(count)
