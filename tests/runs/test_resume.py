"""Resumed = unbroken, whatever happened in between."""

import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from benchmarks.reliability.kills import outcome
from nirtrain.jobs.train import checkpoint_gap
from nirtrain.runs.folder import RunFolder
from nirtrain.runs.writer import locked
from nirtrain.schedules import plan
from nirtrain.training import pace
from nirtrain.training.trainer import Trainer
from tests.portable import IS_WINDOWS, not_on_windows

NUMPY = "--backend", "numpy"
STATEFUL = {
    "epochs": 4,
    "data": {"augment": {"flip": True, "shift": 1, "cutout": 2}},
    "model": {
        "layers": [
            {"type": "dense", "units": 8},
            {"type": "batch_norm", "group": 8},
            "relu",
            {"type": "dropout", "rate": 0.2},
            "dense",
        ]
    },
    "lr": {"base": 0.3, "noise": 0.5, "schedule": {"type": "plateau", "factor": 2, "patience": 1}},
    "minibatch": {"size": 16, "schedule": {"type": "step", "every": 2, "ramp": 2}},
    "early_stopping": {"patience": 2},
}


@pytest.fixture(autouse=True)
def one_step_a_call(monkeypatch):
    monkeypatch.setattr(pace, "CALL_SECONDS", 0)


@pytest.fixture
def at_step(monkeypatch):
    """`at_step(n, action)` calls `action` once, in the middle of the nth call of the trainer."""

    def arrange(step, action):
        train = Trainer.train

        def hooked(self, position, size, rates, steps_done, momenta):
            if steps_done + 1 == step:
                monkeypatch.setattr(Trainer, "train", train)
                action()
            return train(self, position, size, rates, steps_done, momenta)

        monkeypatch.setattr(Trainer, "train", hooked)

    return arrange


@pytest.fixture
def unbroken(cli, write_config):
    cli("train", write_config(**STATEFUL), "--out", "unbroken", *NUMPY, status=0)
    return outcome(Path("unbroken"))


@pytest.fixture
def stopped(cli, write_config, at_step):
    """A run that Ctrl-C stopped in its second epoch, with two checkpoints."""
    at_step(7, lambda: signal.raise_signal(signal.SIGINT))
    config = write_config(**STATEFUL, checkpoint_seconds=0)
    result = cli("train", config, "--out", "my run", *NUMPY, status=130)
    name = '"my run"' if IS_WINDOWS else "'my run'"
    assert f"after step 7; carry on with: nirtrain resume {name}" in result.err
    return Path("my run")


def test_ctrl_c_in_mid_epoch(cli, unbroken, stopped):
    result = cli("resume", "--json", status=0)
    assert "Using my run" in result.err
    assert result.lines[0]["epoch"] == 2
    assert outcome(stopped) == unbroken
    assert {path.name for path in stopped.glob("[!.]*")} == {
        *("config.yaml", "run.json", "metrics.jsonl", "samples.safetensors"),
        *("model.safetensors", "checkpoint.safetensors", "steps.bin", "summary.safetensors"),
    }


def test_a_kill_around_any_write(cli, write_config, monkeypatch):
    """A copy of the folder at some moment is what a kill at that moment would leave."""
    config = write_config(**STATEFUL | {"epochs": 2, "minibatch": 40}, checkpoint_seconds=0)
    copies, replace = [], os.replace

    def copying(source, target):
        for act in lambda: replace(source, target), lambda: None:
            copies.append(shutil.copytree("run", f"killed-{len(copies)}"))
            act()

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copying)
        cli("train", config, "--out", "run", *NUMPY, status=0)

    assert len(copies) > 40
    for copy in map(Path, copies):
        if (copy / "run.json").exists():
            cli("resume", copy, status=0)
        else:
            cli("train", config, "--out", copy, *NUMPY, status=0)
        assert outcome(copy) == outcome(Path("run")), copy


def test_neither_cuts_nor_checkpoints_change_the_bytes(cli, write_config, unbroken, monkeypatch):
    monkeypatch.setattr(pace, "CALL_SECONDS", 100)
    cli("train", write_config(**STATEFUL, checkpoint_seconds=0), "--out", "run", *NUMPY, status=0)
    assert outcome(Path("run")) == unbroken


@pytest.mark.parametrize(("asked", "cost", "gap"), [(30, 0.01, 30), (30, 2, 200), (5, 2, 5)])
def test_slow_saves_are_spaced_out_unless_frequent_ones_were_asked_for(asked, cost, gap):
    assert checkpoint_gap(asked, cost) == gap


def flip_byte(path, share):
    content = bytearray(path.read_bytes())
    content[int(share * len(content))] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: os.truncate(path, path.stat().st_size - 1),
        lambda path: os.truncate(path, 0),
        lambda path: flip_byte(path, 0.05),
        lambda path: flip_byte(path, 0.7),
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_previous(cli, unbroken, stopped, damage):
    damage(stopped / "checkpoint.safetensors")
    result = cli("resume", stopped, status=0)
    assert "checkpoint.safetensors: damaged" in result.err
    assert "resumed after step 6" in result.err
    assert outcome(stopped) == unbroken


def test_with_no_checkpoint_it_starts_again(cli, unbroken, stopped):
    for path in stopped.glob("checkpoint*"):
        path.unlink()
    with (stopped / "metrics.jsonl").open("a") as metrics:
        metrics.write('{"epoch": 2, "ba')
    assert "no checkpoint" in cli("eval", stopped, *NUMPY, status=2).err
    assert "from the beginning" in cli("resume", stopped, status=0).err
    assert outcome(stopped) == unbroken


@pytest.mark.parametrize("name", ["model.safetensors", "metrics.jsonl"])
def test_damaged_results_are_rewritten_from_the_checkpoint(cli, unbroken, name):
    scores = cli("eval", "--json", *NUMPY).lines
    flip_byte(Path("unbroken", name), 0.9 if name.startswith("model") else 0)
    assert cli("eval", "--json", *NUMPY).lines == scores
    assert "Rewrote" in cli("resume", status=0).err
    assert outcome(Path("unbroken")) == unbroken


@not_on_windows("limit on the size of a process's files")
def test_a_full_disk_leaves_the_earlier_checkpoint(cli, unbroken, stopped, at_step):
    import resource

    before = (stopped / "checkpoint.safetensors").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    at_step(8, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1])))
    try:
        result = cli("resume", stopped)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.status == 1
    assert "checkpoint.safetensors: cannot write" in result.err
    assert (stopped / "checkpoint.safetensors").read_bytes() == before
    assert not list(stopped.glob("*.partial"))
    cli("resume", stopped, status=0)
    assert outcome(stopped) == unbroken


def test_an_unfinished_run_is_scored_but_passes_no_gate(cli, stopped):
    result = cli("eval", stopped, "--json", *NUMPY, status=0)
    assert "not finished: using epoch 1 of 4" in result.err
    assert (result.lines[0]["finished"], result.lines[0]["epoch"]) == (False, 1)
    assert "finished run" in cli("eval", stopped, "--min-accuracy", 0, *NUMPY, status=2).err


def test_extending_gives_the_bytes_of_a_longer_run(cli, write_config):
    steady = STATEFUL | {"lr": {"base": 0.01, "noise": 0.5}, "early_stopping": None}
    cli("train", write_config(**steady | {"epochs": 5}), "--out", "long", *NUMPY, status=0)
    cli("train", write_config(**steady | {"epochs": 2}), "--out", "short", *NUMPY, status=0)
    assert "is finished" in cli("resume", status=0).err
    assert "total" in cli("resume", "--epochs", 1, status=2).err
    assert [line["epoch"] for line in cli("resume", "--epochs", 5, "--json").lines] == [3, 4, 5]
    assert outcome(Path("short")) == outcome(Path("long"))


def test_an_extension_holds_the_last_rate(cli, write_config):
    config = write_config(lr={"base": 0.1, "schedule": {"type": "exp", "target_factor": 10}})
    last = cli("train", config, "--json", *NUMPY).lines[-1]["lr_end"]
    extended = cli("resume", "--epochs", 4, "--json")
    (line,) = extended.lines
    assert line["lr"] == line["lr_end"] == last


def test_changed_data_is_refused_and_moved_data_is_not(cli, unbroken, stopped):
    arrays = dict(np.load("train.npz"))
    np.savez_compressed("moved.npz", **arrays)
    arrays["x"][50, 3, 3] ^= 1
    np.savez("train.npz", **arrays)
    assert "data.train: the data has changed" in cli("resume", stopped, status=2).err

    config = stopped / "config.yaml"
    config.write_text(config.read_text().replace("train.npz", "moved.npz"))
    cli("resume", stopped, status=0)
    assert outcome(stopped) == unbroken


@pytest.mark.parametrize(
    ("old_sizes", "stop", "batches"),
    [([35, 35, 2], 2, [(54, 18)]), ([24, 24, 24], 1, [(0, 35), (35, 19), (54, 18)])],
)
def test_an_epoch_that_format_1_cut_elsewhere(
    cli, write_config, at_step, monkeypatch, old_sizes, stop, batches
):
    """It misses no sample, and takes no step on the two that were left over."""
    with monkeypatch.context() as patch:
        patch.setattr(plan, "cut", lambda *_: np.array(old_sizes))
        at_step(stop, lambda: signal.raise_signal(signal.SIGINT))
        cli("train", write_config(epochs=1, minibatch=35, lr=1e-9), "--out=run", *NUMPY, status=130)
    taken, train = [], Trainer.train
    monkeypatch.setattr(Trainer, "train", lambda *given: taken.append(given[1:3]) or train(*given))
    (line,) = cli("resume", "--json", status=0).lines
    assert taken == batches and (line["steps"], line["samples"]) == (3, 72)
    (unbroken,) = cli("train", "small.yaml", "--json", *NUMPY, status=0).lines
    assert line["train_loss"] == pytest.approx(unbroken["train_loss"], rel=0.05)


def test_changed_settings_are_refused(cli, stopped):
    config = stopped / "config.yaml"
    config.write_text(config.read_text().replace("rate: 0.2", "rate: 0.3"))
    assert "model.layers.3.rate changed" in cli("resume", stopped, status=2).err
    config.write_text(config.read_text().replace("rate: 0.3", "rate: 0.2").replace("0.3", "0.4"))
    assert "lr.base changed" in cli("resume", stopped, status=2).err


@pytest.mark.parametrize("command", ["resume", "eval"])
def test_a_newer_format_is_refused(cli, stopped, command):
    (stopped / "run.json").write_text(json.dumps({"format_version": 99, "state": ["new"]}))
    assert "has format 99" in cli(command, stopped, status=2).err


def test_a_second_resume_is_refused(cli, stopped):
    with locked(RunFolder(stopped)):
        assert "another process" in cli("resume", stopped, status=2).err
    cli("resume", stopped, status=0)


def test_divergence_names_the_step_and_keeps_the_checkpoint(cli, write_config):
    schedule = {"type": "explicit", "steps": [{"after_epoch": 1, "lr": 1e30}]}
    config = write_config(
        optimizer="sgd", minibatch={"size": 16, "schedule": schedule}, checkpoint_seconds=0
    )
    result = cli("train", config, "--out", "run", *NUMPY, status=1)
    assert "not finite at step 7 (epoch 2, at a rate of 1e+30); lower minibatch" in result.err
    snapshot = RunFolder(Path("run")).checkpoint().snapshot
    assert snapshot.state.steps == 6
    assert all(np.isfinite(array).all() for array in snapshot.weights.values())
    assert not Path("run/model.safetensors").exists()
    assert "step 7" in cli("resume", status=1).err


def test_a_bad_gradient_in_the_last_step_is_never_saved(cli, write_config):
    config = write_config(epochs=1, minibatch=100, lr=1e38, optimizer="sgd", loss="mse")
    result = cli("train", config, "--set", "data.normalize=none", "--out", "run", *NUMPY, status=1)
    assert "weight is not finite by step 1" in result.err
    assert not list(Path("run").glob("[cm]*.safetensors"))
