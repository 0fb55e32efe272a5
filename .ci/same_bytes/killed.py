"""Runs a nirtrain command, and kills it in the middle of saving its third checkpoint."""

import os
import sys
from pathlib import Path

from nirtrain.cli import main

SIGKILL = 9  # Windows has no such signal, but ends a process at once for any number.
saves = 0


def kill_at_third_save(event: str, arguments: tuple) -> None:
    global saves
    if event == "os.rename" and Path(arguments[1]).name == "checkpoint.safetensors":
        saves += 1
        if saves == 3:
            os.kill(os.getpid(), SIGKILL)


sys.addaudithook(kill_at_third_save)
main()
