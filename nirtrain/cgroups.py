"""The limits that Linux's control groups, of version 1 or 2, set on this process."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")


def memory_bytes() -> int | None:
    limits = _numbers("memory", ["memory.max"], ["memory.limit_in_bytes"])
    return min((limit for [limit] in limits), default=None)


def cores() -> float | None:
    limits = _numbers("cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return min((quota / period for quota, period in limits if quota > 0), default=None)


def _numbers(controller: str, *versions: list[str]) -> Iterator[list[int]]:
    """What either version's files hold, in each group that has them."""
    for folder in _groups(controller):
        for names in versions:
            with suppress(OSError, ValueError):  # the other version, or "max" for no limit
                yield [int(word) for name in names for word in (folder / name).read_text().split()]


def _groups(controller: str) -> Iterator[Path]:
    """The process's own group and those around it, as far up as they are mounted."""
    try:
        memberships, mounts = (
            (PROCESS / name).read_text(errors="replace").splitlines()
            for name in ("cgroup", "mountinfo")
        )
    except OSError:
        return
    for _, controllers, path in (line.split(":", 2) for line in memberships):
        if controllers and controller not in controllers.split(","):
            continue
        for fields in map(str.split, mounts):
            root, place, kind, options = fields[3], fields[4], fields[-3], fields[-1].split(",")
            if (kind == "cgroup" and controller in options) if controllers else kind == "cgroup2":
                own = PurePosixPath(path)
                inner = own.relative_to(root) if own.is_relative_to(root) else PurePosixPath()
                yield from (Path(place, group) for group in (inner, *inner.parents))
