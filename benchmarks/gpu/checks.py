"""Runs one check. The last line of output is its result, and exit status 0 is a pass."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks import processes
from benchmarks.recipes import train_recipe
from benchmarks.reliability.kills import stress

LEAST_ACCURACY = 0.99
PYTEST = *processes.PYTHON, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"
SUITES = "tests/backends", "tests/graph"
SANITIZERS = "memcheck", "racecheck", "initcheck", "synccheck"


def _pytest(*arguments: str) -> None:
    os.execv(PYTEST[0], [*PYTEST, *arguments])


def device(backend: str, data: Path) -> None:
    from nirtrain.backends import open_backend
    from nirtrain.errors import NirtrainError

    try:
        open_backend(backend)
    except NirtrainError as error:
        raise SystemExit(str(error)) from None


def conformance(backend: str, data: Path) -> None:
    _pytest(*SUITES, "--ignore=tests/backends/cuda", "-k", backend)


def ties(backend: str, data: Path) -> None:
    _pytest("tests/backends/test_formulas.py", "-k", f"{backend} and with_ties")


def nets(backend: str, data: Path) -> None:
    _pytest("tests/backends/cuda")


def accuracy(backend: str, data: Path) -> None:
    _, score = train_recipe("mnist-cnn", data, backend=backend)
    print(f"mnist-cnn scores {score:.2%}; the target is {LEAST_ACCURACY:.0%}")
    raise SystemExit(score < LEAST_ACCURACY)


def resume(backend: str, data: Path) -> None:
    kills: Counter[str] = Counter()
    while not kills["SIGKILL"]:
        with tempfile.TemporaryDirectory() as scratch:
            kills += stress(Path(scratch), 5, kills.total(), backend, 16, per_run=5).kills
    print("the same bytes after", ", ".join(f"{count} {name}" for name, count in kills.items()))


def sanitizer(backend: str, data: Path) -> None:
    program = shutil.which("compute-sanitizer")
    if program is None:
        raise SystemExit("compute-sanitizer, from the CUDA toolkit, is not on the PATH")
    # The back end checks each driver call itself, and the bindings probe for newer functions.
    watched = program, "--error-exitcode=1", "--report-api-errors=no", "--launch-timeout=0"
    small = *PYTEST, *SUITES, "-k", f"{backend} and not full_size and not large"
    failed = [
        tool for tool in SANITIZERS if subprocess.call([*watched, f"--tool={tool}", *small]) != 0
    ]
    if failed:
        raise SystemExit(f"failed under {', '.join(failed)}")
    print(f"nothing found by {', '.join(SANITIZERS)}")


CHECKS = {check.__name__: check for check in (conformance, ties, nets, accuracy, resume, sanitizer)}

if __name__ == "__main__":
    name, backend, data = sys.argv[1:]
    (CHECKS | {"device": device})[name](backend, Path(data))
