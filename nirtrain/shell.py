"""Quoting and wildcards, which differ between Windows' shells and the others."""

import glob
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import PurePath

IS_WINDOWS = sys.platform == "win32"


def quoted(path: PurePath) -> str:
    """Return a path as it must be typed in a suggested command."""
    # Every shell on Windows takes forward slashes, and Git Bash takes no others.
    text = path.as_posix()
    if not IS_WINDOWS:
        return shlex.quote(text)
    if re.fullmatch(r"[\w./:+-]+", text):
        return text
    if "$" in text or "`" in text:
        # PowerShell would expand these between double quotes.
        return "'" + text.replace("'", "''") + "'"
    return f'"{text}"'


def expand_wildcards(arguments: Sequence[str]) -> list[str]:
    """Expand `*` and `?` on Windows, whose shells leave that to each program."""
    if not IS_WINDOWS:
        return list(arguments)
    expanded = []
    for argument in arguments:
        expanded += _matching_paths(argument) or [argument]
    return expanded


def _matching_paths(argument: str) -> list[str]:
    if "*" not in argument and "?" not in argument:
        return []
    # A name on Windows cannot have `*` or `?` in it, but it can have brackets.
    pattern = argument.replace("[", glob.escape("["))
    return sorted(glob.glob(pattern))  # noqa: PTH207 - Path.glob takes no absolute pattern
