"""Limits are found under either version of control groups, at any level."""

import pytest

from nirtrain import cgroups
from nirtrain.backends.threads import available_cores


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def build(memberships, mounts, files):
        lines = [f"9 8 0:1 {root} {tmp_path / at} rw - {rest}" for root, at, rest in mounts]
        for name, text in ({"cgroup": memberships, "mountinfo": "\n".join(lines)} | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    return build


def test_the_tightest_of_nested_groups(machine):
    files = {
        "all/job/cpu.max": "50000 100000",
        "all/job/step/cpu.max": "max 100000",
        "all/job/memory.max": "9000",
        "all/job/step/memory.max": "7000",
        "all/other/memory.max": "1000",
    }
    machine("0::/job/step", [("/", "all", "cgroup2 cgroup2 rw")], files)
    assert (cgroups.cores(), cgroups.memory_bytes(), available_cores()) == (0.5, 7000, 1)


def test_version_1_mounted_at_a_containers_own_group(machine):
    mounts = [
        ("/docker/a", "cpu", "cgroup cgroup rw,cpu,cpuacct"),
        ("/", "memory", "cgroup cgroup rw,memory"),
    ]
    files = {
        "cpu/cpu.cfs_quota_us": "150000",
        "cpu/cpu.cfs_period_us": "100000",
        "cpu/inner/cpu.cfs_quota_us": "-1",
        "cpu/inner/cpu.cfs_period_us": "100000",
        "memory/memory.limit_in_bytes": "9223372036854771712",
        "memory/docker/memory.limit_in_bytes": "4096",
    }
    machine("4:memory:/docker/a\n1:cpu,cpuacct:/docker/a/inner\n0::/", mounts, files)
    assert (cgroups.cores(), cgroups.memory_bytes()) == (1.5, 4096)


def test_no_control_groups(machine):
    assert (cgroups.cores(), cgroups.memory_bytes()) == (None, None)
    assert available_cores() >= 1
