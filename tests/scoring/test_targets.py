"""A log scale, the Poisson and quantile losses, the floor at 0, and weights."""

import json
from pathlib import Path

import numpy as np
import pytest

from nirtrain.errors import InputError


def drawing(target):
    def draw(chance, count):
        a, b = chance.uniform(-2, 2, (2, count))
        return {"a": a, "b": b, "y": target(chance, a)}

    return draw


counts = drawing(lambda chance, a: chance.poisson(np.exp(a)))
prices = drawing(lambda chance, a: np.exp(8 + 3 * a + chance.normal(0, 0.1, len(a))))
fanning = drawing(lambda chance, a: a + (a + 2.2) * chance.normal(size=len(a)))
hinge = drawing(lambda chance, a: np.maximum(a, 0))

GRID = {"a": np.linspace(-1.8, 1.8, 50), "b": np.zeros(50)}
REGRESSION = {"task": "regression"}
LINEAR = {"model": {"layers": ["dense"]}, "epochs": 30}
LOG = REGRESSION | {"target_scale": "log"}


@pytest.mark.parametrize("unit", [1, 1000])
def test_poisson_finds_the_rate(fit, unit):
    draw = drawing(lambda chance, a: unit * chance.poisson(np.exp(a)))
    run = fit(draw, 6000, REGRESSION, loss="poisson")
    np.testing.assert_allclose(run.predict(GRID), unit * np.exp(GRID["a"]), rtol=0.25)


def test_poisson_learns_large_counts_that_vary_little(fit):
    run = fit(drawing(lambda chance, a: chance.poisson(1e6 + 2e4 * a)), loss="poisson", **LINEAR)
    assert run.evaluate()["rmse"] < 1200


def test_a_log_scale_gets_small_values_right(fit):
    run = fit(prices, data=LOG, **LINEAR)
    np.testing.assert_allclose(run.predict(GRID), np.exp(8 + 3 * GRID["a"]), rtol=0.1)
    rows = prices(np.random.default_rng(1), 2000)
    errors = run.predict(rows) - rows["y"]
    assert run.evaluate()["mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-4)
    assert run.history[-1]["train_rmse"] == pytest.approx(run.history[-1]["val_rmse"], rel=0.5)


def test_later_values_with_no_logarithm_are_scored(cli, fit, table):
    run = fit(prices, data=LOG, epochs=2)
    rows = prices(np.random.default_rng(5), 50)
    rest = run.evaluate({name: column[2:] for name, column in rows.items()})
    rows["y"][:2] = 0, -7
    scores = run.evaluate(rows)
    assert scores["mae"] == pytest.approx(np.abs(run.predict(rows) - rows["y"]).mean(), rel=1e-5)
    assert scores["loss"] == pytest.approx(rest["loss"])
    assert run.explain(rows)["loss"] == pytest.approx(rest["loss"])
    shown = cli("eval", "--data", table("new.csv", **rows), "--mistakes=worst.csv", status=0)
    assert "leaves out 2 samples" in shown.out
    worst = Path("worst.csv").read_text("utf-8").splitlines()[1:3]
    assert [line.split(",")[1] for line in worst] == ["0.0", "-7.0"]


def test_a_log_scale_trains_on_from_a_run_that_saw_no_zero(fit):
    earlier = fit(prices, data=LOG, epochs=1, model={"layers": ["dense"]})
    model = {"layers": ["dense"], "weights": str(earlier.folder)}
    later = fit(counts, data=LOG | REGRESSION, model=model, epochs=20)
    assert later.evaluate()["r2"] > 0.4


def test_quantiles_give_intervals(cli, fit):
    run = fit(fanning, 6000, loss={"type": "quantile", "levels": [0.95, 0.05]}, metric="mae")
    quantiles, scores = run.predict(GRID, quantiles=True), run.evaluate()
    assert run.levels == [0.05, 0.5, 0.95] and (quantiles[:, 1] == run.predict(GRID)).all()
    widths = quantiles[:, 2] - quantiles[:, 0]
    np.testing.assert_allclose(widths, 2 * 1.645 * (GRID["a"] + 2.2), rtol=0.25)
    assert scores["coverage"] == pytest.approx(0.9, abs=0.03)
    assert [row["below"] for row in scores["quantiles"]] == pytest.approx(run.levels, abs=0.04)
    assert cli("predict", "test.csv").out.startswith("y,y q0.05,y q0.95")
    assert "aiming at 90%" in cli("eval", "--max-mae", scores["mae"], status=0).out
    cli("eval", "--max-mae", scores["mae"] - 1e-6, status=1)


def test_intervals_that_overfit_are_widened(fit, exported):
    def wide(chance, count):
        return fanning(chance, count) | {f"x{at}": chance.normal(size=count) for at in range(30)}

    run = fit(wide, 800, loss="quantile", epochs=100)
    assert run.evaluate()["coverage"] == pytest.approx(0.8, abs=0.06)
    rows = wide(np.random.default_rng(2), 200)
    outputs, metadata = exported(run, rows)
    assert json.loads(metadata["levels"]) == run.levels
    np.testing.assert_allclose(outputs["quantiles"], run.predict(rows, quantiles=True), atol=1e-4)


@pytest.mark.parametrize(
    ("draw", "data", "loss"),
    [
        (hinge, {}, "mse"),
        (counts, REGRESSION, "poisson"),
        (counts, LOG, "huber"),
        (prices, LOG, "quantile"),
        (hinge, {}, {"type": "quantile", "levels": [0.01, 0.4, 0.45, 0.55, 0.99]}),
    ],
)
def test_nothing_is_negative_or_crossed_and_onnx_agrees(fit, exported, draw, data, loss):
    run = fit(draw, 200, data, loss=loss, epochs=2)
    values, (outputs, _) = run.predict(GRID), exported(run, GRID)
    assert values.min() >= 0
    np.testing.assert_allclose(outputs["values"], values, rtol=1e-4, atol=1e-5)
    if run.levels:
        quantiles = run.predict(GRID, quantiles=True)
        assert quantiles.min() >= 0 and np.diff(quantiles).min() >= 0
        np.testing.assert_allclose(outputs["quantiles"], quantiles, rtol=1e-4, atol=1e-5)


def test_only_a_target_that_was_never_negative_has_a_floor(fit):
    earlier = fit(hinge, **LINEAR)
    assert earlier.predict(GRID).min() == 0
    assert fit(fanning, **LINEAR).predict(GRID).min() < -1
    later = fit(fanning, model={"layers": ["dense"], "weights": str(earlier.folder)})
    assert later.predict(GRID).min() < -1


@pytest.mark.parametrize(
    ("draw", "changes", "message"),
    [
        (fanning, {"loss": "poisson"}, "never negative"),
        (fanning, {"data": LOG}, "has no logarithm"),
        (prices, {"data": LOG, "loss": "poisson"}, "remove data.target_scale"),
        (prices, {"loss": {"type": "quantile", "levels": [90]}}, "levels"),
        (prices, {"metric": "f1"}, "f1 needs classes; this model has rmse, mae"),
    ],
)
def test_what_does_not_suit_the_target_is_refused(fit, draw, changes, message):
    with pytest.raises(InputError, match=message):
        fit(draw, 100, **changes)


@pytest.mark.parametrize("backend", ["compiled", "numpy"])
def test_weights_share_out_the_loss_and_the_scores(fit, backend):
    def draw(chance, count):
        a, is_heavy = chance.normal(size=count), chance.random(count) < 0.5
        return {"a": a, "w": np.where(is_heavy, 900.0, 100.0), "y": a + 10 * is_heavy}

    run = fit(draw, data={"weight": "w"}, backend=backend, **LINEAR)
    assert run.predict({"a": [0.0]})[0] == pytest.approx(9, abs=0.2)
    rows, scores = draw(np.random.default_rng(1), 2000), run.evaluate()
    errors = run.predict(rows) - rows["y"]
    assert scores["rmse"] ** 2 == pytest.approx(np.average(errors**2, weights=rows["w"]), rel=1e-5)
    assert scores["mae"] == pytest.approx(np.average(abs(errors), weights=rows["w"]), rel=1e-5)
    last = run.history[-1]
    assert [last["train_rmse"], last["val_rmse"]] == pytest.approx([3, 3], rel=0.1)
    assert last["train_loss"] == pytest.approx(scores["loss"], rel=0.15)


def test_rows_that_weigh_nothing_teach_and_score_nothing(fit):
    def draw(chance, count):
        a, counts = chance.normal(size=count), chance.random(count) < 0.3
        return {"a": a, "w": 1 * counts, "y": np.where((a > 0) == counts, "p", "q")}

    scores = fit(draw, data={"weight": "w"}, metric="f1").evaluate()
    assert min(scores[key] for key in ("accuracy", "f1_score", "auc")) > 0.97


def test_only_the_quantile_loss_gives_quantiles(fit):
    with pytest.raises(InputError, match="quantile loss"):
        fit(hinge, 100, epochs=1).predict(GRID, quantiles=True)
