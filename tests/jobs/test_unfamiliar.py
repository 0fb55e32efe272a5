"""Rows that are unlike the training data."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest

import nirtrain
from nirtrain.errors import InputError
from tests.tables import save

USUAL = {"width": 1.0, "height": 1.0, "size": "s", "shop": "shop 3", "name": "n1", "tip": 1.0}


def parcels(rows, seed=0):
    """Height follows width. Shops recur and names seldom do. Only `tip` has gaps."""
    chance = np.random.default_rng(seed)
    width = chance.normal(size=rows)
    return {
        "width": width,
        "height": width + chance.normal(size=rows) / 5,
        "size": chance.choice(["s", "m"], rows),
        "shop": np.char.add("shop ", chance.integers(0, 20, rows).astype(str)),
        "name": np.char.add("n", chance.integers(0, 300, rows).astype(str)),
        "tip": np.where(chance.random(rows) < 0.2, np.nan, chance.uniform(0, 2, rows)),
        "y": np.where(width > 0, "big", "small"),
    }


@pytest.fixture
def run(table_config):
    config = table_config(parcels(600), data={"categorical": ["name"]}, epochs=1)
    return nirtrain.train(config, out="run")


def test_what_makes_a_row_unfamiliar(run):
    changes = [
        ({}, False),
        ({"width": 2.0, "height": -2.0}, True),
        ({"tip": 3.5}, True),
        ({"size": "xl"}, True),
        ({"shop": "shop 77"}, True),
        ({"shop": None}, True),
        ({"width": None, "height": 0.0}, True),
        ({"name": "someone new"}, False),
        ({"tip": None}, False),
    ]
    rows = [USUAL | change for change, _ in changes]
    wanted = [is_unfamiliar for _, is_unfamiliar in changes]
    assert run.unfamiliar(rows).tolist() == wanted
    assert [run.unfamiliar(row).item() for row in rows] == wanted


def test_few_new_rows_are_marked_and_the_log_stays_quiet(run, caplog):
    columns = parcels(3000, seed=1)
    assert run.unfamiliar(columns).mean() < 0.02
    run.predict(columns)
    assert "unfamiliar" not in caplog.text
    run.predict(columns | {"width": columns["width"] + 4})
    assert "of 3,000 rows are unfamiliar" in caplog.text


def test_the_command_counts_and_marks_them(run, cli):
    columns = {name: np.array([cell] * 4) for name, cell in USUAL.items()}
    assert "unfamiliar" not in cli("predict", save("new.csv", columns), status=0).err
    columns["height"][[1, 3]] = -2.5
    plain = cli("predict", save("new.csv", columns), status=0)
    assert "2 of 4 rows are unfamiliar to the model; --unfamiliar marks each one." in plain.err
    assert plain.out.startswith("y\n")
    marked = cli("predict", "new.csv", "--unfamiliar", status=0)
    assert [row["unfamiliar"] for row in csv.DictReader(io.StringIO(marked.out))] == [*"0101"]


def test_marks_keep_their_rows_across_pieces_and_a_large_count_is_estimated(run, cli, monkeypatch):
    monkeypatch.setattr("nirtrain.data.unlabelled.MOST_ROWS", 5000)
    monkeypatch.setattr("nirtrain.data.encoder.BLOCK_VALUES", 1)
    columns = {name: np.array([cell] * 20_000) for name, cell in USUAL.items()}
    strays = [3, 700, 4999, 5000, 12_345]
    columns["size"][strays] = "x"
    columns["height"][15_000:] = -2.5
    assert np.flatnonzero(run.unfamiliar(columns)).tolist() == [*strays, *range(15_000, 20_000)]
    assert "About 5,005 of 20,000 rows" in cli("predict", save("new.csv", columns), status=0).err


def test_the_summary_is_bounded_and_the_same_on_any_thread_count(table_config):
    config = table_config(parcels(20_000), data={"ignore": ["name"]}, epochs=1, minibatch=1000)
    runs = [nirtrain.train(config, threads=threads) for threads in (1, 2)]
    first, second = ((run.folder / "summary.safetensors").read_bytes() for run in runs)
    assert first == second
    assert len(first) < 12_000


def test_an_array_of_features(cli):
    x = np.random.default_rng(0).normal(size=(300, 3))
    config = {"data": {"train": (x, x[:, 1])}, "model": {"layers": ["dense"]}}
    run = nirtrain.train(config | {"epochs": 1, "lr": 0.02, "minibatch": 16})
    assert run.unfamiliar(np.array([[0.0, 0.5, 0.0], [0.0, 9.0, 0.0]])).tolist() == [False, True]


def test_runs_that_cannot_tell_say_so(cli, write_config, table_config):
    nirtrain.train(write_config())
    assert "frozen backbone" in cli("predict", "test.npz", "--unfamiliar", status=2).err
    notes = [f"this is note {at} of the {'good' if at % 2 else 'bad'} kind" for at in range(60)]
    config = table_config({"note": notes, "y": ["a", "b"] * 30}, data={"text": ["note"]})
    with pytest.raises(InputError, match="numbers and recurring categories"):
        nirtrain.train(config).unfamiliar(Path("t.csv"))
