"""A stated threshold, costs, and the class that they are about."""

import json

import numpy as np
import pytest

from nirtrain.errors import InputError

COSTS = {"false_positive": 1, "false_negative": 20}


def rare(chance, count):
    a, b = chance.normal(size=(2, count)).round(5)
    return {"a": a, "b": b, "y": np.where(a + chance.logistic(size=count) > 3, "yes", "no")}


def even(chance, count):
    a, b = chance.normal(size=(2, count)).round(5)
    return {"a": a, "b": b, "y": np.where(a + chance.logistic(size=count) > 0, "fraud", "ok")}


def tagged(chance, count):
    a, b = chance.normal(size=(2, count)).round(5)
    has = np.stack([a, b], axis=1) + chance.logistic(size=(count, 2)) > 2
    return {"a": a, "b": b, "y": ["|".join(np.array(["p", "q"])[row]) for row in has]}


def amounts(chance, count):
    return rare(chance, count) | {"y": chance.normal(size=count)}


TEST_ROWS = rare(np.random.default_rng(1), 2000)


def cost_of(is_called, is_positive):
    return np.mean((is_called & ~is_positive) + 20 * (~is_called & is_positive))


@pytest.mark.parametrize(
    "changes",
    [
        {"threshold": 0.1},
        {"threshold": 0.1, "metric": "f1"},
        {"threshold": 0.1, "data": {"validation": 0}},
        {"costs": COSTS, "metric": "cost"},
    ],
)
def test_predict_eval_and_onnx_call_the_same_rows(cli, fit, exported, changes):
    run = fit(rare, epochs=3, **changes)
    scores = run.evaluate()
    assert scores["threshold"] == changes.get("threshold", pytest.approx(1 / 21, rel=0.5))
    is_called = run.predict(TEST_ROWS, probabilities=True)[:, 1] >= scores["threshold"]
    assert np.array_equal(run.predict(TEST_ROWS) == "yes", is_called)
    assert cli("predict", "test.csv", status=0).out.count("yes") == is_called.sum()
    assert np.sum(scores["confusion"], axis=0)[1] == is_called.sum() > 100
    outputs, metadata = exported(run, TEST_ROWS)
    assert np.array_equal(outputs["predictions"], is_called)
    assert float(metadata["threshold"]) == scores["threshold"]
    assert run.evaluate(threshold=0.3)["threshold"] == 0.3


def test_validation_uses_a_stated_threshold_and_does_not_choose_it(fit):
    run = fit(rare, data={"test": None}, epochs=2, threshold=0.1, metric="f1", keep="last")
    scores = run.evaluate()
    assert "threshold" not in scores["tuned_on"]
    assert scores["temperature"] == 1
    assert run.history[-1]["val_f1"] == pytest.approx(scores["f1_score"])


def test_the_cost_is_scored_and_gated(cli, fit):
    run = fit(rare, epochs=3, costs=COSTS, metric="cost")
    scores, is_positive = run.evaluate(), TEST_ROWS["y"] == "yes"
    assert scores["cost"] == pytest.approx(cost_of(run.predict(TEST_ROWS) == "yes", is_positive))
    assert scores["baseline_cost"] == pytest.approx(np.mean(~is_positive))
    [half] = [row for row in scores["thresholds"] if row["threshold"] == 0.5]
    assert half["cost"] == pytest.approx(run.evaluate(threshold=0.5)["cost"])
    assert scores["cost"] < 0.6 * half["cost"]
    assert scores["epoch"] == min(run.history, key=lambda line: line["val_cost"])["epoch"]
    assert '(always "yes")' in cli("eval", "--max-cost", scores["cost"] + 1e-9, status=0).out
    assert "above --max-cost" in cli("eval", "--max-cost", scores["cost"] - 1e-6, status=1).err


def test_class_weights_do_not_mislead_the_threshold(fit):
    loss = {"type": "cross_entropy", "class_weight": "balanced"}
    run = fit(rare, epochs=5, costs=COSTS, metric="cost", loss=loss)
    scores = run.evaluate(rare(np.random.default_rng(2), 20_000))
    assert scores["threshold"] > 0.3
    assert scores["cost"] < 1.05 * min(row["cost"] for row in scores["thresholds"])


def test_the_positive_class_can_be_named(cli, fit, exported):
    run = fit(even, data={"positive": "fraud"}, epochs=3, costs=COSTS, metric="cost")
    rows = even(np.random.default_rng(1), 2000)
    is_called = run.predict(rows) == "fraud"
    assert is_called.mean() > 0.9
    assert run.evaluate()["cost"] == pytest.approx(cost_of(is_called, rows["y"] == "fraud"))
    assert exported(run, rows)[1]["positive_class"] == "fraud"
    assert 'predicts "fraud" when' in cli("train", run.folder / "config.yaml", status=0).err


def test_tags_have_costs_and_thresholds_in_onnx(fit, exported):
    run = fit(tagged, data={"tags": {"y": "|"}}, epochs=3, costs=COSTS, metric="cost")
    rows = tagged(np.random.default_rng(1), 2000)
    predicted = np.array([[tag in tags for tag in "pq"] for tags in run.predict(rows)])
    true = np.array([[tag in cell for tag in "pq"] for cell in rows["y"]])
    assert run.evaluate()["cost"] == pytest.approx(cost_of(predicted, true))
    outputs, metadata = exported(run, rows)
    assert np.array_equal(outputs["predictions"], predicted)
    assert max(json.loads(metadata["thresholds"])) < 0.2


def test_average_precision_is_scikit_learns(fit):
    metrics = pytest.importorskip("sklearn.metrics")
    run = fit(rare, epochs=2, metric="average_precision")
    rows = TEST_ROWS | {name: TEST_ROWS[name].round() for name in "ab"}  # for ties
    chances = run.predict(rows, probabilities=True)[:, 1]
    expected = metrics.average_precision_score(rows["y"] == "yes", chances)
    assert run.evaluate(rows)["average_precision"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("draw", "changes", "message"),
    [
        (rare, {"metric": "cost"}, "metric: needs `costs`"),
        (rare, {"costs": {"false_negative": 20}}, "false_positive"),
        (rare, {"costs": COSTS | {"false_positive": 0}, "metric": "cost"}, "false_positive"),
        (rare, {"threshold": 1.5}, "threshold"),
        (rare, {"threshold": 0.1, "loss": "mse"}, "cross_entropy"),
        (rare, {"data": {"positive": "fraud"}}, 'write "no" or "yes"'),
        (amounts, {"data": {"positive": 1}}, "needs a target of two classes"),
        (amounts, {"threshold": 0.1}, "needs two classes"),
        (amounts, {"costs": COSTS}, "needs a target of two classes"),
    ],
)
def test_what_cannot_apply_is_refused(fit, draw, changes, message):
    with pytest.raises(InputError, match=message):
        fit(draw, 100, **changes)
