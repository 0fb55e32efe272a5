"""Downloading a published data set."""

import filecmp
import hashlib
import shutil
import tarfile
import tempfile
from pathlib import Path, PurePosixPath

import pooch

from nirtrain.data.files import CHUNK, unpacked
from nirtrain.data.limits import ALWAYS_UNPACKED
from nirtrain.data.published import PUBLISHED, Published
from nirtrain.errors import InputError, RunError
from nirtrain.progress import Advance, Progress
from nirtrain.runs.files import writing

CIFAR_BATCH_BYTES = 30_730_000


def fetch(name: str, out: Path, mirror: str | None, progress: Progress) -> bool:
    """Put the set's files in `out`, each whole and checked; False if they were there already."""
    published = PUBLISHED[name]
    if mirror and not mirror.lower().startswith(("http://", "https://")):
        raise InputError(f"--mirror {mirror}: expected an address that starts with https://")
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; name a folder with --out")
    if not (wanted := _missing(name, published, out)):
        return False
    base = (mirror or published.base_url).removesuffix(wanted[0]).rstrip("/")
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
    # Staged in the same folder, so that a finished file arrives by one rename.
    with (
        writing(out),
        tempfile.TemporaryDirectory(prefix=".fetch-", dir=out) as staging,
        progress.task(f"downloading {name}", published.kilobytes, "kB") as advance,
    ):
        for file in wanted:
            staged = Path(staging, file)
            _download(f"{base}/{file}", staged, advance)
            if not _matches(staged, published.downloads[file], not published.members):
                raise RunError(
                    f"{base}/{file}: the download does not have the published checksum; try again, "
                    "or name another source with --mirror"
                )
            for ready in _extract(staged, published.members) if published.members else [staged]:
                final = out / ready.name
                if final.exists() and not filecmp.cmp(ready, final, shallow=False):
                    raise _in_the_way(final, name)
                ready.replace(final)
    return True


def _missing(name: str, published: Published, out: Path) -> list[str]:
    if published.members:
        paths = [out / member for member in published.members]
        whole = all(path.is_file() and path.stat().st_size == CIFAR_BATCH_BYTES for path in paths)
        return [] if whole else list(published.downloads)
    for file, checksum in published.downloads.items():
        if (out / file).exists() and not _matches(out / file, checksum, True):
            raise _in_the_way(out / file, name)
    return [file for file in published.downloads if not (out / file).exists()]


def _in_the_way(path: Path, name: str) -> InputError:
    return InputError(f"{path} exists and is not {name}'s; delete it, or use another --out")


def _matches(path: Path, checksum: str, unpack: bool) -> bool:
    algorithm, expected = checksum.split(":")
    digest = hashlib.new(algorithm, usedforsecurity=False)
    try:
        with unpacked(path) if unpack else path.open("rb") as file:
            while file.tell() < ALWAYS_UNPACKED and (chunk := file.read(CHUNK)):
                digest.update(chunk)
    except InputError:
        return False
    return digest.hexdigest() == expected


class _Meter:
    """The progress bar that pooch expects; it also ends a download that never would."""

    total = 0

    def __init__(self, advance: Advance) -> None:
        self._advance = advance
        self._bytes = 0
        self._finished = False

    def update(self, count: int) -> None:
        if not self._finished:
            self._bytes += count
            self._advance(count // 1000)
        if self._bytes > ALWAYS_UNPACKED:
            raise OSError("it is larger than any published file")

    def reset(self) -> None:
        self._finished = True

    def close(self) -> None:
        pass


def _download(url: str, path: Path, advance: Advance) -> None:
    download = pooch.HTTPDownloader(progressbar=_Meter(advance), chunk_size=64_000, timeout=30)
    try:
        download(url, str(path), None)
    except (OSError, ValueError) as error:
        # The first cause says what happened; those round it repeat the address.
        cause: BaseException = error
        while inner := cause.__cause__ or cause.__context__:
            cause = inner
        reason = str(cause).partition(" for url")[0]
        raise RunError(
            f"{url}: cannot download: {reason}; check the connection, or name another source "
            "with --mirror"
        ) from None


def _extract(archive: Path, members: tuple[str, ...]) -> list[Path]:
    """By base name alone, so that no path in the archive is followed."""
    with tarfile.open(archive, "r|gz") as tar:
        for member in tar:
            name = PurePosixPath(member.name).name
            if name in members and (content := tar.extractfile(member)):
                with (archive.parent / name).open("wb") as file:
                    shutil.copyfileobj(content, file)
    return [archive.parent / name for name in members]
