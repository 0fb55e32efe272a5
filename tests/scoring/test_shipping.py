"""Deciding whether to ship a run: `--no-worse`, `--by`, and fair comparisons."""

from pathlib import Path

import numpy as np
import pytest

import nirtrain
from nirtrain.errors import InputError

COSTS = {"false_positive": 1, "false_negative": 20}
NOISE = {"north": 1, "south": 5, "": 3}


def rare(chance, count):
    a, b = chance.normal(size=(2, count)).round(5)
    return {"a": a, "b": b, "y": np.where(a + chance.logistic(size=count) > 3, "yes", "no")}


def shops(chance, count):
    """Each shop has its own noise. Every tenth row has no label."""
    a, shop = chance.normal(size=count).round(5), chance.choice(list(NOISE), count)
    y = (9 * a + chance.normal(0, [NOISE[name] for name in shop])).round(3)
    return {"a": a, "shop": shop, "y": np.where(np.arange(count) % 10, y, np.nan)}


def test_no_worse_judges_by_the_new_runs_metric(cli, fit):
    plain = fit(rare, epochs=3).folder
    costed = fit(rare, epochs=3, costs=COSTS, metric="cost").folder
    gate = "--data=test.csv", "--no-worse"
    [found] = cli("eval", plain, costed, *gate, "--json", status=0).lines
    old, new = found["runs"]
    assert new["difference"]["cost"] == pytest.approx(new["cost"] - old["cost"])
    assert new["difference"]["accuracy"] < 0 and new["no_worse"] is True
    assert "its accuracy differs by" not in cli("eval", costed, plain, *gate, status=0).err
    strict = fit(rare, epochs=3, costs=COSTS, metric="cost", threshold=0.9).folder
    assert "its cost differs by +" in cli("eval", costed, strict, *gate, status=1).err
    assert nirtrain.compare([costed, strict], "test.csv")["runs"][1]["no_worse"] is False
    cli("eval", plain, plain, *gate, status=0)
    assert "two runs" in cli("eval", plain, *gate, status=2).err


def test_no_worse_allows_what_chance_explains(cli, fit):
    runs = [fit(shops, epochs=4, seed=seed).folder for seed in (0, 1)]
    rows = "--data", Path("few.csv")
    rows[1].write_bytes(b"".join(Path("test.csv").read_bytes().splitlines(keepends=True)[:30]))
    cli("eval", *runs, *rows, "--no-worse", status=0)
    cli("eval", *runs[::-1], *rows, "--no-worse", status=0)
    cli("eval", runs[0], fit(shops, epochs=1, lr=1e-4).folder, *rows, "--no-worse", status=1)


def test_no_worse_refuses_runs_that_look_for_different_classes(cli, fit):
    runs = [fit(rare, data={"positive": p}, epochs=1, metric="f1").folder for p in ("no", "yes")]
    assert "data.positive" in cli("eval", *runs, "--data=test.csv", "--no-worse", status=2).err


def test_a_gain_that_is_only_a_threshold_is_shown_as_such(cli, fit):
    old = fit(rare, epochs=3).folder
    new = fit(rare, epochs=3, metric="f1", keep="last").folder
    _, scores = nirtrain.compare([old, new], "test.csv")["runs"]
    assert scores["difference"]["f1_score"] > 0.1
    assert scores["difference_at_same_threshold"]["f1_score"] == 0
    shown = " ".join(cli("eval", old, new, "--data=test.csv", status=0).out.split())
    assert "at one threshold none" in shown
    assert f"at least {scores['threshold']:.4g}" in shown and "at least 0.5" in shown


def test_a_comparison_takes_its_errors_over_groups(fit):
    def patients(chance, count):
        return rare(chance, count) | {"id": np.arange(count)}

    grouped = fit(patients, data={"group": "id"}, epochs=1)
    runs = fit(patients, data={"ignore": ["id"]}, epochs=2), grouped
    rows = patients(np.random.default_rng(7), 300)
    repeated = {name: np.tile(column, 9) for name, column in rows.items()}
    once, nine_times = (nirtrain.compare(runs, data)["runs"] for data in (rows, repeated))
    assert nine_times[0]["auc_se"] == pytest.approx(once[0]["auc_se"])
    assert nine_times[1]["difference"] == pytest.approx(once[1]["difference"])
    assert grouped.evaluate(repeated)["auc_se"] == pytest.approx(once[1]["auc_se"])


@pytest.mark.parametrize("role", [{}, {"ignore": ["shop"]}])
def test_by_scores_each_value_worst_first(cli, fit, role):
    run = fit(shops, data=role, epochs=4)
    rows = shops(np.random.default_rng(1), 2000)
    by = cli("eval", "--by=shop", "--json", status=0).lines[0]["by"]
    assert list(by) == ["south", "", "north"]
    for name, scores in by.items():
        alone = run.evaluate({key: column[rows["shop"] == name] for key, column in rows.items()})
        assert scores == pytest.approx({key: alone[key] for key in scores})
    assert run.evaluate(rows, by="shop")["by"] == by
    shown = cli("eval", "--by=shop", status=0).out
    assert shown.index("south") < shown.index("(missing)") < shown.index("north")
    assert 'did you mean "shop"' in cli("eval", "--by=shops", status=2).err


@pytest.mark.parametrize("folds", [None, 2])
def test_by_works_on_the_validation_samples(fit, folds):
    scores = fit(shops, data={"test": None}, epochs=15, folds=folds).evaluate(by="shop")
    assert {name: each["rmse"] for name, each in scores["by"].items()} == pytest.approx(NOISE, 0.25)
    assert sum(each["samples"] for each in scores["by"].values()) == scores["samples"]


def test_each_group_has_an_error_over_its_own_samples(fit):
    by = fit(shops, data={"group": "shop"}, epochs=1).evaluate(by="shop")["by"]
    assert all(0 < scores["rmse_se"] < 0.1 * scores["rmse"] for scores in by.values())


def test_a_comparison_has_a_difference_for_each_value(cli, fit):
    runs = [fit(shops, epochs=epochs, lr=rate).folder for epochs, rate in ((1, 1e-3), (4, 0.02))]
    old, new = (scores["by"] for scores in nirtrain.compare(runs, "test.csv", by="shop")["runs"])
    for name in NOISE:
        assert new[name]["difference"]["mae"] == pytest.approx(new[name]["mae"] - old[name]["mae"])
    shown = cli("eval", *runs, "--data=test.csv", "--by=shop", status=0).out
    worst_first = sorted(["north", "south"], key=lambda name: -new[name]["difference"]["rmse"])
    assert sorted(worst_first, key=shown.index) == worst_first


def test_by_needs_a_table(cli):
    inputs = np.random.default_rng(0).normal(size=(40, 2))
    data = {"train": (inputs, inputs[:, 0])}
    run = nirtrain.train({"epochs": 1, "data": data, "model": {"layers": ["dense"]}})
    with pytest.raises(InputError, match="is not a table"):
        run.evaluate(by="shop")


def test_mistakes_on_test_data_lead_to_the_training_data(cli, fit):
    fit(rare, epochs=1)
    hint = cli("eval", "--mistakes=worst.csv", status=0).err
    assert "train.csv --mistakes worst.csv" in " ".join(hint.split())
