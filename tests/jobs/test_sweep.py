"""Grids of runs: what is trained, what is skipped, and how it is ranked."""

import json
import re
import signal
from pathlib import Path

import numpy as np
import pytest

import nirtrain
from nirtrain.backends.numpy import NumpyBackend
from nirtrain.jobs.sweep import search as sweeping
from nirtrain.jobs.sweep.ranking import Row, SeedRun, critical_value, rank, read_ranking
from nirtrain.runs.writer import RunWriter

FOLDER = Path("sweeps/small")


@pytest.fixture
def sweep(cli, write_config):
    config = write_config()

    def run(*arguments, status=0):
        return cli("sweep", config, "--backend", "numpy", *arguments, status=status)

    return run


def models(folder=FOLDER):
    return {path.parent.name: path.read_bytes() for path in folder.glob("*/model.safetensors")}


def untimed(ranking):
    return re.sub(r'"seconds": [^,}]*', "", json.dumps(ranking["rows"]))


def test_a_trial_is_the_run_that_train_makes(sweep, cli, monkeypatch):
    loads, load_data = [], sweeping.load_data
    monkeypatch.setattr(sweeping, "load_data", lambda *a: loads.append(a) or load_data(*a))
    varied = "optimizer={type: sgd, momentum: 0.9}, adam"
    (ranking,) = sweep("--vary", "lr=1e-5,0.05", "--vary", varied, "--seeds", 2, "--json").lines
    rows = ranking["rows"]
    assert (len(loads), len(rows), len(models())) == (1, 4, 8)
    assert [row["settings"]["lr"] for row in rows] == ["0.05", "0.05", "1e-5", "1e-5"]
    assert read_ranking(FOLDER).rows[0].label == rows[0]["label"]
    assert cli("eval").status == 2  # no trial became the last run

    settings = [f"--set={key}={value}" for key, value in rows[-1]["settings"].items()]
    options = "--set", "seed=1", "--backend", "numpy", "--out", "alone", "--json"
    last_epoch = cli("train", "small.yaml", *settings, *options, status=0).lines[-1]
    run = rows[-1]["runs"][1]
    assert run["score"] == last_epoch["val_accuracy"]
    assert models()[run["folder"]] == Path("alone/model.safetensors").read_bytes()


def test_luck_in_the_choice_of_epoch_does_not_count(cli, table_config):
    chance = np.random.default_rng(0)
    noise = {f"x{at}": chance.normal(size=120) for at in range(8)}
    table = noise | {"y": chance.choice(["a", "b"], 120)}
    config = table_config(table, ["dense"], {"validation": 0.3}, epochs=15, lr=1.0, metric="auc")
    [ranking] = cli("sweep", config, "--seeds=3", "--backend=numpy", "--json", status=0).lines
    [row] = ranking["rows"]
    runs = [nirtrain.load(Path("sweeps/t", x["folder"]), backend="numpy") for x in row["runs"]]
    assert [x["score"] for x in row["runs"]] == [run.evaluate()["auc"] for run in runs]
    assert row["mean"] < np.mean([max(line["val_auc"] for line in run.history) for run in runs])


def test_it_skips_by_resolved_config_and_data(sweep):
    sweep("--vary", "lr=0.01,0.02")
    Path("train.npz").rename("moved.npz")
    moved = "--set", "data.train=moved.npz"
    again = sweep("--vary", "lr.base=1e-2,0.02,0.03,3e-2", "--set", "optimizer=adam", *moved)
    assert "Skipping 2 of 3" in again.err
    assert "lr.base=3e-2 is the same as lr.base=0.03" in again.err
    assert len(models()) == 3

    with np.load("moved.npz") as arrays:
        images, labels = arrays["x"], arrays["y"]
    images[0, 0, 0] ^= 1
    np.savez("moved.npz", x=images, y=labels)
    assert "Skipping" not in sweep("--vary", "lr=0.01", *moved).err


def test_other_starting_weights_are_another_trial(sweep):
    sweep("--seeds", 2)
    for content in models().values():
        Path("start.safetensors").write_bytes(content)
        assert "Skipping" not in sweep("--set", "model.weights=start.safetensors").err


def test_an_interrupted_sweep_carries_on(sweep, monkeypatch):
    sweep("--seeds", 2, "--out", "unbroken")
    with monkeypatch.context() as patch:
        patch.setattr(RunWriter, "add_line", lambda *_: signal.raise_signal(signal.SIGINT))
        stopped = sweep("--seeds", 2, status=130)
    assert "run the same command to resume" in stopped.err
    assert not models()
    sweep("--seeds", 2)
    assert models() == models(Path("unbroken"))


def test_workers_give_the_same_runs(sweep, monkeypatch):
    grid = "--set", "optimizer=sgd", "--vary", "lr=0.1,0.2,0.3,1e30,0.4", "--json"
    (alone,) = sweep(*grid, "--out", "alone").lines
    handed, run_in_workers = [], sweeping.run_in_workers
    monkeypatch.setattr(
        sweeping, "run_in_workers", lambda *a: handed.extend(a[0]) or run_in_workers(*a)
    )
    monkeypatch.setattr(sweeping, "WORTH_WORKERS_SECONDS", 0)
    monkeypatch.setattr(NumpyBackend, "threads", 2)
    assert untimed(sweep(*grid).lines[0]) == untimed(alone)
    assert len(handed) == 4
    assert models() == models(Path("alone"))


def test_a_divergence_is_a_row(sweep):
    lines = sweep("--set", "optimizer=sgd", "--vary", "lr=1e30,0.1").out.splitlines()
    assert lines[1].split()[0] == "0.1"
    assert lines[2].split()[:2] == ["1e30", "diverged"]
    all_failed = sweep("--set", "optimizer=sgd", "--vary", "lr=1e30", status=1)
    assert "Skipping 1 of 1" in all_failed.err
    assert "Every setting diverged" in all_failed.out


def test_an_invalid_combination_is_a_row(sweep, cli):
    """One is refused by the config's own checks, and one only once the data is known."""
    axes = "minibatch.schedule=constant,replace_decay", "model.layers.2.units=3,4"
    result = sweep("--vary", axes[0], "--vary", axes[1])
    assert "has no decay to replace" in result.err
    rows = [line.split()[:3] for line in result.out.splitlines()[1:5]]
    assert rows[0][:2] == ["constant", "3"]
    assert [row[2] for row in rows[1:]] == ["invalid"] * 3
    assert len(models()) == 1
    assert "model.layers.2" in read_ranking(FOLDER).rows[-1].invalid


def test_test_scores_and_effort(sweep, cli):
    grid = "--vary", "minibatch=8,24", "--seeds", 2
    (plain,), (tested,) = sweep(*grid, "--json").lines, sweep(*grid, "--test", "--json").lines
    assert [row["label"] for row in plain["rows"]] == [row["label"] for row in tested["rows"]]
    assert plain["rows"][0]["test_mean"] is None
    for row in tested["rows"]:
        folders = [FOLDER / run["folder"] for run in row["runs"]]
        scores = [cli("eval", run, "--json").lines[0]["accuracy"] for run in folders]
        assert row["test_mean"] == pytest.approx(np.mean(scores))
        assert row["steps"] == 3 * 72 / int(row["settings"]["minibatch"])
        assert row["seconds"] > 0
    assert "test acc  updates" in sweep(*grid, "--test").out


def test_an_extended_trial_keeps_its_place(sweep, cli):
    budget = "--set", "steps=7", "--test", "--json"
    (before,) = sweep(*budget).lines[0]["rows"]
    cli("resume", FOLDER / before["runs"][0]["folder"], "--epochs", 5, status=0)
    (after,) = sweep(*budget).lines[0]["rows"]
    assert (after["mean"], after["steps"], after["test_mean"]) == (before["mean"], 7, None)


def test_a_perfect_score_still_has_an_interval():
    """Wilson's interval for 100 right of 100 begins at 96.30%."""
    for scores in [1.0], [1.0, 1.0]:
        assert ranked(scores, samples=100).rows[0].interval == pytest.approx(0.037, abs=1e-4)


def test_regression_ranks_the_kept_epoch_by_lowest_rmse(sweep):
    options = "--set", "data.task=regression", "--set", "keep=best", "--set", "epochs=6"
    (ranking,) = sweep(*options, "--vary", "lr=1e-6,0.05,0.5", "--json").lines
    means = [row["mean"] for row in ranking["rows"]]
    assert (ranking["metric"], means) == ("val_rmse", sorted(means))
    for row in ranking["rows"]:
        lines = (FOLDER / row["runs"][0]["folder"] / "metrics.jsonl").read_text().splitlines()
        assert row["mean"] == min(json.loads(line)["val_rmse"] for line in lines)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--vary", "lr"], "write KEY=A,B,C"),
        (["--vary", "lr={base: 1"], "not valid YAML"),
        (["--test", "--set", "data.test=null"], "--test needs test data"),
        (["--vary", "lr=0,-1"], "--vary lr=-1: lr.base: must be above 0"),
        (["--vary", "seed=1,2"], "use --seeds"),
        (["--vary", "lr.base=1,2", "--vary", "lr=3"], "would undo an earlier --vary"),
        (["--vary", "model.layers.2.units=4,5"], "model.layers.2"),
        (["--set", "data.validation=0"], "never on test data"),
        (["--seeds", "10001"], "the limit is 10,000"),
    ],
)
def test_mistakes_are_refused_before_any_training(sweep, arguments, expected):
    assert expected in sweep(*arguments, status=2).err
    assert not FOLDER.exists()


def ranked(*scores, samples=10_000):
    runs = [[SeedRun(seed=0, folder="", score=score) for score in row] for row in scores]
    rows = [Row(label="", config="", settings={}, validation_samples=samples, runs=r) for r in runs]
    return rank(rows, "val_accuracy")


def test_intervals_and_ties():
    ranking = ranked([0.80, 0.81, 0.82], [0.99, None, 0.99], [0.90, 0.91, 0.92], [0.89, 0.9, 0.91])
    assert [row.mean for row in ranking.rows] == pytest.approx([0.91, 0.9, 0.81, None])
    assert ranking.rows[0].interval == pytest.approx(4.303 * 0.01 / 3**0.5)
    assert [row.tied for row in ranking.rows] == [True, True, False, False]
    assert "no more than noise" in ranking.verdict
    assert [critical_value(n) for n in (5, 10, 30)] == pytest.approx([2.571, 2.228, 2.042], 2e-3)


def test_a_small_validation_set_is_noise_too():
    assert ranked([1, 1], [0.97, 0.97], samples=33).rows[1].tied
    assert "by more than noise" in ranked([1, 1], [0.97, 0.97]).verdict
    assert ranked([0.9], [0.895]).rows[1].tied
    assert not ranked([0.9], [0.88]).rows[1].tied


def test_a_sweep_stays_out_of_a_runs_folder(sweep, cli):
    cli("train", "small.yaml", "--out", "run", "--backend", "numpy", status=0)
    assert "holds a run" in sweep("--out", "run", status=2).err
    assert not Path("run/sweep.json").exists()
