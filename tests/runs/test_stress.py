"""A short run of benchmarks/stress.py: real processes, real signals, the compiled back end."""

import json
import subprocess
import sys

from benchmarks.stress import stress


def test_killed_runs_end_as_the_unbroken_one(tmp_path):
    tally = stress(tmp_path, kills=4, seed=1, backend="compiled", filters=8, per_run=6)
    assert tally.kills.total() == 4

    # The comparison only means something if the schedules and the patience came into play.
    text = (tmp_path / "unbroken/metrics.jsonl").read_text()
    history = [json.loads(line) for line in text.splitlines()]
    assert history[-1]["batch_size"] > history[0]["batch_size"]
    assert (
        json.loads((tmp_path / "unbroken/run.json").read_text())["kept_epoch"] == len(history) - 4
    )


SIGNAL_IN_LLVM = """
import itertools, signal
from numba.core.codegen import CPUCodeLibrary
from nirtrain.cli import main

load, calls = CPUCodeLibrary._object_getbuffer_hook.__func__, itertools.count(1)

def load_with_signal(cls, module):
    if next(calls) == 2:
        signal.raise_signal(signal.SIGTERM)
    return load(cls, module)

CPUCodeLibrary._object_getbuffer_hook = classmethod(load_with_signal)
main()
"""


def test_a_signal_inside_the_compiler_is_a_clean_stop(write_config, tmp_path):
    command = sys.executable, "-c", SIGNAL_IN_LLVM, "train", write_config(epochs=100_000)
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 143
    assert "Traceback" not in done.stderr
