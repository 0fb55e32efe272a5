"""`precision: int8` makes the training features, and the saved model is float32."""

import pickle

import numpy as np
import pytest

import nirtrain
from nirtrain.errors import InputError
from nirtrain.graph import precision
from nirtrain.nn.pretrained import NEVER_IN_INTEGERS
from tests.model.backbone import tiny

FAMILY = "resnet18"


def probabilities(folder, **options):
    return nirtrain.load(folder, **options).predict(tiny.pictures()[0], probabilities=True)


def test_the_saved_model_is_float32(cli, configure, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    config = configure(FAMILY, precision="int8", data={"size": [32, 32]})
    just_trained = nirtrain.train(config, out=tmp_path / "run")
    pixels = tiny.pictures(size=(32, 32))[0]
    found = just_trained.predict(pixels, probabilities=True)
    exact = nirtrain.load(tmp_path / "run", precision="float32").predict(pixels, probabilities=True)
    np.testing.assert_array_equal(found, exact)

    cli("export", "run", "--out", "model.onnx", status=0)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    [given] = session.get_inputs()
    dtype = np.uint8 if "uint8" in given.type else np.float32
    [exported] = session.run(["probabilities"], {given.name: pixels.astype(dtype)})
    np.testing.assert_allclose(exported, exact, atol=1e-5)


def test_out_of_fold_scores_are_those_of_training(cli, configure):
    config = configure(FAMILY, precision="int8", folds=3)
    last = cli("train", config, "--out", "run", "--json", status=0).lines[-1]
    out_of_fold = cli("eval", "run", "--json", status=0).lines[0]
    assert out_of_fold["loss"] == pytest.approx(last["val_loss"], rel=1e-6)


def test_test_scores_are_float32(cli, configure, tmp_path):
    config = configure(FAMILY, precision="int8", data={"test": "photos"})
    cli("train", config, "--out", "run", status=0)
    losses = {
        each: nirtrain.load(tmp_path / "run", precision=each).evaluate()["loss"]
        for each in (None, "float32", "int8")
    }
    assert losses[None] == losses["float32"] != losses["int8"]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {
            "model": {"freeze": False},
            "optimizer": {"type": "adam", "groups": [{"match": "backbone.layer1", "frozen": True}]},
        },
    ],
    ids=["frozen", "fine-tuned"],
)
def test_any_run_with_a_backbone_predicts_in_int8(changes, cli, configure, tmp_path):
    cli("train", configure(FAMILY, data={"size": list(tiny.SIZE)}, **changes), "--out", "run")
    exact, rounded = (probabilities(tmp_path / "run", precision=p) for p in (None, "int8"))
    assert 0 < np.abs(rounded - exact).max() < 0.05
    on_numpy = probabilities(tmp_path / "run", precision="int8", backend="numpy")
    assert np.abs(on_numpy - rounded).max() < np.abs(exact - rounded).max()

    copy = pickle.loads(pickle.dumps(nirtrain.load(tmp_path / "run", precision="int8")))
    np.testing.assert_array_equal(copy.predict(tiny.pictures()[0], probabilities=True), rounded)
    command = "predict", "run", "photos/a", "--probabilities"
    assert cli(*command, "--precision", "int8", status=0).out != cli(*command, status=0).out


@pytest.mark.parametrize(("family", "expected"), [("dinov2", 1), ("vit", 3)])
def test_dinov2s_first_mlp_stays_in_float32(family, expected, configure, tmp_path, monkeypatch):
    """Only the patches and the first block's MLP are large enough here to gain by int8."""
    counts, plain = [], precision.with_integers
    monkeypatch.setattr(precision, "FEWEST_INTEGER_WEIGHTS", 900)
    monkeypatch.setattr(
        precision, "with_integers", lambda y, usual: counts.append(len(usual)) or plain(y, usual)
    )
    nirtrain.train(configure(family, precision="int8"), out=tmp_path / "run", backend="numpy")
    assert counts == [expected]


@pytest.mark.parametrize(
    ("model", "family"), [("resnet50", "resnet"), ("transformers_resnet", "transformers_resnet")]
)
def test_a_resnets_first_shortcut_stays_in_float32(model, family, configure, tmp_path, monkeypatch):
    counts, plain = [], precision.with_integers
    monkeypatch.setattr(precision, "FEWEST_INTEGER_WEIGHTS", 1)
    monkeypatch.setattr(
        precision, "with_integers", lambda y, usual: counts.append(len(usual)) or plain(y, usual)
    )
    config = configure(model, precision="int8", data={"size": list(tiny.SIZE)})
    nirtrain.train(config, out=tmp_path / "run", backend="numpy")
    monkeypatch.delitem(NEVER_IN_INTEGERS, family)
    probabilities(tmp_path / "run", precision="int8", backend="numpy")
    assert counts[-1] == counts[0] + 1


def test_without_a_backbone_it_is_refused(cli, configure, tmp_path):
    config = configure(model={"pretrained": None}, data={"size": [8, 8]})
    refused = cli("train", config, "--set", "precision=int8", status=2)
    assert "int8 is only for a pretrained backbone" in refused.err
    cli("train", config, "--out", "run", status=0)
    refused = cli("predict", "run", "photos/a", "--precision", "int8", status=2)
    assert "int8 is only for a pretrained backbone" in refused.err
    with pytest.raises(InputError, match='"float32" or "int8"'):
        nirtrain.load(tmp_path / "run", precision="int4")


def test_cuda_refuses_it_but_runs_the_saved_model(gpu, cli, configure, tmp_path):
    config = configure(FAMILY, precision="int8")
    refused = cli("train", config, "--backend", "cuda", "--out", "refused", status=2)
    assert "cuda back end has no int8" in refused.err
    assert not (tmp_path / "refused").exists()
    cli("train", config, "--out", "run", status=0)
    command = "predict", "run", "photos/a/0.png", "--backend", "cuda"
    assert "cuda back end has no int8" in cli(*command, "--precision", "int8", status=2).err
    assert cli(*command, status=0).out == cli(*command[:3], status=0).out
