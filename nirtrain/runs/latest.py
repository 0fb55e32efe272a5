"""A pointer to the run that was last trained from the working directory."""

import os
from contextlib import suppress
from pathlib import Path

from nirtrain.errors import InputError, RunError
from nirtrain.files import write_whole

POINTER = Path(".nirtrain/last-run")


def remember(folder: Path) -> None:
    """Make this the run that commands use by default, unless the directory is read-only."""
    with suppress(OSError, RunError):
        POINTER.parent.mkdir(exist_ok=True)
        (POINTER.parent / ".gitignore").write_text("*\n")
        write_whole(POINTER, os.fsencode(folder))


def latest_run() -> Path:
    try:
        return Path(os.fsdecode(POINTER.read_bytes()))
    except OSError:
        raise InputError(
            "no run has been trained from this directory; name a run folder, "
            "or start one with: nirtrain train CONFIG"
        ) from None
