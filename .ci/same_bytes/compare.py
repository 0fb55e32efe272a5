"""Holds other platforms to Linux's bytes.

Linux trains each config without a break. Each other platform trains it, is killed, resumes and
predicts. To add a config, put it in configs/, and write any new data for it in data.py.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from data import write_data

HERE = Path(__file__).resolve().parent
PYTHONS = {
    "linux": [sys.executable],
    "windows": [HERE.parent / "windows", "python"],
    "arm": [HERE.parent / "arm", "python"],
}
# Each platform writes these configs for itself, by `nirtrain init` with these arguments.
FROM_INIT = {"orders": ["orders.csv", "--target", "returned"]}
# What `init` chooses would take ten minutes under QEMU.
SHORTER = ["--set", "epochs=3", "--set", "folds=2"]
KILLED_STATUSES = (9, -9)
HANG_SECONDS = 900


def python(platform: str, folder: Path, *arguments: object, statuses=(0,)) -> bytes:
    """Run a platform's Python, and return its standard output."""
    command = [str(part) for part in (*PYTHONS[platform], *arguments)]
    done = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=HANG_SECONDS
    )
    if done.returncode not in statuses:
        messages = done.stderr.decode(errors="replace")
        sys.exit(f"{' '.join(command)} ended with status {done.returncode}:\n{messages}")
    return done.stdout


def nirtrain(platform: str, folder: Path, *arguments: object) -> bytes:
    return python(platform, folder, "-m", "nirtrain", *arguments)


def results(platform: str, folder: Path, name: str) -> dict[str, object]:
    """Train one config and predict on its data. Return all that must be the same everywhere."""
    config = folder / f"{name}.yaml"
    run = f"{name}-run"
    train = ["train", config.name, "--out", run]
    if name in FROM_INIT:
        nirtrain(platform, folder, "init", *FROM_INIT[name], "--out", config.name)
        train += SHORTER
    else:
        shutil.copy(HERE / "configs" / config.name, config)

    if platform == "linux":
        nirtrain(platform, folder, *train)
    else:
        killed = [HERE / "killed.py", *train, "--set", "checkpoint_seconds=0"]
        python(platform, folder, *killed, statuses=KILLED_STATUSES)
        if (folder / run / "model.safetensors").exists():
            sys.exit(f"{name} had finished when it was killed; give it more epochs")
        nirtrain(platform, folder, "resume", run)

    data = yaml.safe_load(config.read_bytes())["data"]["train"]
    lines = (folder / run / "metrics.jsonl").read_bytes().splitlines()
    return {
        "config": config.read_bytes(),
        "weights": (folder / run / "model.safetensors").read_bytes(),
        "metrics": [json.loads(line) | {"seconds": None} for line in lines],
        "predictions": nirtrain(platform, folder, "predict", run, data, *options_of(folder / run)),
    }


def options_of(run: Path) -> list[str]:
    """Return the options that make `predict` print all that it computes."""
    has_classes = json.loads((run / "run.json").read_bytes()).get("classes")
    return ["--probabilities"] if has_classes else []


def main() -> None:
    configs = [*FROM_INIT, *sorted(path.stem for path in HERE.glob("configs/*.yaml"))]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platform", choices=["windows", "arm"])
    parser.add_argument("configs", nargs="*", default=configs, help=f"by default, {configs}")
    options = parser.parse_args()

    failed = 0
    with tempfile.TemporaryDirectory() as scratch:
        ours = Path(scratch, "linux")
        theirs = Path(scratch, options.platform)
        ours.mkdir()
        write_data(ours)
        shutil.copytree(ours, theirs)
        for name in options.configs:
            started = time.monotonic()
            expected = results("linux", ours, name)
            found = results(options.platform, theirs, name)
            different = [part for part in expected if found[part] != expected[part]]
            verdict = f"DIFFERENT {', '.join(different)}" if different else "the same bytes"
            seconds = time.monotonic() - started
            print(f"{name} on {options.platform}: {verdict} ({seconds:.0f} s)", flush=True)
            failed += bool(different)
    print(f"{len(options.configs) - failed} passed, {failed} failed")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
