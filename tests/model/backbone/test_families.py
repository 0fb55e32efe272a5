"""Each family against what its publisher's code gave, as `record.py` saved it."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import nirtrain
from nirtrain.backends import open_backend
from nirtrain.data.samples import Samples
from nirtrain.model.backbone.frozen import FrozenBackbone
from nirtrain.model.backbone.published import describe
from nirtrain.model.weights import apart
from nirtrain.progress import SILENT
from nirtrain.runs.folder import RunFolder
from tests.model.backbone import tiny


def trained(family, folder, backend, freeze):
    start = tiny.save(family, folder / "model")
    save_file(tiny.head(tiny.recorded()[family]["width"]), folder / "head.safetensors")
    config = {
        "epochs": tiny.STEPS,
        "data": {"train": tiny.pictures(), "validation": 0, "augment": {}},
        "model": {
            **{"pretrained": folder / "model", "weights": folder / "head.safetensors"},
            **{"freeze": freeze, "backbone_lr_factor": tiny.BACKBONE_FACTOR, "layers": ["dense"]},
            "freeze_statistics": False,
        },
        "optimizer": {"type": "sgd", "momentum": tiny.MOMENTUM},
        "lr": tiny.RATE,
    }
    run = nirtrain.train(config, out=folder / "run", backend=backend)
    return run, start, load_file(run.folder / "model.safetensors")


def features(run, weights, backend, pixels=None):
    pixels = tiny.pictures()[0] if pixels is None else pixels
    problem = RunFolder(run.folder).record().schema.problem()
    frozen = FrozenBackbone(problem, apart(weights)[0], open_backend(backend))
    samples = Samples(pixels, None, np.arange(tiny.SAMPLES))
    return frozen.samples(samples).inputs[:, 0, 0]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("name", ["numpy", "compiled"])
@pytest.mark.parametrize("family", tiny.CONFIGS)
def test_frozen_features(family, name, tmp_path):
    run, start, weights = trained(family, tmp_path, name, freeze=True)
    found = features(run, weights, name)
    assert_close(tiny.summary(found), tiny.recorded()[family]["features"])
    assert weights.keys() == {*(f"backbone.{name}" for name in start), *tiny.head(1)}
    assert all(np.array_equal(weights[f"backbone.{name}"], start[name]) for name in start)
    powers = np.exp(found @ weights["layers.0.weight"].T + weights["layers.0.bias"])
    assert_close(
        run.predict(tiny.pictures()[0], probabilities=True), powers / powers.sum(1, keepdims=True)
    )


def test_timms_vit(tmp_path):
    tiny.save("timm_vit", tmp_path / "model")
    pixels, labels = tiny.pictures(size=(32, 32))
    model = {"pretrained": tmp_path / "model", "layers": ["dense"]}
    config = {"epochs": 1, "data": {"train": (pixels, labels), "validation": 0}, "model": model}
    run = nirtrain.train(config, out=tmp_path / "run", backend="numpy")
    found = features(run, load_file(run.folder / "model.safetensors"), "numpy", pixels)
    assert_close(tiny.summary(found), tiny.recorded()["timm_vit"]["features"])


@pytest.mark.parametrize(
    ("family", "prefix", "classifier"),
    [("vit", "vit.", "classifier"), ("transformers_resnet", "resnet.", "classifier.1")],
)
def test_a_model_may_come_with_its_classifier(family, prefix, classifier, tmp_path):
    weights = tiny.save(family, folder := tmp_path / "model")
    plain = describe(str(folder), SILENT)
    nested = {prefix + name: tensor for name, tensor in weights.items()}
    nested[f"{classifier}.bias"] = np.zeros(5, np.float32)
    save_file(nested, folder / "model.safetensors")
    assert describe(str(folder), SILENT) == plain


@pytest.mark.parametrize("name", ["numpy", "compiled"])
@pytest.mark.parametrize("family", tiny.CONFIGS)
def test_fine_tuning(family, name, tmp_path):
    check_fine_tuning(family, name, tmp_path)


def test_attention_on_a_gpu(gpu, tmp_path):
    check_fine_tuning("dinov2", "cuda", tmp_path)


def check_fine_tuning(family, backend, folder):
    run, start, weights = trained(family, folder, backend, freeze=False)
    expected = tiny.recorded()[family]
    assert_close(tiny.summary(features(run, weights, backend)), expected["tuned_features"])
    for (name, before), wanted in zip(start.items(), expected["movements"], strict=True):
        # A small step is lost in the rounding of the weight that it is added to.
        slack = 2e-3 * wanted[0] + 5e-7 * float(np.linalg.norm(before))
        moved = tiny.movement(name, before, weights[f"backbone.{name}"])
        assert moved == pytest.approx(wanted, abs=slack), name
