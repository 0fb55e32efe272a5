"""Runs processes with a time limit, after which they and all their children are killed."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import processes

Command = Sequence[object]


@dataclass(frozen=True)
class Ended:
    status: int | None
    """The exit status, or None if the process ran out of time."""
    lines: list[str]
    """The standard output and standard error, together."""

    @property
    def last_line(self) -> str:
        return self.lines[-1] if self.lines else "no output"


def run_together(
    commands: Mapping[str, Command], seconds: float, scratch: Path
) -> dict[str, Ended]:
    deadline = time.monotonic() + seconds
    statuses = {}
    logs = {name: scratch / f"{name}.log" for name in commands}
    with contextlib.ExitStack() as stack:
        started = {
            name: stack.enter_context(_started(command, logs[name]))
            for name, command in commands.items()
        }
        for name, process in started.items():
            with contextlib.suppress(subprocess.TimeoutExpired):
                statuses[name] = process.wait(deadline - time.monotonic())
    return {
        name: Ended(statuses.get(name), log.read_text(errors="replace").strip().splitlines())
        for name, log in logs.items()
    }


@contextlib.contextmanager
def _started(command: Command, log: Path) -> Iterator[subprocess.Popen[bytes]]:
    # A killed job cannot remove its temporary files, so they go beside its log.
    settings = {"NIRTRAIN_TEST_GPU": "1", "PYTHONUNBUFFERED": "1", "TMPDIR": str(log.parent)}
    with log.open("wb") as output:
        process = subprocess.Popen(
            [str(word) for word in command],
            cwd=processes.ROOT,
            env=processes.environment(settings),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):  # it may be stuck in the driver
            process.wait(1)
