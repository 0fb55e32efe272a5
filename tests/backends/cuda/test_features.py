"""Whole runs train and predict on `cuda` as they do on the CPU."""

import numpy as np
import pytest
from safetensors.numpy import load_file

import nirtrain
from tests.model.backbone import tiny
from tests.model.backbone.conftest import cache  # noqa: F401
from tests.models import dense, distance

pytestmark = pytest.mark.usefixtures("gpu")

ROWS = 36


def table(target):
    chance = np.random.default_rng(0)
    a = chance.normal(size=ROWS)
    y = np.where(a > 0, "p", "q") if target == "class" else np.exp(a).round() + 1
    kinds = np.array([f"kind {row % 12}" for row in range(ROWS)])
    return {"a": a, "kind": kinds, "w": chance.uniform(0, 3, ROWS), "y": y}


def assert_same_runs(config, later, folder, **asking):
    results = []
    for backend in "compiled", "cuda":
        run = nirtrain.train(config, out=folder / backend, backend=backend)
        losses = [line[key] for line in run.history for key in ("train_loss", "val_loss")]
        weights = load_file(run.folder / "model.safetensors")
        results.append((weights, np.array(losses), run.predict(later, **asking)))
    for expected, actual in zip(*results, strict=True):
        assert distance(actual, expected) < 1e-4


TABLES = {
    "weights and a metric": ("class", {"weight": "w"}, {"metric": "f1"}),
    "muon and an average": ("class", {}, {"optimizer": "muon", "average": 0.9}),
    "poisson": ("count", {"weight": "w"}, {"loss": "poisson"}),
    "quantiles": ("count", {"target_scale": "log"}, {"loss": "quantile"}),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table(name, tmp_path):
    target, data, changes = TABLES[name]
    task = "classification" if target == "class" else "regression"
    config = {
        "epochs": 1,
        "data": {"train": table(target), "target": "y", "task": task, "validation": 0.3} | data,
        "model": {"layers": [dense(4), "tanh", "dense"]},
        "optimizer": "sgd",
        "lr": 0.05,
        "minibatch": 13,
    }
    assert_same_runs(config | changes, table(target), tmp_path, probabilities=target == "class")


@pytest.mark.parametrize("target", ["class", "count"])
def test_an_embedding_in_folds(target, tmp_path):
    columns = table(target) | {"shop": np.array([f"shop {row % 14}" for row in range(ROWS)])}
    task = "classification" if target == "class" else "regression"
    embedding = {"type": "embedding", "relevance": True, "linear": 0.5}
    config = {
        "epochs": 2,
        "folds": 2,
        "average": 0.9,
        "data": {"train": columns, "target": "y", "task": task, "weight": "w"},
        "model": {"layers": [embedding, dense(4), "silu", "dropout", "dense"]},
        "optimizer": {"type": "sgd", "groups": [{"match": "layers.0.gain", "lr_factor": 5}]},
        "lr": 0.02,
    }
    row = {"a": 0.5, "kind": "kind 3", "shop": "a new one"}
    assert_same_runs(config, row, tmp_path, probabilities=target == "class")
    runs = [nirtrain.load(tmp_path / b, data=columns, backend=b) for b in ("compiled", "cuda")]
    expected, actual = (run.explain()["importance"] for run in runs)
    assert actual == pytest.approx(expected, abs=1e-4)


BACKBONES = {
    "frozen": ("resnet18", {}),
    "with its statistics": ("resnet18", {"freeze": False, "freeze_statistics": True}),
    "fine-tuned": ("mobilenetv3_small", {"freeze": False, "freeze_statistics": False}),
}


@pytest.mark.parametrize("name", BACKBONES)
def test_a_backbone(name, tmp_path):
    family, keys = BACKBONES[name]
    tiny.save(family, tmp_path / "model")
    pixels, labels = tiny.pictures(2, (16, 16))
    config = {
        "epochs": 1,
        "data": {"train": (pixels, labels), "validation": (pixels[:, ::-1], labels)},
        "model": {"pretrained": tmp_path / "model", "layers": ["dense"]} | keys,
        "optimizer": "sgd",
        "lr": 0.05,
    }
    assert_same_runs(config, pixels[:1], tmp_path, probabilities=True)


def test_crops_and_an_array_that_changes_between_predictions(tmp_path):
    pixels, labels = tiny.pictures(12, (6, 7))
    config = {
        "epochs": 2,
        "data": {"train": (pixels, labels), "validation": 0.3, "augment": {"crop": 0.4}},
        "model": {"layers": [{"type": "layer_norm"}, "silu", dense(4), "hardswish", "dense"]},
        "optimizer": "sgd",
        "lr": 0.05,
    }
    assert_same_runs(config, pixels, tmp_path, probabilities=True)
    run = nirtrain.load(tmp_path / "cuda", backend="cuda")
    before = run.predict(pixels, probabilities=True)
    pixels[:] = pixels[::-1].copy()
    np.testing.assert_array_equal(run.predict(pixels, probabilities=True), before[::-1])


def test_several_targets(tmp_path):
    columns = table("class") | {"tags": ["x|z", "z", "NA", ""] * (ROWS // 4)}
    config = {
        "epochs": 1,
        "data": {"train": columns, "target": ["y", "w"], "tags": {"tags": "|"}, "validation": 0.3},
        "model": {"layers": [dense(4), "tanh", "dense"]},
        "optimizer": "sgd",
        "minibatch": 13,
    }
    assert_same_runs(config, columns, tmp_path, probabilities=True)


def test_a_kernel_may_have_more_arguments_than_ptx_allows(tmp_path):
    """Each Poisson target has constants of its own, and one kernel joins all of their outputs."""
    chance = np.random.default_rng(0)
    counts = {f"y{at}": chance.poisson(2 + at, 8) + 1.0 for at in range(130)}
    columns = {"a": chance.normal(size=8), **counts}
    config = {
        "epochs": 1,
        "data": {"train": columns, "target": [*counts], "numeric": [*counts], "validation": 0},
        "model": {"layers": ["dense"]},
        "loss": "poisson",
        "minibatch": 8,
    }
    run = nirtrain.train(config, out=tmp_path / "run", backend="numpy")
    predicted = nirtrain.load(run.folder, backend="cuda").predict(columns)
    assert distance(predicted, run.predict(columns)) < 1e-5


def test_training_is_the_same_with_arguments_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("nirtrain.backends.cuda.code.MOST_PARAMETERS", 2)
    test_a_table("poisson", tmp_path)
