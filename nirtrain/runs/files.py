"""Files that are whole or absent, even after a kill, a full disk or a power cut."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nirtrain.errors import InputError, RunError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusals into a message that names the file."""
    try:
        yield
    except OSError as error:
        raise RunError(f"{path}: cannot write: {error.strerror or error}") from None


def write_whole(path: Path, content: bytes, keep_old_as: Path | None = None) -> None:
    """Replace `path` atomically and durably. The caller is the only writer of `path`."""
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if keep_old_as and path.exists():
                path.replace(keep_old_as)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    sync_folder(path.parent)


def append_whole(path: Path, content: bytes) -> None:
    """Add all of `content` or, when the disk fills, none of it."""
    with writing(path):
        size = path.stat().st_size
        try:
            with path.open("ab") as file:
                file.write(content)
        except OSError:
            os.truncate(path, size)
            raise


def sync_folder(folder: Path) -> None:
    """Make new names durable. Windows and some network file systems have no such call."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def read_limited(path: Path, most_bytes: int) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
        if (size := path.stat().st_size) > most_bytes:
            raise InputError(f"{path}: {size:,} bytes is past the limit of {most_bytes:,}")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror or error}") from None
