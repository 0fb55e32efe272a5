"""Groups, time, weights and folds; and data that is given from memory."""

import numpy as np
import pyarrow as pa
import pytest

import nirtrain
from nirtrain.config.data import DataConfig, InMemory
from nirtrain.data.dataset import load_dataset
from nirtrain.errors import InputError

CHANCE = np.random.default_rng(0)
X = CHANCE.normal(size=200)
COLUMNS = {
    "x": X,
    "shop": CHANCE.integers(0, 40, 200),
    "day": np.datetime64("2024-01-01") + CHANCE.integers(0, 100, 200).astype("timedelta64[D]"),
    "exposure": CHANCE.uniform(0, 2, 200),
    "y": np.where(X > 0.8, "yes", "no"),
}


def loaded(folds=None, columns=(), **keys):
    config = DataConfig(train=InMemory.of(COLUMNS | dict(columns)), target="y", **keys)
    return load_dataset(config, folds=folds)


def sides(dataset, name, columns=COLUMNS):
    return columns[name][dataset.train.rows], columns[name][dataset.validation.rows]


def test_a_group_stays_on_one_side_and_is_no_feature():
    dataset = loaded(group="shop", validation=0.25)
    assert not np.intersect1d(*sides(dataset, "shop")).size and 35 < len(dataset.validation) < 65
    assert dict(dataset.columns)["shop"] == "left out: it is data.group"


def test_only_columns_left_out_as_ids_are_remarked_on():
    ids = {"customer_id": np.arange(200) * 37 % 1009, "code": [f"k{at}" for at in range(200)]}
    dataset = loaded(columns=COLUMNS | ids | {"same": np.ones(200)}, group="shop")
    assert dataset.remarks() == [
        '"customer_id" is left out: an id',
        '"code" is left out: an id, or free text that is not in data.text',
    ]


def test_the_latest_rows_are_held_out():
    earlier, later = sides(loaded(time="day", validation=0.25), "day")
    assert (
        earlier.max() < later.min() and len(earlier) + len(later) == 200 and 50 <= len(later) < 56
    )


def test_groups_and_time_both_hold():
    columns = COLUMNS | {"shop": (COLUMNS["day"].astype(int) + COLUMNS["shop"] // 4) // 5}
    dataset = loaded(columns=columns, group="shop", time="day", validation=0.25)
    earlier, later = sides(dataset, "day")
    assert earlier.max() < later.min() and not np.intersect1d(*sides(dataset, "shop", columns)).size
    assert "late rows that are not new" in dataset.notes[0]
    with pytest.raises(InputError, match="no group begins among the latest"):
        loaded(columns={"shop": COLUMNS["shop"] % 3}, group="shop", time="day")


def test_folds_are_even_and_keep_groups_whole():
    dataset = loaded(folds=8)
    fold = dataset.train.fold
    assert dataset.validation.fold is fold and np.bincount(fold).tolist() == [25] * 8
    assert np.ptp(np.bincount(fold[COLUMNS["y"] == "yes"])) <= 1
    fold = loaded(folds=4, group="shop").train.fold
    assert len(set(zip(COLUMNS["shop"], fold, strict=True))) == len(set(COLUMNS["shop"]))
    with pytest.raises(InputError, match="only 3 different samples or groups"):
        loaded(folds=4, columns={"shop": COLUMNS["shop"] % 3}, group="shop")


def test_weights_come_with_every_split():
    dataset = loaded(weight="exposure", test=InMemory.of({k: v[:9] for k, v in COLUMNS.items()}))
    assert np.allclose(dataset.train.weights, COLUMNS["exposure"])
    assert np.allclose(dataset.test.weights, COLUMNS["exposure"][:9])
    with pytest.raises(
        InputError, match=r'index 0: "-1" in column "exposure" is not a number from 0'
    ):
        loaded(columns={"exposure": np.full(200, -1)}, weight="exposure")


INPUTS = {name: COLUMNS[name] for name in ("x", "exposure")}
SOURCES = {
    "arrow": lambda: pa.table(INPUTS | {"y": COLUMNS["y"]}),
    "pandas": lambda: pytest.importorskip("pandas").DataFrame(INPUTS | {"y": COLUMNS["y"]}),
    "polars": lambda: pytest.importorskip("polars").DataFrame(INPUTS | {"y": COLUMNS["y"]}),
    "table and labels": lambda: (pa.table(INPUTS), COLUMNS["y"]),
    "arrays": lambda: (np.column_stack(list(INPUTS.values())), COLUMNS["y"]),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_a_run_from_memory_resumes_when_given_the_same_data(cli, kind):
    data = SOURCES[kind]()
    keys = {"train": data} if isinstance(data, tuple) else {"train": data, "target": "y"}
    config = {"epochs": 8, "lr": 0.1, "data": keys, "model": {"layers": ["dense"]}}
    whole = nirtrain.train(config, backend="numpy")
    assert whole.evaluate()["accuracy"] > 0.9
    assert whole.evaluate(*data if isinstance(data, tuple) else [data])["overlap"] == 200
    half = nirtrain.train(config | {"epochs": 4}, backend="numpy")
    with pytest.raises(InputError, match="give the same data again"):
        nirtrain.load(half.folder).resume(8)
    nirtrain.load(half.folder, data=data).resume(8)
    assert len({(run.folder / "model.safetensors").read_bytes() for run in (whole, half)}) == 1
