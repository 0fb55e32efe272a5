"""Starts the contenders' processes, sets their environment and cores, and measures them."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).parents[1]
CORES = sorted(os.sched_getaffinity(0))
PYTHON = (sys.executable,)
NIRTRAIN = (*PYTHON, "-m", "nirtrain")

# Each names the kernel cache in some version that a benchmark may be asked to compare with.
CACHE_VARIABLES = ("NIRTRAIN_CACHE_DIR", "NUMBA_CACHE_DIR")
PEER_SETTINGS = {
    # Otherwise glibc returns every large tensor to the system, and faults it in again each step.
    "MALLOC_MMAP_THRESHOLD_": str(2**32),
    "MALLOC_TRIM_THRESHOLD_": str(2**32),
    # A pool of compiler processes would start up in the background of other timings.
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "JAX_PLATFORMS": "cpu",
}


@dataclass(frozen=True)
class Finished:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    output: str
    messages: str

    @property
    def records(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.output.splitlines() if line]


def environment(settings: Mapping[str, str]) -> dict[str, str]:
    # Some hosts pin OpenBLAS to an old CPU type, which would slow whoever calls it. And a
    # checkout should start from bytecode, as an installed package does.
    dropped = "OPENBLAS_", "PYTHONDONTWRITEBYTECODE"
    kept = {key: value for key, value in os.environ.items() if not key.startswith(dropped)}
    return {**kept, "PYTHONPATH": str(ROOT), **settings}


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Limit new processes to `count` cores. It is the one thread limit that all contenders obey."""
    if count > len(CORES):
        raise SystemExit(f"cannot time {count} threads on {len(CORES)} cores")
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CORES[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def run(
    *command: object, folder: Path, settings: Mapping[str, str] | None = None, status: int = 0
) -> Finished:
    """Run a whole process in `folder`. An unexpected exit status ends the benchmark."""
    words = [str(word) for word in command]
    timed = [*PYTHON, "-IS", str(ROOT / "benchmarks" / "stopwatch.py"), *words]
    done = subprocess.run(
        timed, cwd=folder, env=environment(settings or {}), capture_output=True, text=True
    )
    if done.returncode != status:
        raise SystemExit(f"{' '.join(words)} ended with status {done.returncode}:\n{done.stderr}")
    *output, cost = done.stdout.splitlines()
    seconds, cpu, peak = cost.split()
    return Finished(float(seconds), float(cpu), int(peak), "\n".join(output), done.stderr)


def write_config(config: Mapping[str, Any], path: Path) -> Path:
    path.write_text(yaml.safe_dump(config))
    return path
