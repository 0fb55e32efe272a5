"""Files that are whole or absent, even after a kill, a full disk or a power cut."""

import glob
import os
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nirtrain.errors import InputError, RunError
from nirtrain.failures import reason_for

if sys.platform == "win32":
    from nirtrain import win32

# Windows cannot replace a file while a reader, or a virus scanner, has it open.
SECONDS_FOR_READERS = 10.0 if sys.platform == "win32" else 0.0

# Other users must not read a file before it has its permissions. But on Windows a file inherits
# them from its folder and keeps them when it moves, so there the folder must be an ordinary one.
PARTIAL_FOLDER_MODE = 0o777 if sys.platform == "win32" else 0o700


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an `OSError` in the block into a message that names the file."""
    try:
        yield
    except OSError as error:
        raise RunError(f"{path}: cannot write: {reason_for(error)}") from None


@contextmanager
def replacing(path: Path, keep_old_as: Path | None = None) -> Iterator[Path]:
    """Yield a file to write, which then takes the place of `path` atomically and durably.

    The file gets the permissions of the one that it replaces, or else those of any new file.
    """
    with writing(path):
        folder = path.with_name(f"{_partial_prefix(path)}{os.urandom(6).hex()}.partial")
        folder.mkdir(PARTIAL_FOLDER_MODE)
        try:
            partial = folder / "new"
            partial.touch()
            if sys.platform == "win32" and path.exists():
                win32.copy_permissions(path, partial)
            access = (path if path.exists() else partial).stat()
            yield partial
            _sync(partial, os.O_RDWR)
            _give_access(partial, access)
            if keep_old_as and path.exists():
                rename(path, keep_old_as)
            rename(partial, path)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    sync_folder(path.parent)


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def remove_partials(path: Path) -> None:
    """Delete what killed writers of `path` left. The caller must now be its only writer."""

    for folder in path.parent.glob(f"{glob.escape(_partial_prefix(path))}*.partial"):
        shutil.rmtree(folder, ignore_errors=True)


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


def rename(source: Path, target: Path) -> None:
    deadline = time.monotonic() + SECONDS_FOR_READERS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.05)
    source.replace(target)


def sync_folder(folder: Path) -> None:
    """Make new names durable. Windows and some network file systems have no such call."""
    with suppress(OSError):
        _sync(folder, os.O_RDONLY)


def read_limited(path: Path, most_bytes: int) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
        size = path.stat().st_size
        if size > most_bytes:
            raise InputError(
                f"{path}: the file has {size:,} bytes, which is past the limit of {most_bytes:,}"
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot read: {reason_for(error)}") from None


def _partial_prefix(path: Path) -> str:
    return f".{path.name[:40]}."  # the whole name may have only 255 bytes


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        if sys.platform == "darwin":  # where fsync leaves the data in the drive's cache
            import fcntl

            with suppress(OSError):  # not every file system has this
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                return
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _give_access(path: Path, like: os.stat_result) -> None:
    mode = stat.S_IMODE(like.st_mode)
    if sys.platform != "win32":
        for owner, group in (-1, like.st_gid), (like.st_uid, -1):
            with suppress(OSError):
                os.chown(path, owner, group)
        if path.stat().st_gid != like.st_gid:
            mode &= ~stat.S_IRWXG  # what one group was allowed must not pass to another
    with suppress(OSError):  # as on FAT
        path.chmod(mode)
