"""A run with a backbone goes with every command."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

import nirtrain
from nirtrain.jobs.train import Listener
from nirtrain.model.forward import Forward
from tests.model.backbone import tiny

WAYS = {
    "frozen": {},
    "folds": {"folds": 3, "data": {"augment": {"flip": True}}},
    "mirrored": {"data": {"augment": {"flip": True}}},
    "frozen in the step": {"data": {"augment": {"crop": 0.6, "shift": 2}}},
    "fine-tuned": {"model": {"freeze": False}},
    "fine-tuned with norms": {
        "family": "resnet18",
        "model": {"freeze": False, "freeze_statistics": False},
        "average": 0.9,
    },
}


def model_bytes(folder):
    return (folder / "model.safetensors").read_bytes()


@pytest.fixture
def extracted(monkeypatch):
    """The pictures that a frozen backbone ran on."""
    seen, run = [], Forward.__call__

    def watched(self, inputs, rows=None, **fields):
        seen.extend(inputs[rows] if inputs.shape[1] > 1 and rows is not None else [])
        return run(self, inputs, rows, **fields)

    monkeypatch.setattr(Forward, "__call__", watched)
    return seen


@pytest.mark.parametrize(
    ("way", "precision"),
    [
        *((way, "float32") for way in WAYS),
        ("frozen", "bfloat16"),
        ("fine-tuned", "bfloat16"),
        ("folds", "int8"),
    ],
)
def test_the_same_bytes_on_any_threads_and_after_a_stop(
    way, precision, cli, configure, tmp_path, cache
):
    from nirtrain.backends import open_backend
    from nirtrain.config.load import load_config
    from nirtrain.jobs.train import train

    class StopsSoon(Listener):
        def advanced(self, training):
            if len((state := training.fit.state).epochs) == 2 and state.members[0].position:
                signal.raise_signal(signal.SIGINT)

    config = configure(**WAYS[way], precision=precision)
    cli("train", config, "--out", "whole", "--threads", 1, status=0)
    shutil.rmtree(cache, ignore_errors=True)
    with pytest.raises(KeyboardInterrupt):
        backend = open_backend("compiled", 3)
        train(load_config(config), backend, out=tmp_path / "cut", listeners=[StopsSoon()])
    shutil.rmtree(tmp_path / WAYS[way].get("family", "dinov2"))
    assert "not finished" in cli("predict", "cut", "photos/a", status=0).err
    cli("resume", "cut", "--threads", 2, status=0)
    assert model_bytes(tmp_path / "cut") == model_bytes(tmp_path / "whole")


@pytest.mark.parametrize("rounded", ["bfloat16", "int8"])
def test_each_precision_has_features_of_its_own(rounded, cli, configure, extracted):
    for count, precision in (24, "float32"), (48, rounded), (48, rounded):
        config = configure(precision=precision)
        loss = cli("train", config, "--json", status=0).lines[-1]["val_loss"]
        assert len(extracted) == count
    exact = cli("train", configure(), "--json", status=0).lines[-1]["val_loss"]
    assert 0 < abs(loss / exact - 1) < 0.05


@pytest.mark.parametrize("way", WAYS)
def test_a_run_stands_alone(way, cli, configure, tmp_path, cache):
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("matplotlib")
    cli("train", configure(**WAYS[way]), "--out", "run", status=0)
    family = tmp_path / WAYS[way].get("family", "dinov2")
    start, end = (load_file(x / "model.safetensors") for x in (family, tmp_path / "run"))
    same = [np.array_equal(start[name], end[f"backbone.{name}"]) for name in start]
    assert sum(same) == (family.name == "dinov2" if "tuned" in way else len(same))  # a mask token
    for folder in family, cache:
        shutil.rmtree(folder, ignore_errors=True)
    assert not (tmp_path / "run/backbone.safetensors").exists()

    side = 48 if family.name == "dinov2" else 32  # from its own files
    run, pixels = nirtrain.load(tmp_path / "run"), tiny.pictures(5, (side, side))[0]
    session = onnxruntime.InferenceSession(run.export())
    [exported] = session.run(["probabilities"], {"inputs": pixels})
    np.testing.assert_allclose(exported, run.predict(pixels, probabilities=True), atol=2e-5)
    [scores] = cli("eval", "run", "--json", status=0).lines
    assert scores["accuracy"] == run.history[-1]["val_accuracy"]
    shutil.move(tmp_path / "photos/a", tmp_path / "wrong/b")
    cli("report", "run", "--data", "wrong", status=0)
    page = (tmp_path / "run/report.html").read_text()
    assert str(Path("wrong/b")) in page and "data:image/" in page and "backbone" in page


@pytest.mark.parametrize("way", ["frozen", "fine-tuned"])
def test_a_finished_run_is_extended_with_no_hub(way, cli, configure, tmp_path):
    cli("train", configure(**WAYS[way], epochs=5), "--out", "long", status=0)
    cli("train", configure(**WAYS[way]), "--out", "short", status=0)
    shutil.rmtree(tmp_path / "dinov2")
    cli("resume", "short", "--epochs", 5, status=0)
    assert model_bytes(tmp_path / "short") == model_bytes(tmp_path / "long")
    (tmp_path / "short/model.safetensors").write_text("damaged")
    if way == "frozen":
        assert "holds the frozen backbone" in cli("resume", "short", status=2).err
    else:
        cli("resume", "short", status=0)
        assert model_bytes(tmp_path / "short") == model_bytes(tmp_path / "long")


def test_the_backbone_runs_once_for_each_picture_and_view(cli, configure, extracted, tmp_path):
    cli("plan", configure(), status=0)
    assert not extracted
    shutil.copy(tmp_path / "photos/a/0.png", tmp_path / "photos/a/copy.png")
    cli("train", configure(), "--out", "run", status=0)
    assert len(extracted) == 24
    cli("sweep", configure(), "--vary", "lr=0.1,0.01", "--seeds", 2, status=0)
    cli("tune", configure(), status=0)
    cli("train", configure(folds=3), status=0)
    cli("eval", "run", status=0)
    assert len(extracted) == 24
    cli("train", configure(data={"augment": {"flip": True}}), status=0)
    mirrored = {picture[:, ::-1].tobytes() for picture in extracted[24:]}
    assert 17 <= len(mirrored) <= 19 and mirrored < {x.tobytes() for x in extracted[:24]}


def test_kept_features_train_the_head_that_the_whole_model_would(cli, configure, tmp_path):
    flip = {"flip": True}
    cli("train", configure(data={"augment": flip}), "--out", "once", status=0)
    in_the_step = {"type": "adam", "groups": [{"match": "backbone", "frozen": True}]}
    config = configure(data={"augment": flip}, model={"freeze": False}, optimizer=in_the_step)
    cli("train", config, "--out", "always", status=0)
    cli("train", configure(), "--out", "unmirrored", status=0)
    once, always, unmirrored = (
        load_file(tmp_path / run / "model.safetensors")["layers.0.weight"]
        for run in ("once", "always", "unmirrored")
    )
    assert np.abs(once - always).max() < 1e-5 < 1e-3 < np.abs(once - unmirrored).max()


@pytest.mark.parametrize("damage", ["rows", "header", "no room"])
def test_a_damaged_cache_changes_nothing(damage, cli, configure, cache, tmp_path):
    cli("train", configure(), "--out", "first", status=0)
    [path] = cache.iterdir()
    content = bytearray(path.read_bytes())
    if damage == "no room":
        shutil.rmtree(cache)
        cache.write_text("a file")
    else:
        for place in range(len(content) - 20, len(content) - 2000, -300):
            content[place if damage == "rows" else 3] ^= 0x55 + place % 7
        path.write_bytes(content)
    cli("train", configure(), "--out", "second", status=0)
    assert model_bytes(tmp_path / "first") == model_bytes(tmp_path / "second")


@pytest.mark.parametrize("held", [True, False])
def test_fine_tuning_may_keep_the_published_statistics(held, cli, configure, tmp_path):
    config = configure("resnet18", model={"freeze": False, "freeze_statistics": held})
    cli("train", config, "--out", "run", status=0)
    start, end = (load_file(tmp_path / x / "model.safetensors") for x in ("resnet18", "run"))
    same = {name for name in start if np.array_equal(start[name], end[f"backbone.{name}"])}
    assert same == {name for name in start if held and "running_" in name}


def test_one_run_starts_from_another(cli, configure, tmp_path):
    cli("train", configure(), "--out", "head", status=0)
    cli("train", configure(model={"weights": "head", "freeze": False}), "--out", "all", status=0)
    shutil.rmtree(tmp_path / "dinov2")
    (tmp_path / "dinov2").mkdir()
    cli("train", configure(model={"weights": "all"}, lr=1e-9), "--out", "again", status=0)
    head, tuned, again = (
        load_file(tmp_path / run / "model.safetensors") for run in ("head", "all", "again")
    )
    assert not np.allclose(head["backbone.layernorm.bias"], tuned["backbone.layernorm.bias"])
    assert all(np.allclose(tuned[name], again[name], atol=1e-7) for name in tuned)
    first, second = (nirtrain.load(run).predict("photos", True) for run in ("all", "again"))
    np.testing.assert_allclose(first, second, atol=1e-4)
    other = configure("resnet18", model={"weights": "all"})
    assert "has the backbone" in cli("train", other, status=2).err


def test_resume_never_meets_other_weights(cli, configure, tmp_path):
    cli("train", configure(model={"freeze": False}), "--out", "run", status=0)
    record = json.loads((path := tmp_path / "run/run.json").read_text())
    path.write_text(json.dumps(record | {"state": "unfinished", "kept_epoch": None}))
    (tmp_path / "run/checkpoint.safetensors").unlink()
    weights = load_file(published := tmp_path / "dinov2/model.safetensors")
    save_file(weights | {"layernorm.bias": weights["layernorm.bias"] + 1}, published)
    assert "have changed since this run began" in cli("resume", "run", status=2).err


def test_gray_arrays_are_taken_as_their_colour_copies(cli, configure, tmp_path):
    pixels, labels = tiny.pictures(12, (16, 24))
    np.savez("gray.npz", x=pixels[..., 0], y=labels)
    np.savez("colour.npz", x=pixels[..., [0, 0, 0]], y=labels)
    gray, colour = (
        cli("train", configure(data={"train": name, "validation": 0}), "--json").lines[-1]
        for name in ("gray.npz", "colour.npz")
    )
    assert gray["train_loss"] == pytest.approx(colour["train_loss"], rel=1e-4)


@pytest.mark.parametrize(
    ("size", "options", "pretrained"),
    [((100, 130), (), True), ((100, 130), ("--from-scratch",), False), ((70, 210), (), False)],
)
def test_init_gives_photographs_a_backbone(size, options, pretrained, cli, photographs, tmp_path):
    for path in photographs.glob("*/*"):
        Image.open(path).resize(size).save(path)
    said = " ".join(cli("init", "photos", *options, status=0).err.split())
    text = (tmp_path / "photos.yaml").read_text()
    assert ("download facebook/dinov2-small" in said) == ("\n  pretrained:" in text) == pretrained
    if pretrained:
        assert "should then take about" in said and "# pretrained: timm/mobilenetv3" in text
        assert "\nprecision: int8" in text
        tiny.save("dinov2", tmp_path / "own")
        changes = "--set", "model.pretrained=own", "--set", "data.size=[32,32]"
        assert cli("train", "photos.yaml", *changes, "--json").lines[-1]["val_accuracy"] > 0.75
        assert cli("eval", "--json").lines[0]["split"] == "out_of_fold"
        tuning = "--set=model.weights=runs/photos-1", "--set=model.freeze=false", "--set=epochs=1"
        assert "folds has no effect" in cli("train", "photos.yaml", *changes, *tuning, status=0).err
        assert cli("eval", "--json").lines[0]["split"] == "validation"
