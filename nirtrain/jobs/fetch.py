"""Downloading a published data set."""

import hashlib
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path, PurePosixPath

import requests
from filelock import FileLock

from nirtrain.data.limits import ALWAYS_UNPACKED
from nirtrain.data.read.files import CHUNK, unpacked
from nirtrain.data.read.published import PUBLISHED, Published
from nirtrain.errors import InputError, RunError
from nirtrain.files import replacing, write_whole, writing
from nirtrain.progress import Advance, Progress

CIFAR_BATCH_BYTES = 30_730_000
CHUNK_BYTES = 16_000
"""The size of a download's chunks. It is small, since a chunk that breaks off is lost."""


def fetch(name: str, out: Path, mirror: str | None, progress: Progress) -> bool:
    """Download and check a set's files into `out`. Return False if they were there already."""
    published = PUBLISHED[name]
    if mirror and not mirror.lower().startswith(("http://", "https://")):
        raise InputError(f"--mirror {mirror}: expected an address that starts with https://")
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; name a folder with --out")
    wanted = _missing(name, published, out)
    if not wanted:
        return False
    base = (mirror or published.base_url).removesuffix(wanted[0]).rstrip("/")
    with _locked(out), progress.task(f"downloading {name}", published.kilobytes, "kB") as advance:
        for file in _missing(name, published, out):  # another fetch may just have ended
            # It stays if the download breaks off, and the next one goes on from there.
            partial = out / f".{file}.partial"
            _download_checked(f"{base}/{file}", partial, published, file, advance)
            if published.members:
                _extract(partial, published.members, name)
                partial.unlink()
            else:
                with replacing(out / file) as new:
                    partial.replace(new)
    return True


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = folder / ".fetch.lock"
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(lock):
                yield
        finally:
            with suppress(OSError):
                lock.unlink()


def _missing(name: str, published: Published, out: Path) -> list[str]:
    if published.members:
        paths = [out / member for member in published.members]
        whole = all(path.is_file() and path.stat().st_size == CIFAR_BATCH_BYTES for path in paths)
        return [] if whole else list(published.downloads)
    for file, checksum in published.downloads.items():
        if (out / file).exists() and not _matches(out / file, checksum, unpack=True):
            raise _in_the_way(out / file, name)
    return [file for file in published.downloads if not (out / file).exists()]


def _in_the_way(path: Path, name: str) -> InputError:
    return InputError(f"{path} exists and is not {name}'s; delete it, or use another --out")


def _matches(path: Path, checksum: str, *, unpack: bool) -> bool:
    algorithm, expected = checksum.split(":")
    digest = hashlib.new(algorithm, usedforsecurity=False)
    try:
        with unpacked(path) if unpack else path.open("rb") as file:
            while file.tell() < ALWAYS_UNPACKED and (chunk := file.read(CHUNK)):
                digest.update(chunk)
    except InputError:
        return False
    return digest.hexdigest() == expected


def _download_checked(
    url: str, path: Path, published: Published, file: str, advance: Advance
) -> None:
    # What an earlier fetch left may be from a mirror that packs the file differently.
    attempts = 2 if path.exists() else 1
    for _ in range(attempts):
        _download(url, path, advance)
        if _matches(path, published.downloads[file], unpack=not published.members):
            return
        path.unlink()
    raise RunError(
        f"{url}: the download does not have the published checksum; try again, or name another "
        "source with --mirror"
    )


def _download(url: str, path: Path, advance: Advance) -> None:
    """Download a file, and retry for as long as each attempt gets further than the last."""
    advance(_size(path) // 1000)
    while True:
        size_before = _size(path)
        try:
            return _download_rest(url, path, advance)
        except (requests.RequestException, ValueError) as error:
            if _size(path) > size_before:
                continue
            # The first cause says what happened; those round it repeat the address.
            cause: BaseException = error
            while inner := cause.__cause__ or cause.__context__:
                cause = inner
            reason = str(cause).partition(" for url")[0]
            raise RunError(
                f"{url}: cannot download: {reason}; check the connection and run this again, "
                "which resumes the download, or name another source with --mirror"
            ) from None


def _download_rest(url: str, path: Path, advance: Advance) -> None:
    start = _size(path)
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    with requests.get(url, headers=headers, stream=True, timeout=30) as response:
        if start and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # there is no more
        response.raise_for_status()
        # A server may ignore the range, and send it all.
        mode = "ab" if response.status_code == HTTPStatus.PARTIAL_CONTENT else "wb"
        with path.open(mode) as file:
            for chunk in response.iter_content(CHUNK_BYTES):
                file.write(chunk)
                advance(len(chunk) // 1000)
                if file.tell() > ALWAYS_UNPACKED:
                    return  # larger than any published file, so the checksum will refuse it


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _extract(archive: Path, members: tuple[str, ...], name: str) -> None:
    """Extract the members by their base names, so that no path in the archive is followed."""
    with tarfile.open(archive, "r|gz") as tar:
        for member in tar:
            final = archive.parent / PurePosixPath(member.name).name
            file = tar.extractfile(member) if final.name in members else None
            if file:
                content = file.read()
                if final.exists() and final.read_bytes() != content:
                    raise _in_the_way(final, name)
                write_whole(final, content)
