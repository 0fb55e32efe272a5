"""Columns beside pictures."""

import csv

import numpy as np
import onnxruntime
import pytest

import nirtrain
from nirtrain.data.dataset import load_labelled
from nirtrain.errors import InputError
from nirtrain.jobs.evaluate import as_earlier, choose_samples
from nirtrain.runs.trained import load_model

SIZES = np.random.default_rng(0).normal(size=24).round(2)
TABLE = {"train": "prices.csv", "pictures": "photo", "target": "price"}


@pytest.fixture(autouse=True)
def prices(photographs, tmp_path):
    files = sorted(file.relative_to(tmp_path) for file in photographs.glob("*/*"))
    rows = [
        (f, size, size + 2 * (f.parent.name == "b")) for f, size in zip(files, SIZES, strict=True)
    ]
    with (tmp_path / "prices.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("photo", "size", "price"), *rows])


def test_they_are_inputs_only_if_the_config_says_so(configure, tmp_path):
    alone = nirtrain.train(configure(data=TABLE), out=tmp_path / "alone")
    both = nirtrain.train(configure(data=TABLE | {"beside": ["size"]}), out=tmp_path / "both")
    text = (tmp_path / "prices.csv").read_text()
    (tmp_path / "other.csv").write_text(text.replace(f",{SIZES[0]},", ",1.0,"))

    def changed(run):
        return run.predict(tmp_path / "prices.csv") != run.predict(tmp_path / "other.csv")

    assert not changed(alone).any()
    assert np.flatnonzero(changed(both)).tolist() == [0]


@pytest.mark.parametrize("layers", [["dense"], ["embedding", "dense"]])
def test_resume_onnx_and_the_report(configure, cli, tmp_path, layers):
    data = TABLE | {"beside": ["size"], "augment": {"flip": True}}
    config = configure(data=data, folds=3, model={"layers": layers})
    whole = nirtrain.train(config, out=tmp_path / "whole", threads=2)
    parts = nirtrain.train(config, overrides="epochs=1", out=tmp_path / "parts", threads=1).resume(
        3
    )
    weights = [(run.folder / "model.safetensors").read_bytes() for run in (whole, parts)]
    assert weights[0] == weights[1]
    pixels = choose_samples(load_model(whole.folder))[1].inputs
    session = onnxruntime.InferenceSession(whole.export())
    [values] = session.run(None, {"inputs": np.array(pixels), "size": SIZES})
    np.testing.assert_allclose(values, whole.predict(tmp_path / "prices.csv"), atol=1e-4)
    cli("report", whole.folder, status=0)
    assert "size" in cli("predict", whole.folder, "photos", status=2).err


def test_text_is_scored_out_of_fold_and_leaves_the_pixels_alone(configure, tmp_path):
    """Each size is a word of its own, so only a row's own label could make its score fit."""
    run = nirtrain.train(configure(data=TABLE | {"text": ["size"]}, folds=3), out=tmp_path / "run")
    model = load_model(run.folder)
    own = choose_samples(model)[1]
    later = load_labelled(tmp_path / "prices.csv", model.config.data, as_earlier(model))
    assert np.array_equal(own.inputs, later.inputs)
    errors = [np.std(each.beside[:, 0, 0, 0] - each.labels().ravel()) for each in (own, later)]
    assert errors[0] > 1.2 * errors[1]


def test_rows_of_pictures_alone_may_be_dicts(configure, tmp_path):
    run = nirtrain.train(configure(data=TABLE), out=tmp_path / "run")
    with (tmp_path / "prices.csv").open(newline="") as file:
        rows = [{"photo": str(tmp_path / row["photo"])} for row in csv.DictReader(file)]
    expected = run.predict(tmp_path / "prices.csv")
    np.testing.assert_array_equal(run.predict(rows), expected)
    np.testing.assert_array_equal(run.predict(rows[0]), expected[:1])


def test_a_backbone_that_learns_is_refused(configure, tmp_path):
    config = configure(data=TABLE | {"beside": ["size"]}, model={"freeze": False})
    with pytest.raises(InputError, match=r"data\.beside: needs a frozen"):
        nirtrain.train(config, out=tmp_path / "run")
