"""Calibration, `metric`, thresholds and gates."""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest

import nirtrain
from nirtrain.errors import InputError


def rare(chance, count):
    a, b = chance.normal(size=(2, count))
    is_fraud = chance.random(count) < 1 / (1 + np.exp(3.3 - 1.3 * a))
    return {"a": a, "b": b, "y": np.where(is_fraud, "fraud", "ok")}


def noisy(chance, count):
    columns = {f"x{at}": chance.normal(size=count) for at in range(12)}
    return columns | {"y": np.digitize(columns["x0"] + chance.normal(size=count), [-0.6, 0.6])}


TEST = rare(np.random.default_rng(1), 2000)


def test_an_overconfident_model_is_calibrated_everywhere(fit, exported):
    run = fit(noisy, 500, epochs=80)
    scores, rows = run.evaluate(), noisy(np.random.default_rng(1), 2000)
    assert scores["temperature"] > 2 and scores["log_loss"] < 0.8 * scores["loss"]
    assert max(abs(each["predicted"] - each["observed"]) for each in scores["calibration"]) < 0.13
    probabilities = run.predict(rows, probabilities=True)
    assert -np.log(probabilities[range(2000), rows["y"]]).mean() == pytest.approx(
        scores["log_loss"]
    )
    assert (run.predict(rows) == probabilities.argmax(axis=1)).all()
    outputs, _ = exported(run, rows)
    assert list(outputs) == ["probabilities"]
    np.testing.assert_allclose(outputs["probabilities"], probabilities, atol=1e-5)


@pytest.mark.parametrize(
    "changes",
    [
        {"data": {"validation": 0}},
        {"data": {"validation": 0.05}},
        {"loss": {"type": "cross_entropy", "class_weight": "balanced"}},
    ],
)
def test_when_probabilities_are_left_alone(fit, changes):
    assert fit(noisy, 500, epochs=40, **changes).evaluate()["temperature"] == 1


@pytest.mark.parametrize("metric", ["f1", "balanced_accuracy"])
def test_the_metric_sets_one_threshold_for_eval_predict_and_onnx(cli, fit, exported, metric):
    key = "f1_score" if metric == "f1" else metric
    plain, run = fit(rare).evaluate(), fit(rare, metric=metric)
    scores = run.evaluate()
    assert plain["threshold"] is None and scores["threshold"] < 0.4
    assert scores[key] > plain[key] + 0.05 and scores["positive_class"] == "fraud"

    predicted = run.predict(TEST)
    chances = run.predict(TEST, probabilities=True)[:, 0]
    assert ((predicted == "fraud") == (chances >= scores["threshold"])).all()
    assert (predicted == TEST["y"]).sum() == scores["correct"]
    [own] = [row for row in scores["thresholds"] if row["threshold"] == scores["threshold"]]
    assert (own["precision"], own["recall"]) == (scores["precision"][0], scores["recall"][0])
    assert "in use" in cli("eval", status=0).out

    rows = list(csv.DictReader(io.StringIO(cli("predict", "test.csv", "--probabilities").out)))
    assert [row["y"] for row in rows] == list(predicted)
    assert all(row["confidence"] == row[row["y"]] for row in rows)
    outputs, metadata = exported(run, TEST)
    assert (np.array(json.loads(metadata["classes"]))[outputs["predictions"]] == predicted).all()
    assert float(metadata["threshold"]) == scores["threshold"]


@pytest.mark.parametrize("metric", ["log_loss", "accuracy", "balanced_accuracy", "f1", "auc"])
def test_the_metric_picks_the_epoch_and_the_stop(cli, fit, metric):
    run = fit(rare, data={"test": None}, epochs=60, metric=metric, early_stopping={"patience": 3})
    sign = 1 if metric == "log_loss" else -1
    best = min(run.history, key=lambda line: (sign * line[f"val_{metric}"], line["val_loss"]))
    scores = run.evaluate()
    assert scores["epoch"] == best["epoch"] == len(run.history) - 3
    assert re.search(r"The epoch .* chosen on these samples\. .* cross-validation", cli("eval").out)
    # Without the checkpoint the epoch is not cross-validated, so the kept weights answer.
    (run.folder / "checkpoint.safetensors").unlink()
    scores = nirtrain.load(run.folder).evaluate()
    assert scores["f1_score" if metric == "f1" else metric] == pytest.approx(best[f"val_{metric}"])


def test_the_rows_that_chose_the_threshold_are_known_under_any_name(cli, fit, table):
    rows = rare(np.random.default_rng(5), 800)
    run = fit(rare, data={"validation": table("held.csv", **rows)}, metric="f1", keep="last")
    assert run.evaluate()["tuned_on"] == []
    scores = run.evaluate(rows)
    assert "threshold" in scores["tuned_on"]
    assert scores["f1_score"] == pytest.approx(run.history[scores["epoch"] - 1]["val_f1"])
    remarks = cli("eval", "--data", table("copy.csv", **rows)).out
    assert re.search("threshold (was|were) chosen on these samples", remarks)
    both = fit(rare, data={"validation": "held.csv", "test": "held.csv"}, metric="f1", keep="last")
    assert both.evaluate()["f1_score"] == scores["f1_score"]


def test_an_extended_run_decides_as_an_unbroken_one(fit):
    settings = {"lr": 0.02, "metric": "f1", "keep": "last"}
    runs = fit(rare, epochs=8, **settings), fit(rare, epochs=3, **settings).resume(epochs=8)
    first, second = (json.loads((run.folder / "run.json").read_text())["decision"] for run in runs)
    assert first == second and first["threshold"]


def test_an_edited_threshold_is_refused(fit):
    path = fit(rare, epochs=2, metric="f1").folder / "run.json"
    record = json.loads(path.read_text())
    record["decision"]["threshold"] /= 2
    path.write_text(json.dumps(record))
    with pytest.raises(InputError, match="checksum"):
        nirtrain.load(path.parent)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"metric": "rmse"}, "rmse needs a regression; this model has accuracy"),
        ({"metric": "auc"}, "auc needs two classes"),
        ({"metric": "log_loss", "loss": "mse"}, "log_loss needs probabilities"),
        ({"metric": "f1", "data": {"validation": 0}}, "metric: needs validation data"),
        ({"loss": "poisson"}, "the target is classes"),
        ({"loss": "quantile"}, "the target is classes"),
        ({"data": {"target_scale": "log"}}, "the target is classes"),
    ],
)
def test_what_does_not_suit_the_task_is_refused(fit, changes, message):
    with pytest.raises(InputError, match=message):
        fit(noisy, 100, **changes)
    assert not Path("runs").exists()


@pytest.mark.parametrize("metric", ["f1", "log_loss"])
def test_the_metric_ranks_a_sweep(cli, fit, metric):
    config = fit(rare, epochs=4, metric=metric).folder / "config.yaml"
    sweep = "sweep", config, "--vary", "lr.base=0.00001,0.02", "--test", "--out", "grid"
    [ranking] = cli(*sweep, "--json", status=0).lines
    first, second = ranking["rows"]
    assert ranking["metric"] == f"val_{metric}" and first["settings"] == {"lr.base": "0.02"}
    run, key = nirtrain.load(f"grid/{first['runs'][0]['folder']}"), metric.replace("f1", "f1_score")
    assert first["test_mean"] == run.evaluate()[key]
    # The validation score is eval's, but a log loss is ranked before calibration.
    validated = fit(rare, data={"test": None}, epochs=4, metric=metric).evaluate()
    uncalibrated = key.replace("log_loss", "loss")
    assert first["mean"] == pytest.approx(validated[uncalibrated], rel=1e-6)
    assert first["interval"] >= 1.96 * validated[f"{uncalibrated}_se"] and not second["tied"]
    cli(*sweep, status=0)
    cli("report", "grid", status=0)
    assert "ranked together" in cli("sweep", config, "--vary", "metric=f1,auc", status=2).err


def test_init_points_a_rare_class_to_the_metric(cli, table):
    said = cli("init", table("rare.csv", **TEST), status=0)
    assert "metric: f1" in " ".join((said.out + said.err).split())
    said = cli("init", table("even.csv", **noisy(np.random.default_rng(0), 300)), status=0)
    assert "metric" not in said.out + said.err


def test_every_metric_is_a_gate(cli, fit, table):
    scores = fit(rare, metric="f1").evaluate()
    bars = {
        "--min-accuracy": scores["accuracy"],
        "--min-balanced-accuracy": scores["balanced_accuracy"],
        "--min-f1": scores["f1_score"],
        "--min-auc": scores["auc"],
        "--max-log-loss": scores["log_loss"],
    }
    cli("eval", *(part for pair in bars.items() for part in pair), status=0)
    for option, bar in bars.items():
        harder = bar + (1e-6 if "min" in option else -1e-6)
        assert option in cli("eval", "--min-auc", 0.5, option, harder, status=1).err
    assert "needs a regression" in cli("eval", "--max-mae", 1, status=2).err
    alike = table("alike.csv", a=[0.1, 0.2], b=[1.5, 2.5], y=["ok", "ok"])
    assert "have no AUC" in cli("eval", "--data", alike, "--min-auc", 0.5, status=2).err
