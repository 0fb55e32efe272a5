import numpy as np
import pytest

import nirtrain
from nirtrain.jobs import explain


def orders(chance, count):
    size, noise = chance.normal(size=(2, count))
    kind = chance.integers(0, 3, count)
    gappy = np.where(chance.random(count) < 0.2, "", noise.round(3).astype(str))
    columns = {"noise": gappy, "<b>kind": np.array(["p", "q", "r"])[kind], "size": size}
    return columns | {"y": 2 * size + kind}


def test_each_source_column_adds_twice_the_variance_that_it_explains(cli, fit):
    run = fit(orders)
    [explained] = cli("explain", "--json", status=0).lines
    assert explained | {"run": ""} == run.explain() | {"run": ""}
    assert (explained["split"], list(explained["importance"])) == (
        "test",
        ["size", "<b>kind", "noise"],
    )
    expected = np.array([2 * 4, 2 * 2 / 3, 0]) / (4 + 2 / 3)
    assert list(explained["importance"].values()) == pytest.approx(expected, rel=0.1, abs=0.005)
    assert explained["loss"] == pytest.approx(run.evaluate()["loss"])
    assert 0 < explained["importance_se"]["size"] < 0.1
    assert "<b>kind" in cli("explain", status=0).out


def test_other_data_and_data_that_was_trained_on(cli, fit, table):
    run = fit(orders, 200, {"test": None, "validation": 0}, epochs=2)
    assert "trained on these" in cli("explain", status=0).err
    assert "trained on these" in cli("explain", "--data", "train.csv", status=0).err
    rows = orders(np.random.default_rng(7), 50)
    given = cli("explain", "--data", table("new.csv", **rows), "--json", status=0)
    assert "trained on" not in given.err
    assert given.lines[0]["importance"] == run.explain(rows)["importance"]
    one = table("one.csv", **{name: values[:1] for name, values in rows.items()})
    assert "at least two samples" in cli("explain", "--data", one, status=2).err


def test_an_array_of_features_in_any_number_of_goes(cli, write_config, monkeypatch):
    x = np.random.default_rng(0).normal(size=(900, 40))
    np.savez("wide.npz", x=x, y=(x[:, 33] > 0).astype(int))
    run = nirtrain.train(write_config({"train": "wide.npz", "test": None}))
    whole = run.explain()["importance"]
    assert next(iter(whole)) == "x[33]" and len(whole) == 40
    assert "the other 10 columns" in cli("explain", status=0).out
    monkeypatch.setattr(explain, "VALUES_AT_ONCE", 1)
    assert run.explain()["importance"] == whole
    monkeypatch.setattr(explain, "MULTIPLY_ADDS", 1)
    assert run.explain()["samples"] == explain.FEWEST_TRIALS


def test_pictures_are_refused(cli, write_config):
    cli("train", write_config(epochs=1), status=0)
    assert "this run reads pictures" in cli("explain", status=2).err


def test_the_report_has_the_columns_and_the_calibration(cli, fit):
    def draw(chance, count):
        rows = orders(chance, count)
        return rows | {"y": rows["y"] + chance.normal(size=count) > 3}

    run = fit(draw, metric="f1")
    cli("report", status=0)
    page = (run.folder / "report.html").read_text()
    for part in (
        "Calibration of the positive class",
        "Precision and recall by threshold",
        "Threshold",
        "<b>F1</b>",
    ):
        assert part in page
    assert page.index(">size<") < page.index(">&lt;b&gt;kind<") and "<b>kind" not in page
