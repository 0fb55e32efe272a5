"""The limits that Linux's control groups, of version 1 or 2, set on this process."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")


def memory_bytes() -> int | None:
    """Return the tightest limit on memory, or None if there is none."""
    limits = _numbers("memory", ["memory.max"], ["memory.limit_in_bytes"])
    return min((limit for [limit] in limits), default=None)


def cores() -> float | None:
    """Return the tightest quota of CPU time, in cores, or None if there is none."""
    limits = _numbers("cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return min((quota / period for quota, period in limits if quota > 0), default=None)


def _numbers(controller: str, *versions: list[str]) -> Iterator[list[int]]:
    """Yield the numbers in either version's files, for each group that has them."""
    for folder in _groups(controller):
        for names in versions:
            with suppress(OSError, ValueError):  # the other version, or "max" for no limit
                yield [int(word) for name in names for word in (folder / name).read_text().split()]


def _groups(controller: str) -> Iterator[Path]:
    """Yield the folders of the process's group and of its parents, as far as they are mounted."""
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
            root = fields[3]
            mount_point = fields[4]
            kind = fields[-3]
            if controllers:  # only version 1 names them
                matches = kind == "cgroup" and controller in fields[-1].split(",")
            else:
                matches = kind == "cgroup2"
            if matches:
                group = PurePosixPath(path)
                inner = group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
                yield from (Path(mount_point, each) for each in (inner, *inner.parents))
