"""Kills and resumes a training many times. Every run must end as the uninterrupted one does.

python -m benchmarks.reliability.kills --kills 200
"""

import argparse
import json
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

DIGITS = Path(__file__).parents[2] / "data/fixtures/tiny-mnist"
HANG_SECONDS = 180

# The signal that cannot be caught, and the exit status after each signal.
if sys.platform == "win32":
    KILL = signal.SIGTERM
    STATUSES = {KILL: 1}
else:
    KILL = signal.SIGKILL
    STATUSES = {KILL: -9, signal.SIGINT: 130, signal.SIGTERM: 143, signal.SIGHUP: 143}
SIGNALS = [KILL] * 2 + list(STATUSES)


def stress_config(filters: int) -> dict[str, Any]:
    """Return a config with all the state that a careless resume would lose.

    Its learning rate is high enough to reach a plateau.
    """
    conv = {"type": "conv", "filters": filters, "kernel": 3}
    block = [conv, {"type": "batch_norm", "group": 8}, "relu", {"type": "max_pool", "size": 2}]
    return {
        "epochs": 60,
        "data": {
            "train": {
                "inputs": str(DIGITS / "train-images-idx3-ubyte.gz"),
                "labels": str(DIGITS / "train-labels-idx1-ubyte.gz"),
            },
            "augment": {"flip": True, "shift": 2, "cutout": 6},
        },
        "model": {"layers": [*block, *block, {"type": "dropout", "rate": 0.3}, "dense"]},
        "lr": {
            "base": 0.01,
            "noise": 0.5,
            "warmup": 0.5,
            "schedule": {"type": "plateau", "factor": 2, "patience": 1},
        },
        "minibatch": {"size": 16, "max": 128, "schedule": {"type": "step", "every": 4, "ramp": 3}},
        "early_stopping": {"patience": 4},
    }


@dataclass
class Tally:
    kills: Counter[str] = field(default_factory=Counter)
    runs: int = 0
    seconds_to_stop: list[float] = field(default_factory=list)


def start(*arguments: object, cwd: Path) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-m", "nirtrain", *map(str, arguments)],
        cwd=cwd,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=None if sys.platform == "win32" else hear_signals,
    )


def hear_signals() -> None:
    """Restore the default signal handlers, since a background job ignores SIGINT or SIGHUP."""
    for number in STATUSES.keys() - {KILL}:
        signal.signal(number, signal.SIG_DFL)


def outcome(run: Path) -> tuple[bytes, list[dict[str, Any]]]:
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    return (run / "model.safetensors").read_bytes(), [line | {"seconds": 0} for line in lines]


def interrupt(
    process: subprocess.Popen[str], chance: random.Random, span: float, tally: Tally
) -> bool:
    """Stop the process within `span` seconds of the start of training, or sometimes before it.

    Return False if the process finished first.
    """
    assert process.stderr
    training = chance.random() < 0.9
    if training:
        next((line for line in process.stderr if line.startswith("Run ")), None)
    time.sleep(chance.uniform(0, span) if training else chance.uniform(0.1, 0.7))
    number = chance.choice(SIGNALS)
    sent = time.monotonic()
    process.send_signal(number)
    try:
        process.wait(HANG_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        raise
    messages = process.stderr.read()
    # Once Python is on its way out, a signal has its default effect.
    if process.returncode not in (0, STATUSES[number], -number) or "Traceback" in messages:
        raise AssertionError(f"status {process.returncode} after {number.name}:\n{messages}")
    if process.returncode == 0 or "Trained" in messages:
        return False
    tally.kills[number.name] += 1
    if training and number != KILL:
        tally.seconds_to_stop.append(time.monotonic() - sent)
    return True


def stress(folder: Path, kills: int, seed: int, backend: str, filters: int, per_run: int) -> Tally:
    """Interrupt runs `kills` times in all, and about `per_run` times each."""
    chance = random.Random(seed)
    tally = Tally()
    config = folder / "stress.yaml"
    config.write_text(yaml.safe_dump(stress_config(filters)))
    train = "train", config, "--backend", backend
    finish(start(*train, "--out", "unbroken", cwd=folder))
    expected = outcome(folder / "unbroken")
    history = (folder / "unbroken/metrics.jsonl").read_text().splitlines()
    seconds = statistics.median(json.loads(line)["seconds"] for line in history) * len(history)

    while tally.kills.total() < kills:
        # A span shorter than the first call would put every kill inside that call.
        run = folder / f"broken-{tally.runs + 1}"
        span = max(2 * seconds / per_run, 0.2)
        # Saving all the time puts many of the kills inside a save.
        every = f"checkpoint_seconds={chance.choice([0, 0, span / 4, 30])}"
        while True:
            begun = (run / "run.json").exists()
            command = ("resume", run) if begun else (*train, "--set", every, "--out", run)
            process = start(*command, "--threads", chance.choice([1, 2, 3]), cwd=folder)
            if tally.kills.total() >= kills:
                finish(process)
                break
            if not interrupt(process, chance, span, tally):
                break
        if outcome(run) != expected:
            raise AssertionError(f"{run} differs from the unbroken run")
        tally.runs += 1
        print(f"run {tally.runs} is the same; {tally.kills.total()} kills so far", file=sys.stderr)
    return tally


def finish(process: subprocess.Popen[str]) -> None:
    _, messages = process.communicate()
    if process.returncode:
        raise AssertionError(f"status {process.returncode}:\n{messages}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backend", default="compiled")
    parser.add_argument("--folder", type=Path, help="keep the runs in this new folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.folder:
            options.folder.mkdir(parents=True)
        folder = (options.folder or Path(scratch)).absolute()
        tally = stress(folder, options.kills, options.seed, options.backend, 16, per_run=12)
    print(f"{tally.kills.total()} kills ({dict(tally.kills)}) over {tally.runs} runs")
    print("every run has the unbroken run's model.safetensors and metrics")
    if stops := tally.seconds_to_stop:
        print(f"signal to exit: median {statistics.median(stops):.2f} s, most {max(stops):.2f} s")


if __name__ == "__main__":
    main()
