"""Opening a data file, compressed or not, so that a failure names it."""

import bz2
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

from isal import igzip, isal_zlib

from nirtrain.data.limits import check_expansion
from nirtrain.errors import InputError
from nirtrain.failures import reason_for

CHUNK = 2**20
COMPRESSED_SUFFIXES = (".gz", ".zip", ".bz2", ".xz")
ZIP_START = b"PK\x03\x04"
_DAMAGE: Any = (
    EOFError, igzip.BadGzipFile, isal_zlib.error, zlib.error, lzma.LZMAError, zipfile.BadZipFile,
)  # fmt: skip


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
    except (RuntimeError, OSError, ValueError) as error:
        # How zipfile reports a password, an unknown method, or a damaged directory.
        raise InputError(f"{path}: cannot be unpacked ({error}); save the file again") from None


@contextmanager
def suggesting_set() -> Iterator[None]:
    """Point to `--set` in an error that names a key, for a command that has no config."""
    try:
        yield
    except InputError as error:
        if "set data." not in str(error) and "under data." not in str(error):
            raise
        raise InputError(
            f"{error}\nWith this command, write that as --set data.KEY=VALUE."
        ) from None


def files_in(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """Return an archive's files, without its folders and the hidden files that a Mac adds."""
    files = (member for member in archive.infolist() if not member.filename.endswith("/"))
    return [file for file in files if not re.search(r"(^|/)(\.[^./]|__MACOSX)", file.filename)]


def is_compressed(path: Path) -> bool:
    return _opener(path) is not None


def _opener(path: Path) -> Callable[[Path], Any] | None:
    """Return what unpacks the file, by its content: browsers unpack one and keep its name."""
    with reading(path), path.open("rb") as file:
        start = file.read(10)
    if start.startswith(b"\x1f\x8b"):
        return cast(Callable[[Path], Any], igzip.open)
    if start.startswith(b"\xfd7zXZ\0"):
        return lzma.open
    if re.match(rb"BZh\d1AY&SY", start):
        return bz2.open
    if start.startswith(ZIP_START) and path.suffix.lower() != ".npz":
        with open_zip(path) as archive:
            return _open_only_file if len(files_in(archive)) == 1 else None
    return None


def _open_only_file(path: Path) -> Any:
    """Open the one file of a zip archive. It stays readable once the archive is closed."""
    with open_zip(path) as archive:
        [member] = files_in(archive)
        check_expansion(path, member.file_size)
        return archive.open(member)


@contextmanager
def unpacked(path: Path) -> Iterator[BinaryIO]:
    """Open a plain file, or the one inside a gzip, zip, bzip2 or xz file."""
    opener = _opener(path)
    with reading(path), opener(path) if opener else path.open("rb") as file:
        try:
            yield cast(BinaryIO, file)
        except OSError as error:
            if opener and error.errno is None:  # bzip2 has no exception of its own for damage
                raise EOFError(error) from None
            raise


def first_bytes(path: Path, count: int = 8) -> bytes:
    with unpacked(path) as file:
        return file.read(count)
