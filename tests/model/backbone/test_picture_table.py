"""A table of file names and labels is a source of pictures."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

import nirtrain


@pytest.fixture
def competition(tmp_path, photographs):
    """set/train.csv and set/test.csv. Both folders have pictures of the same names."""
    rows = {"train": [], "test": []}
    for split, names in rows.items():
        (tmp_path / "set" / f"{split}_images").mkdir(parents=True)
        paths = sorted(photographs.glob("*/*"), reverse=split == "test")
        for index, path in enumerate(paths):
            shutil.copy(path, tmp_path / f"set/{split}_images/{index:04}.png")
            names.append((f"{index:04}", path.parent.name))

    def write(suffix=".png", more=None):
        lines = [f"{name}{suffix},{label}" for name, label in rows["train"]]
        if more:
            lines = [f"{line},{more(index)}" for index, line in enumerate(lines)]
        header = "image,label" + ",patient" * bool(more)
        (tmp_path / "set/train.csv").write_text("\n".join([header, *lines]))
        names = [name + suffix for name, _ in rows["test"]]
        (tmp_path / "set/test.csv").write_text("\n".join(["image", *names]))
        return [label for _, label in rows["test"]]

    return write


TABLE = {"train": "set/train.csv", "pictures": "image", "target": "label"}


@pytest.mark.parametrize("suffix", [".png", ""])
def test_it_trains_the_model_that_class_folders_do(suffix, cli, configure, competition, tmp_path):
    truth = competition(suffix)
    cli("train", configure(epochs=20), "--out", "folders", status=0)
    cli("train", configure(epochs=20, data=TABLE), "--out", "table", status=0)
    weights = [(tmp_path / run / "model.safetensors").read_bytes() for run in ("folders", "table")]
    assert weights[0] == weights[1]
    header, *rows = cli("predict", "table", "set/test.csv", status=0).out.splitlines()
    assert header == "image,label"
    assert rows == [f"{index:04}{suffix},{label}" for index, label in enumerate(truth)]
    cli("eval", "table", status=0)
    cli("eval", "table", "--data", "photos", status=0)


@pytest.mark.parametrize("suffix", [".png", ""])
def test_init_finds_the_column(suffix, cli, competition, tmp_path):
    competition(suffix)
    assert f"name its table, {Path('set/train.csv')}" in cli("init", "set", status=2).err
    assert "images of 40x50x3" in cli("init", "set/train.csv", status=0).err
    config = yaml.safe_load((tmp_path / "train.yaml").read_text())
    assert "folds" not in config
    data = config["data"]
    assert (data["pictures"], data["target"]) == ("image", "label")
    cli("train", "train.yaml", "--set", "epochs=1", "--backend", "numpy", status=0)


def test_a_group_stays_on_one_side(cli, configure, competition, tmp_path):
    competition(more=lambda index: f"p{index // 3}")
    cli("train", configure(data=TABLE | {"group": "patient"}), "--out", "run", status=0)
    held = nirtrain.load("run")._files.membership().validation
    assert len(held) and set(np.bincount(held // 3)) == {0, 3}


def test_which_folder_is_never_a_guess(cli, configure, competition, tmp_path):
    truth = competition()
    data = TABLE | {"picture_folder": "set/train_images"}
    cli("train", configure(epochs=20, data=data), "--out", "run", status=0)
    assert (
        "picture_folder"
        not in json.loads((tmp_path / "run/run.json").read_text())["settings"]["data"]
    )
    shutil.move("set/test.csv", "set/submission.csv")
    assert "data.picture_folder" in cli("predict", "run", "set/submission.csv", status=2).err
    stated = "--set", "data.picture_folder=set/test_images"
    rows = cli("predict", "run", "set/submission.csv", *stated, status=0).out.split()[1:]
    assert [row[-1] for row in rows] == truth


def test_a_missing_picture_is_an_error_with_its_line(cli, configure, competition, tmp_path):
    competition()
    (tmp_path / "set/train_images/0007.png").unlink()
    error = cli("train", configure(data=TABLE), status=2).err
    assert "train.csv:9" in error and "0007.png" in error
    Path("far").mkdir()
    shutil.move("set/train.csv", "far")
    assert "set data.picture_folder" in cli("init", "far/train.csv", status=2).err


def test_data_frames_name_pictures_too(cli, configure, competition, tmp_path):
    truth = competition()
    columns = zip(
        *(x.split(",") for x in (tmp_path / "set/train.csv").read_text().split()), strict=True
    )
    frame = {name: cells for name, *cells in columns}
    config = yaml.safe_load(configure(epochs=20, data=TABLE).read_text())
    config["data"] |= {"train": frame, "picture_folder": "set/train_images"}
    run = nirtrain.train(config)
    names = [f"set/test_images/{name}" for name in frame["image"]]
    assert run.predict({"image": names}).tolist() == truth


def test_names_as_other_systems_write_them(cli, configure, competition, tmp_path):
    truth = competition()
    cli("train", configure(epochs=20), "--out", "run", status=0)
    shutil.move("set/test_images/0000.png", "set/test_images/cafe\u0301.png")
    lines = "file", "test_images\\caf\u00e9.png", " test_images\\0023 ", "7.0"
    shutil.move("set/test_images/0001.png", "set/7.png")
    (tmp_path / "set/new.csv").write_text("\n".join(lines), "utf-8")
    said = cli("predict", "run", "set/new.csv", "--set", "data.pictures=file", status=0).out
    assert [row[-1] for row in said.splitlines()[1:]] == [truth[0], truth[23], truth[1]]


def test_each_table_finds_the_folder_of_its_split(cli, configure, competition):
    truth = competition()
    for split in "train", "test":
        shutil.move(f"set/{split}_images", "images")
        Path("set", split).mkdir()
        shutil.move("images", f"set/{split}")
        shutil.move(f"set/{split}.csv", f"set/labels_{split}.csv")
    data = TABLE | {"train": "set/labels_train.csv"}
    cli("train", configure(epochs=20, data=data), "--out", "run", status=0)
    assert nirtrain.load("run").predict("set/labels_test.csv").tolist() == truth


def test_row_numbers_in_a_wide_table_name_no_pictures(cli, competition, tmp_path):
    competition()
    rows = [f"{index:04},{index % 5},{index % 3},{'ab'[index % 2]}" for index in range(24)]
    (tmp_path / "set/train.csv").write_text("\n".join(["id,x,z,label", *rows]))
    cli("init", "set/train.csv", status=0)
    assert "pictures" not in (tmp_path / "train.yaml").read_text()
