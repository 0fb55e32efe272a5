"""Scores come from samples that the model has not seen, and that can tell something."""

import re

import numpy as np
import pytest
import yaml
from PIL import Image

from nirtrain.config.data import InMemory

CHANCE = np.random.default_rng(0)
SCENES = [
    Image.fromarray(CHANCE.integers(0, 256, (5, 5, 3), np.uint8)).resize((64, 64), Image.BICUBIC)
    for _ in range(60)
]
SIZE = {"size": [16, 16]}


def save(folder, pictures):
    for at, picture in enumerate(pictures):
        (folder / "ab"[at % 2]).mkdir(parents=True, exist_ok=True)
        picture.save(folder / "ab"[at % 2] / f"{at:03}.png")
    return folder


def test_versions_of_a_photograph_stay_on_one_side(load, tmp_path):
    versions = [picture.resize((side, side)) for side in (64, 48, 40) for picture in SCENES]
    train = load(save(tmp_path / "all", versions), validation=0.3, **SIZE).train
    is_trained = np.isin(np.arange(180), train.rows).reshape(2, 3, 30)
    assert (is_trained == is_trained[:, :1]).all() and 110 < len(train) < 140


def test_shrunk_training_pictures_overlap_and_others_do_not(load, tmp_path):
    later = [picture.resize((40, 40)) for picture in SCENES[30:]]
    keys = {"validation": 0, "test": save(tmp_path / "test", later), **SIZE}
    overlap = load(save(tmp_path / "train", SCENES[:40]), **keys).test.overlap
    assert overlap.tolist() == ([True] * 5 + [False] * 10) * 2


def test_unreadable_pictures_are_named_or_skipped(load, refusal, tmp_path):
    folder = save(tmp_path / "all", SCENES[:10])
    for name in "a/000.png", "b/005.png":
        (folder / name).write_text("<html>")
    assert all(word in refusal(folder) for word in ("000.png", "005.png", "data.skip_unreadable"))
    dataset = load(folder, skip_unreadable=True, validation=0)
    assert dataset.train.targets.tolist() == [0] * 4 + [1] * 4 and "2 rows" in dataset.notes[0]


def test_validation_rows_of_one_class_are_refused(refusal):
    columns = {"day": np.arange(300), "y": (np.arange(300) % 4 == 0) & (np.arange(300) < 270)}
    assert 'samples have "False"' in refusal(InMemory.of(columns), target="y", time="day")


def test_months_with_their_years_are_in_order(load):
    columns = {"month": ["11.2021", "12.2021", "01.2022"] * 10, "y": np.arange(30) / 7}
    dataset = load(InMemory.of(columns), target="y", time="month", validation=0.3)
    assert dataset.validation.rows.tolist() == list(range(2, 30, 3))


@pytest.fixture
def train(cli, write):
    def train_on(out, *options, rows=range(60), test=""):
        write("x,y\n" + "".join(f"{i * 37 % 101 / 7},{'ab'[i % 2]}\n" for i in rows))
        data = {"train": "table.csv", "target": "y", "validation": 0.3}
        data |= {"test": write(test, "test.csv").name} if test else {}
        write(yaml.safe_dump({"epochs": 1, "data": data, "model": {"layers": ["dense"]}}), "t.yaml")
        return cli("train", "t.yaml", "--out", out, "--backend=numpy", *options, status=0)

    return train_on


def test_a_runs_weights_file_stands_for_the_run(train, tmp_path):
    train("old")
    said = train("new", "--set=model.weights=old/model.safetensors", rows=range(1, 61)).err
    assert "held out none of the 41 samples" in said
    (tmp_path / "old/model.safetensors").rename(tmp_path / "copy.safetensors")
    assert "no run beside it" in train("other", "--set=model.weights=copy.safetensors").err


def test_a_class_that_only_the_test_data_has_is_an_error(cli, train):
    train("run", test="x,y\n1.1,a\n1.1,b\n1.1,c\n1.1,c\n")
    [scores] = cli("eval", "run", "--json", "--backend=numpy", status=0).lines
    assert scores["accuracy"] == 0.25 and scores["support"] == [1, 1, 2]
    assert scores["classes"] == ["a", "b", "c"] and scores["recall"][2] == 0
    assert scores["log_loss"] == pytest.approx(scores["loss"], rel=1e-4)
    assert "The training data had no c" in cli("eval", "run", "--backend=numpy", status=0).out


def test_a_gate_names_the_copies(cli, train):
    train(
        "run", test="x,y\n99,a\n" + "".join(f"{i * 37 % 101 / 7},{'ab'[i % 2]}\n" for i in range(9))
    )
    said = cli("eval", "run", "--min-accuracy=0.1", "--backend=numpy", status=2).err
    assert re.search(r"copies of training\s+samples,\s+such\s+as\s+\S*test\.csv:[3-9]", said)
