"""Whatever the input, a command ends in a result or a clear error.

FUZZ_SCALE multiplies the number of examples, and FUZZ_BACKEND chooses the back end.
"""

import copy
import gzip
import io
import json
import os
import shutil
import signal
import struct
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import HealthCheck, event, given, settings
from hypothesis import strategies as st

from tests.portable import IS_WINDOWS, release_mapped_files

BACKEND = "--backend", os.environ.get("FUZZ_BACKEND", "numpy")
HANG_SECONDS = 60

# A warning would reach the user as a line of our source.
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
seeded = settings(
    max_examples=16 * int(os.environ.get("FUZZ_SCALE", 1)),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

CONV = {"type": "conv", "filters": 3, "kernel": 3, "stride": 1, "padding": "same"}
CONFIG = {
    "seed": 1,
    "epochs": 2,
    "data": {
        "train": "train.npz",
        "test": "test.npz",
        "validation": 0.2,
        "normalize": "standardize",
        "augment": {"flip": True, "shift": 1, "cutout": 2},
    },
    "model": {
        "init": {"type": "normal", "std": 0.1},
        "layers": [
            CONV | {"padding": 1},
            {"type": "batch_norm", "group": 8, "momentum": 0.1},
            {"type": "residual", "layers": [CONV, "gelu"]},
            {"type": "max_pool", "size": 2, "stride": 2},
            {"type": "dropout", "rate": 0.1},
            {"type": "dense", "units": 5},
            "dense",
        ],
    },
    "loss": {"type": "cross_entropy", "label_smoothing": 0.1, "class_weight": "balanced"},
    "optimizer": {"type": "sgd", "momentum": 0.9, "weight_decay": 0.001, "clip_norm": 1},
    "lr": {
        "base": 0.05,
        "warmup": 0.5,
        "noise": 0.1,
        "schedule": {"type": "exp", "target_factor": 9},
    },
    "minibatch": {
        "size": 32,
        "micro": 16,
        "max": 64,
        "drop_last": False,
        "schedule": {"type": "step", "every": 1, "factor": 2, "ramp": 2},
    },
    "early_stopping": {"patience": 2},
}
ODD_VALUES = st.sampled_from(
    [
        *(0, -1, 2**31 - 1, 2**31, 2**64, 10**400, 0.5, 0.999, 1e-300, 1e30, 1e300),
        *(float("nan"), float("inf"), True, None, "", ".", "\x00", "\x1b[2J", "é" * 300),
        *("relu", "avg_pool", "global_avg_pool", "adamw", "mse", "plateau", "adaptive", "same"),
        *("regression", "train.npz", [], [1, 2], [[]], {}, {"type": "dense"}, {1: 2}),
    ]
)


def places(tree):
    children = tree.items() if isinstance(tree, dict) else enumerate(tree)
    for key, value in children:
        yield tree, key
        if isinstance(value, dict | list):
            yield from places(value)


def mutate_tree(tree, draw):
    tree = json.loads(json.dumps(tree))
    for _ in range(draw(st.integers(1, 3))):
        parent, key = draw(st.sampled_from(list(places(tree))))
        change = draw(st.sampled_from(["small", "odd", "drop"]))
        if change == "drop":
            del parent[key]
        elif change == "small" and type(parent[key]) is int:
            parent[key] = draw(st.integers(1, 9))
        else:
            parent[key] = copy.deepcopy(draw(ODD_VALUES))
    return tree


def mutate_bytes(content, draw):
    content = bytearray(content)
    for _ in range(draw(st.integers(1, 3))):
        # Headers and directories, where one byte matters most, lie at the two ends.
        at = draw(st.integers(-100, 16) | st.integers(0, 200) | st.integers(0, len(content)))
        at %= len(content) + 1
        new = draw(st.binary(min_size=1, max_size=4) | st.just(b"\xff" * 4))
        change = draw(st.sampled_from(["overwrite", "overwrite", "insert", "remove", "cut"]))
        if change == "cut":
            del content[at:]
        else:
            removed = 0 if change == "insert" else len(new)
            content[at : at + removed] = b"" if change == "remove" else new
    return bytes(content)


@contextmanager
def failing_on_a_hang():
    """Count processor time, which a busy machine does not stretch. Windows has no such timer."""
    if IS_WINDOWS:
        yield
        return

    def hang(*_):
        pytest.fail(f"still running after {HANG_SECONDS} s of processor time")

    previous = signal.signal(signal.SIGPROF, hang)
    signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


@pytest.fixture
def survives(cli, write_config):
    """Runs a command, which may be refused, but only with a message of ours."""

    def run(*arguments):
        with failing_on_a_hang():
            result = cli(*arguments, *BACKEND)
        event(f"{arguments[0]}: status {result.status}")
        assert result.status in (0, 2) or "diverged" in result.err, result.err
        assert ("error: " in result.err) == (result.status != 0), result.err
        assert all(c >= " " or c == "\n" for c in result.out + result.err)
        return result

    return run


def train_and_score(survives, config, *options):
    with tempfile.TemporaryDirectory(dir=".") as run:
        if survives("train", config, "--set", "epochs=2", "--out", run, *options).status == 0:
            assert survives("eval", run).status == 0


@seeded
@given(data=st.data())
def test_configs_with_odd_values(survives, data):
    Path("odd.yaml").write_text(yaml.safe_dump(mutate_tree(CONFIG, data.draw)))
    train_and_score(survives, "odd.yaml")


@seeded
@given(data=st.data())
def test_configs_with_odd_bytes(survives, data):
    Path("odd.yaml").write_bytes(mutate_bytes(yaml.safe_dump(CONFIG).encode(), data.draw))
    train_and_score(survives, "odd.yaml")


def array_files():
    """For each format: its setting for `data`, and its files."""
    pixels = np.random.default_rng(0).integers(0, 256, (12, 3072), np.uint8)
    images, labels = pixels[:, :16].reshape(12, 4, 4), np.arange(12, dtype=np.uint8) % 3

    def saved(save, *arrays, **named):
        save(buffer := io.BytesIO(), *arrays, **named)
        return buffer.getvalue()

    idx = {
        "x": struct.pack(">4I", 0x803, *images.shape) + images.tobytes(),
        "y": struct.pack(">2I", 0x801, len(labels)) + labels.tobytes(),
    }
    return [
        idx,
        {f"{name}.gz": gzip.compress(content, mtime=0) for name, content in idx.items()},
        {"x.npy": saved(np.save, images / 255), "y.npy": saved(np.save, labels)},
        {"batch.bin": np.column_stack([labels, pixels]).tobytes()},
        {"plain.npz": saved(np.savez, x=images, y=labels)},
        {"packed.npz": saved(np.savez_compressed, x=images / 255, y=labels)},
    ]


@pytest.mark.parametrize("files", array_files(), ids=lambda files: next(iter(files)))
@settings(seeded, max_examples=seeded.max_examples // 2)
@given(data=st.data())
def test_damaged_array_files(survives, files, data):
    damaged = data.draw(st.sampled_from(list(files)))
    release_mapped_files()
    for name, content in files.items():
        Path(name).unlink(missing_ok=True)  # an earlier example may still have it mapped
        Path(name).write_bytes(mutate_bytes(content, data.draw) if name == damaged else content)
    source = dict(zip(("inputs", "labels"), files, strict=True)) if len(files) == 2 else damaged
    config = {"epochs": 1, "data": {"train": source}, "model": {"layers": ["dense"]}}
    Path("arrays.yaml").write_text(yaml.safe_dump(config))
    train_and_score(survives, "arrays.yaml")


@pytest.fixture
def format_1(repository, tmp_path):
    shutil.copytree(repository / "tests/runs/format-1", tmp_path / "format-1")


@settings(seeded, max_examples=2 * seeded.max_examples)
@given(data=st.data())
def test_damaged_run_folders(survives, format_1, data):
    run, which = Path("format-1/damaged"), data.draw(st.sampled_from(["finished", "interrupted"]))
    shutil.rmtree(run, ignore_errors=True)
    shutil.copytree(run.with_name(which), run)
    names = sorted(path.name for path in run.iterdir()) + ["run.json"] * 3
    for name in data.draw(st.sets(st.sampled_from(names), min_size=1, max_size=2).map(sorted)):
        path, change = run / name, data.draw(st.sampled_from(["values", "bytes", "swap", "remove"]))
        if change == "values" and name in ("run.json", "config.yaml"):
            tree = (json.loads if name == "run.json" else yaml.safe_load)(path.read_text())
            path.write_text(json.dumps(mutate_tree(tree, data.draw)))
        elif change == "swap":
            other = sorted(Path("format-1").glob("[fi]*/*"))
            shutil.copyfile(data.draw(st.sampled_from(other)), path)
        elif change == "remove":
            path.unlink()
        else:
            path.write_bytes(mutate_bytes(path.read_bytes(), data.draw))
    survives("eval", run)
    survives("predict", run, "format-1/" + ("table.csv" if which == "finished" else "images.npz"))
    survives("resume", run, "--epochs", 5)
