"""Opening a data file, gzipped or not, so that a failure names it."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

from isal import igzip, isal_zlib

from nirtrain.errors import InputError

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
        raise InputError(f"{error.filename or path}: {error.strerror}") from None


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
