"""`Run.contributions` and `predict --reasons`."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import nirtrain
from nirtrain.errors import InputError
from nirtrain.runs.trained import load_model
from tests.tables import orders, save

HIDDEN = [{"type": "dense", "units": 32}, "silu", "dense"]


def totals(found):
    return found["base"] + found["values"].sum(axis=1)


def train(config, **options):
    return nirtrain.train(config, out="run", **options)


def varied(rows=150):
    """Orders with a date, a text, and enough columns that orders are sampled."""
    chance = np.random.default_rng(1)
    columns = orders(rows)
    days = np.datetime64("2023-01-01") + chance.integers(0, 500, rows)
    mood = np.where(columns["y"] == "back", "broken and late", "fine and early")
    notes = [f"the parcel number {at} was {word}" for at, word in enumerate(mood)]
    return columns | {"day": days.astype(str), "note": notes, "km": chance.normal(size=rows)}


def test_an_additive_formula_is_recovered(table_config):
    x = np.random.default_rng(0).uniform(-2, 2, (2000, 4))
    terms = np.stack([3 * x[:, 0], x[:, 1] ** 2, np.abs(x[:, 2]), 0 * x[:, 3]], axis=1)
    columns = dict(zip("abcd", x.T, strict=True))
    lr = {"base": 0.01, "schedule": "cosine"}
    config = table_config(
        columns | {"y": terms.sum(axis=1)}, ["embedding", *HIDDEN], epochs=15, lr=lr
    )
    found = train(config).contributions({name: cells[:100] for name, cells in columns.items()})
    wanted = (terms - terms.mean(axis=0))[:100]
    assert found["columns"] == [*"abcd"]
    assert np.linalg.norm(found["values"] - wanted) < 0.05 * np.linalg.norm(wanted)
    np.testing.assert_allclose(found["base"], terms.sum(axis=1).mean(), atol=0.1)


@pytest.mark.parametrize("backend", ["compiled", "numpy"])
def test_a_row_gets_the_same_values_alone_and_on_any_thread_count(table_config, backend):
    columns = varied()
    config = table_config(columns, data={"text": ["note"]}, folds=2)
    run = train(config, backend=backend, threads=1)
    rows = [{name: np.array(x)[at].item() for name, x in columns.items()} for at in range(6)]
    found = run.contributions(rows)
    assert found["columns"] == [name for name in columns if name != "y"]
    [positive] = set(found["classes"])
    chances = run.predict(rows, probabilities=True)[:, run.classes.index(positive)]
    np.testing.assert_allclose(totals(found), chances, atol=1e-6 if backend == "numpy" else 1e-12)
    alone = nirtrain.load("run", backend=backend, threads=2).contributions(rows[4])
    assert alone["values"][0].tolist() == found["values"][4].tolist()
    assert alone["base"][0] == found["base"][4]


@pytest.mark.parametrize(
    ("data", "keys"),
    [({"target_scale": "log"}, {}), ({}, {"loss": {"type": "quantile", "levels": [0.1, 0.9]}})],
    ids=["log", "quantiles"],
)
def test_a_regression_is_explained_in_its_own_units(table_config, data, keys):
    columns = orders()
    columns["y"] = np.exp(columns["items"] + columns["gift"] / 3)
    run = train(table_config(columns, data=data, **keys))
    found = run.contributions("t.csv")
    assert "classes" not in found
    np.testing.assert_allclose(totals(found), run.predict("t.csv"), atol=1e-9)


def test_each_target_is_explained(table_config, cli):
    columns = orders()
    columns["tags"] = np.where(columns["gift"], "wrapped|card", np.char.add("x", columns["size"]))
    data = {"target": ["items", "size"], "numeric": ["items"], "tags": {"tags": "|"}}
    run = train(table_config(columns, data=data))
    found = run.contributions("t.csv")
    predicted = run.predict("t.csv")
    chances = run.predict("t.csv", probabilities=True)
    np.testing.assert_allclose(totals(found["items"]), predicted["items"], atol=1e-12)
    assert found["size"]["classes"].tolist() == predicted["size"].tolist()
    for name in "size", "tags":
        np.testing.assert_allclose(totals(found[name]), chances[name].max(axis=1), atol=1e-12)
    header = cli("predict", "t.csv", "--reasons", 1, status=0).out.splitlines()[0]
    assert header.endswith("tags reasons for,tags base,tags reason 1,tags effect 1")


def test_the_command_lists_the_largest_effects_first(table_config, cli):
    run = train(table_config())
    found = run.contributions("t.csv")
    done = cli("predict", "t.csv", "--reasons", 9, status=0)
    assert '"base" is the average probability' in done.err
    rows = list(csv.DictReader(io.StringIO(done.out)))
    assert list(rows[0])[:5] == ["y", "reasons for", "base", "reason 1", "effect 1"]
    assert list(rows[0])[-1] == "effect 5"
    for row, values in zip(rows, found["values"], strict=True):
        largest = np.abs(values).argmax()
        assert row["reason 1"] == found["columns"][largest]
        assert float(row["effect 1"]) == pytest.approx(values[largest], rel=1e-6)
    cli("predict", "t.csv", "--reasons", 0, status=2)


def test_a_class_keeps_a_name_that_an_added_column_has_too(table_config, cli):
    columns = orders()
    train(table_config(columns | {"y": np.where(columns["gift"], "base", "unfamiliar")}))
    options = "--probabilities", "--unfamiliar", "--reasons", 1
    header = cli("predict", "t.csv", *options, status=0).out.splitlines()[0]
    assert ",base,unfamiliar,unfamiliar (added),reasons for,base (added)," in header


@pytest.mark.parametrize("dtype", ["float64", "float32", "uint8"])
def test_an_array_of_features(cli, dtype):
    x = np.random.default_rng(0).uniform(0, 200, (200, 3)).astype(dtype)
    config = {"data": {"train": (x, x[:, 1] / 3)}, "model": {"layers": HIDDEN}}
    run = train(config | {"epochs": 5, "lr": 0.02, "minibatch": 16})
    found = run.contributions(x[:5])
    assert found["columns"] == ["x[0]", "x[1]", "x[2]"]
    assert np.abs(found["values"]).sum(axis=0).argmax() == 1
    np.testing.assert_allclose(totals(found), run.predict(x[:5]), atol=1e-9)


def test_pictures_alone_are_refused(cli, write_config):
    train(write_config())
    assert "reads only pictures" in cli("predict", "test.npz", "--reasons", 1, status=2).err


def test_the_background_is_spread_like_the_data_and_holds_none_of_its_rows(table_config):
    chance = np.random.default_rng(0)
    a, c, d = chance.normal(size=(3, 600))
    size = chance.choice(["s", "l"], 600, p=[0.75, 0.25])
    columns = {"a": a, "b": a + c / 5, "c": c, "d": d, "size": size, "y": a + d}
    train(table_config(columns, epochs=1))
    model = load_model(Path("run"))
    background = model.summary.background
    numbers = np.stack([columns[name] for name in "abcd"], axis=1)
    scalings = [column.scaling for column in model.schema.columns[:4]]
    cells = background[:, :4] * [x.std for x in scalings] + [x.mean for x in scalings]
    np.testing.assert_allclose(cells.mean(axis=0), numbers.mean(axis=0), atol=0.15)
    np.testing.assert_allclose(cells.std(axis=0), numbers.std(axis=0), rtol=0.15)
    assert np.corrcoef(cells[:, 0], cells[:, 1])[0, 1] > 0.7
    assert sorted(background[:, 4:].mean(axis=0)) == pytest.approx([0.25, 0.75], abs=0.07)
    assert np.isclose(cells[:, None], numbers, atol=1e-5).sum(axis=2).max() < 4


@pytest.mark.parametrize("rows", [12, 600])
@pytest.mark.parametrize("other", ["tax", "sex"])
def test_the_background_spells_out_no_row_of_a_narrow_table(table_config, rows, other):
    """A tax rises with the income, and either sex fits half of the incomes."""
    income = np.random.default_rng(0).uniform(1, 9, rows)
    others = {"tax": income**2, "sex": np.resize(["f", "m"], rows)}
    train(table_config({"income": income, other: others[other], "y": income}, epochs=1))
    model = load_model(Path("run"))
    scaling = model.schema.columns[0].scaling
    kept = model.summary.background[:, :1]
    assert not (kept == ((income - scaling.mean) / scaling.std).astype(np.float32)).any()


def test_a_lost_or_foreign_summary_is_refused_but_predictions_go_on(table_config, cli):
    train(table_config())
    save("other.csv", orders(seed=1))
    nirtrain.train("t.yaml", overrides="data.train=other.csv", out="other")
    predictions = cli("predict", "run", "t.csv", status=0).out
    shutil.copy("other/summary.safetensors", "run")
    with pytest.raises(InputError, match="not the one that this run wrote"):
        nirtrain.load("run").contributions("t.csv")
    Path("run/summary.safetensors").unlink()
    assert "restore it" in cli("predict", "run", "t.csv", "--unfamiliar", status=2).err
    assert cli("predict", "run", "t.csv", status=0).out == predictions


@pytest.mark.parametrize("name", ["text", "targets", "forecast"])
def test_a_run_of_format_3_has_reasons(repository, name, caplog):
    folder = repository / "tests/runs/format-3"
    data = folder / json.loads((folder / "expected.json").read_text("utf-8"))[name]["data"]
    run = nirtrain.load(folder / name)
    found = run.contributions(data)
    assert "medians" in caplog.text
    if name == "forecast":
        wanted = run.predict(data)
    elif name == "text":
        wanted = run.predict(data, probabilities=True)[:, run.classes.index(found["classes"][0])]
    else:
        [target] = [target for target in found if "classes" not in found[target]]
        found, wanted = found[target], run.predict(data)[target]
    np.testing.assert_allclose(totals(found), wanted, atol=1e-9)
    assert np.abs(found["values"]).max() > 0
    with pytest.raises(InputError, match=r"an older nirtrain began this run.*train it again"):
        run.unfamiliar(data)
