"""A short run of the kills benchmark: real processes, real signals, the compiled back end."""

import json
import subprocess
import sys

from benchmarks.reliability.kills import stress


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
import signal, time
from nirtrain import cli

def command(arguments):
    callback = "raise_signal(number); print('the callback ended')"
    names = {"raise_signal": signal.raise_signal, "number": signal.SIGTERM}
    exec(callback, names | {"__name__": "llvmlite.binding"})
    for _ in range(3000):
        time.sleep(0.01)
    print("the command ended")

cli.run_command = command
cli.main()
"""


def test_a_stop_waits_until_the_compiler_has_returned():
    done = subprocess.run([sys.executable, "-c", SIGNAL_IN_LLVM], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (143, "the callback ended\n", "")
