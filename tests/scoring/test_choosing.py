"""Comparing runs, other thresholds, the list of mistakes, and what `train` ends with."""

import csv
from pathlib import Path

import numpy as np
import pytest

import nirtrain
from nirtrain.errors import InputError
from nirtrain.jobs.report.mistakes import examine
from nirtrain.runs.trained import load_model


def rare(chance, count):
    a, b = chance.normal(size=(2, count)).round(5)
    return {"a": a, "b": b, "y": np.where(a + chance.logistic(size=count) > 3, "=yes", "no")}


def amounts(chance, count):
    a, b = chance.normal(size=(2, count)).round(5)
    return {"a": a, "b": b, "y": (50 + 9 * a + chance.normal(size=count)).round(2)}


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_a_difference_has_the_error_of_each_rows_own(cli, fit):
    runs = fit(amounts, epochs=1, lr=0.005), fit(amounts, epochs=3)
    [found] = cli("eval", *(r.folder for r in runs), "--data=test.csv", "--json", status=0).lines
    true = np.array([float(row["y"]) for row in rows_of("test.csv")])
    first, second = (np.abs(run.predict("test.csv") - true) for run in runs)
    difference = found["runs"][1]["difference"]
    assert difference["mae"] == pytest.approx(np.mean(second - first), rel=1e-4)
    assert difference["mae_se"] == pytest.approx(np.std(second - first, ddof=1) / 2000**0.5, 1e-4)
    assert "better" in cli("eval", *(r.folder for r in runs), "--data=test.csv", status=0).out
    same = nirtrain.compare([runs[0], runs[0].folder], "test.csv")["runs"][1]["difference"]
    assert same == {"rmse": 0, "rmse_se": 0, "mae": 0, "mae_se": 0}


def test_rows_that_any_run_trained_on_are_left_out(fit, table):
    columns = rare(np.random.default_rng(5), 900)
    paths = [
        table(f"{at}.csv", **{k: v[at : at + 300] for k, v in columns.items()}) for at in (0, 200)
    ]
    runs = [fit(rare, data={"train": path, "validation": 0}, epochs=1) for path in paths]
    found = nirtrain.compare(runs, columns)
    assert (found["samples"], found["left_out"]) == (400, 500)
    rest = {name: column[500:] for name, column in columns.items()}
    assert [s["auc"] for s in found["runs"]] == [run.evaluate(rest)["auc"] for run in runs]
    with pytest.raises(InputError, match="new to all of them"):
        nirtrain.compare(runs, paths[0])
    with pytest.raises(InputError, match="the same target"):
        other = fit(rare, data={"target": "b"}, epochs=1)
        nirtrain.compare([runs[0], other], columns)


@pytest.mark.parametrize("metric", [None, "f1"])
def test_a_threshold_needs_no_new_training(cli, fit, metric):
    run = fit(rare, data={"test": None}, metric=metric, epochs=3)
    before = run.predict("test.csv")
    is_called = run.predict("test.csv", probabilities=True)[:, run.classes.index("=yes")] >= 0.1
    assert np.array_equal(run.predict("test.csv", threshold=0.1) == "=yes", is_called)
    assert np.array_equal(run.predict("test.csv"), before)
    written = cli("predict", run.folder, "test.csv", "--threshold=0.1", status=0).out
    assert written.count("'=yes") == is_called.sum() > 0
    [scores] = cli("eval", run.folder, "--threshold=0.1", "--json", status=0).lines
    [row] = [row for row in run.evaluate()["thresholds"] if row["threshold"] == 0.1]
    assert (scores["threshold"], scores["f1_score"]) == (0.1, pytest.approx(row["f1"]))
    assert "threshold" not in scores["tuned_on"]
    assert "from 0 to 1" in cli("eval", run.folder, "--threshold=nan", status=2).err


def test_a_regression_has_no_threshold(fit):
    with pytest.raises(InputError, match="needs two classes"):
        fit(amounts, epochs=1).evaluate(threshold=0.5)


def test_mistakes_come_worst_first(cli, fit, table):
    run = fit(rare, epochs=3)
    table("new.csv", a=[0, -3, 0.5, 0], b=[0, 0, 0, 0], y=["no", "=yes", "", "odd"])
    cli("eval", run.folder, "--data=new.csv", "--mistakes=worst.csv", status=0)
    rows = rows_of("worst.csv")
    assert [(row["sample"], row["label"], row["prediction"]) for row in rows] == [
        ("new.csv:5", "odd", "no"),
        ("new.csv:3", "'=yes", "no"),
        ("new.csv:2", "no", "no"),
    ]
    [examined] = examine(load_model(run.folder), Path("new.csv"))
    assert {mistake.true for mistake in examined.mistakes} == {"odd", "=yes"}
    [scores] = cli("eval", run.folder, "--mistakes=worst.csv", "--json", status=0).lines
    losses = [float(row["loss"]) for row in rows_of("worst.csv")]
    assert np.mean(losses) == pytest.approx(scores["loss"]) and losses == sorted(losses)[::-1]
    assert "with --mistakes" in cli("eval", run.folder, "--mistakes=new.csv", status=2).err
    assert "overwrite" in cli("eval", run.folder, "--mistakes=train.csv", "--force", status=2).err


@pytest.mark.parametrize(
    ("draw", "rate", "words"),
    [
        (rare, 0.01, ["the baseline's", '(always "no"); AUC', "; F1"]),
        (amounts, 0.01, ["; against the baseline's 9.", "(always the mean)"]),
        (lambda chance, n: amounts(chance, n) | {"a": chance.random(n)}, 1e-9, ["no better than"]),
    ],
)
def test_train_ends_with_the_baseline(cli, fit, draw, rate, words):
    config = fit(draw, epochs=3, lr=rate).folder / "config.yaml"
    last = cli("train", config, status=0).out.splitlines()[-1]
    assert all(each in last for each in words), last
