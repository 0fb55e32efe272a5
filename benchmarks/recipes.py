"""Trains on the full MNIST in a whole process, with a bundled config or a peer's script."""

import tempfile
from pathlib import Path

from benchmarks.arrays import idx_paths
from benchmarks.processes import NIRTRAIN, PEER_SETTINGS, PYTHON, ROOT, Finished, run

FAST_RECIPE = "train-mnist-fast"


def config_path(name: str) -> Path:
    return ROOT / "configs" / f"{name}.yaml"


def train_recipe(
    name: str, data: Path, *overrides: str, backend: str = "compiled"
) -> tuple[Finished, float]:
    """Run `nirtrain train`, and return the finished process and the run's test accuracy."""
    for section, split in ("train", "train"), ("test", "t10k"):
        inputs, labels = idx_paths(data / "mnist", split)
        overrides += f"data.{section}.inputs={inputs}", f"data.{section}.labels={labels}"
    options = [word for override in overrides for word in ("--set", override)]
    machine = "--backend", backend
    with tempfile.TemporaryDirectory() as scratch:
        done = run(*NIRTRAIN, "train", config_path(name), *options, *machine, folder=Path(scratch))
        (scores,) = run(*NIRTRAIN, "eval", "--json", *machine, folder=Path(scratch)).records
    return done, scores["accuracy"]


def train_fast_recipe(contender: str, data: Path, epochs: int, seed: int) -> tuple[Finished, float]:
    """Train with "nirtrain", "torch" or "jax", and return the process and the test accuracy."""
    if contender == "nirtrain":
        return train_recipe(FAST_RECIPE, data, f"epochs={epochs}", f"seed={seed}")
    arguments = contender, config_path(FAST_RECIPE), data / "mnist", epochs, seed
    script = *PYTHON, "-m", "benchmarks.peers.mnist_script"
    done = run(*script, *arguments, folder=ROOT, settings=PEER_SETTINGS)
    return done, float(done.output)
