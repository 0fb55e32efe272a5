"""Pictures that are unlike the training data, and reasons for columns beside pictures."""

import csv
import io

import numpy as np
import pytest
from PIL import Image

import nirtrain
from nirtrain.data.samples import Samples
from nirtrain.data.summary.pictures import MOST_BYTES
from nirtrain.data.summary.summary import summarize
from nirtrain.runs.trained import load_model


@pytest.mark.parametrize("keys", [{}, {"folds": 3}, {"precision": "int8"}], ids=str)
def test_a_foreign_picture_is_counted_and_marked(configure, cli, tmp_path, keys):
    run = nirtrain.train(configure(**keys), out=tmp_path / "run")
    green = np.zeros((40, 50, 3), np.uint8)
    green[..., 1] = 255
    Image.fromarray(green).save(tmp_path / "green.png")
    pictures = "photos/a/0.png", "green.png", "photos/b/1.png"
    assert "1 of 3 pictures is unfamiliar" in cli("predict", "run", *pictures, status=0).err
    marked = cli("predict", "run", *pictures, "--unfamiliar", status=0).out
    assert [row["unfamiliar"] for row in csv.DictReader(io.StringIO(marked))] == [*"010"]
    assert run.unfamiliar(tmp_path / "green.png").tolist() == [True]


def test_a_picture_beside_columns_is_one_column(configure, photographs, tmp_path):
    files = sorted(file.relative_to(tmp_path).as_posix() for file in photographs.glob("*/*"))
    lines = [f"{file},{at % 5},{at % 5 + 9 * ('/b/' in file)}.5" for at, file in enumerate(files)]
    table = tmp_path / "prices.csv"
    table.write_text("\n".join(["photo,size,price", *lines]), "utf-8")
    data = {"train": "prices.csv", "pictures": "photo", "target": "price", "beside": ["size"]}
    run = nirtrain.train(configure(data=data), out=tmp_path / "run")
    found = run.contributions(table)
    assert found["columns"] == ["photo", "size"]
    totals = found["base"] + found["values"].sum(axis=1)
    np.testing.assert_allclose(totals, run.predict(table), atol=1e-9)

    table.write_text(f"photo,size\n{files[0]},2\n{files[0]},200\n", "utf-8")
    assert run.unfamiliar(table).tolist() == [False, True]


@pytest.mark.parametrize("split", ["folds", "validation"])
def test_near_copies_and_a_rare_class_cause_no_alarms(configure, tmp_path, split):
    """The features are made up: 1,000 originals with 3 near copies each, and a class of 12."""
    schema = load_model(nirtrain.train(configure(epochs=1), out=tmp_path / "run").folder).schema
    chance = np.random.default_rng(0)
    centres = chance.normal(size=(3, 1024))

    def drawn(labels):
        return (centres[labels] + chance.normal(size=(len(labels), 1024))).astype(np.float32)

    labels = (np.arange(1000) < 12).astype(np.int32)
    copies = np.repeat(drawn(labels), 4, axis=0) + chance.normal(size=(4000, 1024)) / 20
    fold = np.repeat(np.arange(1000) % 5, 4).astype(np.int8)
    inputs = copies.astype(np.float32)[:, None, None]
    labels = np.repeat(labels, 4)
    if split == "folds":
        train = validation = Samples(inputs, labels, np.arange(4000), fold=fold)
    else:
        train = Samples(inputs, labels, np.flatnonzero(fold > 0))
        validation = Samples(inputs, labels, np.flatnonzero(fold == 0))
    known = summarize(schema, train, validation).pictures
    assert known.directions.nbytes <= MOST_BYTES
    assert known.lacks(drawn([0] * 500)).mean() < 0.07
    assert known.lacks(drawn([2] * 100)).all()
