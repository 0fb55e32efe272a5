"""Suggested commands can be pasted, and wildcards work, in the shells of every system."""

import shlex
import subprocess
import sys
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest

from nirtrain import shell
from tests.portable import IS_WINDOWS


@pytest.mark.parametrize(
    ("path", "typed"),
    [
        (r"runs\orders-1", "runs/orders-1"),
        (r"D:\données\a.yaml", "D:/données/a.yaml"),
        (r"C:\My Data\a.yaml", '"C:/My Data/a.yaml"'),
        ("R&D's", '"R&D\'s"'),
        ("a,b", '"a,b"'),
        ("Ann's $(5)", "'Ann''s $(5)'"),
    ],
)
def test_quotes_on_windows(monkeypatch, path, typed):
    monkeypatch.setattr(shell, "IS_WINDOWS", True)
    assert shell.quoted(PureWindowsPath(path)) == typed


@pytest.mark.parametrize("path", ["runs/orders-1", "My Data/Ann's $(5)", "back\\slash"])
def test_quotes_elsewhere(monkeypatch, path):
    monkeypatch.setattr(shell, "IS_WINDOWS", False)
    assert shlex.split(shell.quoted(PurePosixPath(path))) == [path]


def test_wildcards_are_expanded_only_on_windows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "b.png", "a.png", "a[1].csv", "a1.csv":
        Path(name).touch()
    untouched = ["a[1].csv", "*.jpg", "--set", "data.ignore=[why?]", "$HOME", "%PATH%"]
    typed = ["*.png", "a[1].c?v", *untouched]
    monkeypatch.setattr(shell, "IS_WINDOWS", True)
    assert shell.expand_wildcards(typed) == ["a.png", "b.png", "a[1].csv", *untouched]
    monkeypatch.setattr(shell, "IS_WINDOWS", False)
    assert shell.expand_wildcards(typed) == typed


def test_the_command_line_expands_what_its_shell_does_not(write_config, tmp_path):
    write_config()
    command = [sys.executable, "-m", "nirtrain", "plan", "sm*.yaml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert done.returncode == (0 if IS_WINDOWS else 2), done.stderr
