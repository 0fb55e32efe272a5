"""`data.time`: refitting on the latest rows, a trend past them, and intervals."""

import json
import signal
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import nirtrain
from benchmarks.reliability.kills import outcome
from nirtrain.model.weights import read_tensors
from nirtrain.training import members, pace
from nirtrain.training.trainer import Trainer
from tests.tables import save

DAYS = 500
TIME = {"time": "day", "validation": 0.2}
INTERVAL = {"type": "quantile", "levels": [0.05, 0.95]}
STATEFUL = {"average": 0.9, "early_stopping": {"patience": 3}, "minibatch": 64}


def series(level, start=0, count=DAYS):
    """Noise about `level`, which is a function of the day's number."""
    days = np.arange(start, start + count)
    noise = np.random.default_rng(start).normal(size=count)
    return {"day": (np.datetime64("2020-01-01") + days).astype(str), "y": level(days) + noise}


def rising(days):
    return days / 10


def stepping(days):
    return np.where(days < 420, 10, 30) - days / 50


def later(level):
    save(Path("later.csv"), table := series(level, DAYS, 200))
    return table


@pytest.mark.parametrize("folds", [None, 2])
def test_only_the_saved_model_sees_the_latest_rows(cli, table_config, folds):
    config = table_config(series(stepping), data=TIME, folds=folds, epochs=10)
    trained = cli("train", config, "--out", "run", "--json", status=0)
    [scores] = cli("eval", "--json", status=0).lines
    assert scores["before_refit"] and scores["samples"] == 100 and scores["rmse"] > 10
    assert scores["rmse"] == pytest.approx(trained.lines[-1]["val_rmse"])
    assert "These scores are from a copy" in " ".join(cli("eval", status=0).out.split())
    assert "keeps the level" in trained.err

    save(Path("latest.csv"), {name: cells[-50:] for name, cells in series(stepping).items()})
    [scores] = cli("eval", "--data", "latest.csv", "--json", status=0).lines
    assert scores["rmse"] < 4 and scores["overlap"] == 50 and not scores["before_refit"]

    cli("train", config, "--out", "once", "--set", "refit=false", status=0)
    [scores] = cli("eval", "--data", "latest.csv", "--json", status=0).lines
    assert scores["rmse"] > 10 and not scores["overlap"]
    twice, once = (read_tensors(Path(run, "model.safetensors")) for run in ("run", "once"))
    assert set(twice) == set(once)


def test_validation_is_refused_without_the_validated_copy(cli, table_config):
    cli("train", table_config(series(rising), data=TIME), "--out", "run", status=0)
    Path("run/checkpoint.safetensors").unlink()
    assert "has seen the validation samples" in cli("eval", status=2).err


def test_refit_under_folds_alone_keeps_the_scores_out_of_fold(cli, table_config):
    lines = cli("train", table_config(folds=3, refit=True), "--json", status=0).lines
    [scores] = cli("eval", "--json", status=0).lines
    assert scores["split"] == "out_of_fold" and scores["before_refit"]
    assert scores["loss"] == pytest.approx(lines[-1]["val_loss"])


@pytest.mark.parametrize("target", ["late", ["y", "late"]])
def test_a_model_with_classes_is_the_one_that_was_validated(cli, table_config, target):
    table = series(np.zeros_like)
    table["late"] = np.where(table["y"] > 1, "late", "on time")
    config = table_config(table, data=TIME | {"target": target}, metric="f1")
    cli("train", config, "--out", "run", status=0)
    cli("train", config, "--out", "once", "--set", "refit=false", status=0)
    assert outcome(Path("run")) == outcome(Path("once"))

    asked = cli("train", config, "--out", "twice", "--set", "refit=true", status=0)
    assert "under refit" in asked.err and nirtrain.load("twice").evaluate()["before_refit"]


def test_a_validation_file_is_not_refitted_on(cli, table_config):
    later(rising)
    config = table_config(series(rising), data={"time": "day", "validation": "later.csv"})
    assert "no refit" in cli("train", config, "--out", "run", status=0).err
    assert not nirtrain.load("run").config.refit


@pytest.mark.parametrize(("folds", "call"), [(None, 3), (None, 12), (2, 20)])
def test_resumed_is_unbroken(cli, table_config, monkeypatch, folds, call):
    """Eight steps an epoch, so the signal comes in the turn of either copy of the model."""
    config = table_config(series(rising), data=TIME, folds=folds, **STATEFUL)
    cli("train", config, "--out", "unbroken", "--threads", 2, status=0)
    train, calls = Trainer.train, iter(range(10**6))

    def interrupted(*arguments):
        if next(calls) == call:
            signal.raise_signal(signal.SIGINT)
        return train(*arguments)

    for module in pace, members:
        monkeypatch.setattr(module, "CALL_SECONDS", 0)
    monkeypatch.setattr(Trainer, "train", interrupted)
    cli("train", config, "--out", "run", "--threads", 1, status=130)
    cli("eval", "run", status=0)
    cli("resume", "run", status=0)
    assert outcome(Path("run")) == outcome(Path("unbroken"))
    assert len({nirtrain.load(run).evaluate()["rmse"] for run in ("run", "unbroken")}) == 1


@pytest.mark.parametrize("keys", [{}, {"refit": False}, {"folds": 2, "loss": INTERVAL}])
def test_a_trend_that_pays_goes_on_in_predict_and_onnx(cli, table_config, keys):
    config = table_config(series(rising), data=TIME, epochs=15, **keys)
    assert "continues one trend" in cli("train", config, "--out", "run", status=0).err
    table, run = later(rising), nirtrain.load("run")
    predicted = run.predict("later.csv")
    assert 60 < predicted[-1] < 76  # it is 70; held level, it would be 50 at most
    assert "trend" in run.evaluate()["tuned_on"]

    seconds = table["day"].astype("datetime64[s]").astype(np.float64)
    exported = onnxruntime.InferenceSession(run.export()).run(["values"], {"day": seconds})[0]
    assert np.allclose(exported.ravel(), predicted, rtol=1e-4)


def test_a_warm_start_moves_the_last_date(cli, table_config):
    cli("train", table_config(series(rising), data=TIME), "--out", "old", status=0)
    config = table_config(series(rising, count=700), data=TIME)
    cli("train", config, "--out", "new", "--set", "model.weights=old", status=0)
    old, new = (read_tensors(Path(run, "model.safetensors"))["time.last"] for run in ("old", "new"))
    assert new > old


def test_coverage_is_of_rows_that_did_not_set_the_width(cli, table_config):
    table = series(np.zeros_like)
    table["y"][-20:] = np.resize([-50, 50], 20) + table["y"][-20:]
    config = table_config(table, data=TIME, loss=INTERVAL)
    cli("train", config, status=0)
    [scores] = cli("eval", "--json", status=0).lines
    # Only the last fifth is so wild, and the others would not have foreseen it.
    assert "quantiles" in scores["tuned_on"] and scores["coverage"] <= 0.8


def test_yearly_parts_need_a_year(cli, table_config):
    for count, features in (300, 4), (400, 12):
        config = table_config(series(rising, count=count), data={"validation": 0})
        said = cli("plan", config, status=0)
        assert f"; {features} features" in said.out + said.err


def test_an_interval_allows_for_a_drift_in_either_direction(table_config, tmp_path):
    table = series(np.zeros_like)
    table["y"][-100:] += 30
    config = table_config(table, data=TIME, loss=INTERVAL)
    nirtrain.train(config, out=tmp_path / "run")
    low, _, high = json.loads((tmp_path / "run/run.json").read_text())["decision"][
        "quantile_shifts"
    ]
    assert low < 0 < high and low == pytest.approx(-high, rel=0.5)
