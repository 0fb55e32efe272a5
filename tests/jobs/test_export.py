"""ONNX Runtime, given raw inputs, agrees with `predict`."""

import csv
import json
import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import nirtrain
from nirtrain.config.expected import Expected
from nirtrain.config.model import LayerConfig

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def conv(filters, kernel, **more):
    return {"type": "conv", "filters": filters, "kernel": kernel, **more}


def dense(units, **more):
    return {"type": "dense", "units": units, **more}


def residual(*layers):
    return {"type": "residual", "layers": list(layers)}


MODELS = {
    "activations": [
        *(dense(9), "relu", dense(9, bias=False), "sigmoid", dense(9), "tanh", dense(9), "gelu"),
        *(dense(9), {"type": "leaky_relu", "slope": 0.2}, "dropout"),
    ],
    "conv trimmed for a pool": [conv(4, 3), "relu", "max_pool"],
    "conv with odd padding": [conv(4, 4, stride=2, padding="same", bias=False)],
    "conv padded past its kernel": [conv(4, 2, stride=3, padding=3)],
    "conv down to a point": [conv(4, 9, stride=3), "gelu", conv(3, 3, padding=1)],
    "overlapping pools": [{"type": t, "size": 3, "stride": 2} for t in ("avg_pool", "max_pool")],
    "whitening": [{"type": "whiten", "filters": 5}, "relu"],
    "global pool": [conv(6, 3), "global_avg_pool", "global_avg_pool"],
    "batch norms": [conv(4, 3), {"type": "batch_norm", "eps": 0.1}, dense(6), "batch_norm"],
    "silu and hardswish": [conv(4, 3), "silu", dense(9), "hardswish"],
    "layer norms": [conv(4, 3), "layer_norm", dense(6), {"type": "layer_norm", "eps": 0.1}],
    "attention": [conv(6, 3, stride=2), "positions", {"type": "attention", "heads": 2}],
    "groups and dilation": [conv(6, 3, groups=2, dilation=2, padding="same"), conv(6, 2, groups=6)],
    "groups of a point": ["global_avg_pool", conv(4, 1, groups=2)],
    "padded pools": [{"type": t, "size": 3, "padding": 1} for t in ("max_pool", "avg_pool")],
    "a norm before any weights": ["batch_norm", "relu", "batch_norm"],
    "identity shortcut": [residual(conv(2, 3, padding="same"), "batch_norm", "relu")],
    "strided shortcut": [residual(conv(5, 3, stride=2, padding="same"))],
    "shortcut beside a pool": [residual(conv(5, 3, padding="same"), "avg_pool")],
    "nested dense blocks": [dense(5), residual(residual(dense(7), "tanh"), dense(6))],
}


def trained(tmp_path, data, layers=(), **settings):
    config = {"epochs": 2, "minibatch": 16, "data": data, "model": {"layers": [*layers, "dense"]}}
    return nirtrain.train(config | settings, out=tmp_path / "run", backend="numpy")


def on_arrays(tmp_path, x, y=None, layers=(), data=None, **settings):
    np.savez(tmp_path / "data.npz", x=x, y=np.arange(len(x)) % 3 if y is None else y)
    return trained(tmp_path, {"train": "data.npz"} | (data or {}), layers, **settings)


def session(path):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def random_values(*shape):
    return np.random.default_rng(0).integers(0, 256, (40, *shape))


def assert_same_probabilities(run, x):
    model, expected = session(run.export()), run.predict(x, probabilities=True)
    assert expected.std(axis=0).max() > 1e-3
    for count in 1, len(x):
        [actual] = model.run(["probabilities"], {"inputs": x[:count]})
        np.testing.assert_allclose(actual, expected[:count], rtol=0, atol=1e-5)


@pytest.fixture(autouse=True)
def _own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_models_here_have_every_layer_type():
    """But for the one that reads no images, which tests/nn exports."""
    types = Expected().add(LayerConfig).types
    assert len(types) >= 13
    assert [name for name in types if f'"{name}"' not in json.dumps(MODELS)] == ["embedding"]


@pytest.mark.parametrize("name", MODELS)
def test_layers(tmp_path, name):
    x = random_values(9, 11, 2).astype(np.uint8)
    assert_same_probabilities(on_arrays(tmp_path, x, layers=MODELS[name]), x)


@pytest.mark.parametrize(
    ("shape", "dtype", "data"),
    [
        ((6, 5), "uint8", {}),
        ((6, 5, 3), "uint16", {"normalize": "standardize"}),
        ((3, 6, 6), "float32", {"normalize": "standardize"}),
        ((1, 6, 6), "int64", {}),
        ((7,), "float64", {}),
    ],
)
def test_arrays_go_in_as_the_data_holds_them(tmp_path, shape, dtype, data):
    x = random_values(*shape).astype(dtype)
    assert_same_probabilities(on_arrays(tmp_path, x, data=data), x)


def test_a_regression_gives_the_targets_units(tmp_path):
    x = random_values(4).astype(np.float32)
    run = on_arrays(tmp_path, x, 5e8 + x[:, 0].astype(float) / 7)
    [actual] = session(run.export()).run(["values"], {"inputs": x})
    np.testing.assert_allclose(actual, run.predict(x), rtol=0, atol=1e-4, strict=True)


def test_a_classifier_without_probabilities_gives_scores(tmp_path):
    x = random_values(4).astype(np.float32)
    run = on_arrays(tmp_path, x, loss="mse")
    [scores] = session(run.export()).run(["scores"], {"inputs": x})
    assert scores.argmax(axis=1).tolist() == run.predict(x).tolist()


def write_table(path, columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def test_a_table_goes_in_as_raw_columns(tmp_path):
    chance, count = np.random.default_rng(0), 400
    start = datetime(1895, 1, 1)
    moments = [start + timedelta(seconds=int(s)) for s in chance.integers(0, 7e9, count)]
    moments[:4] = [datetime(year, 3, 1) - timedelta(seconds=1) for year in (1900, 2000, 2024, 2100)]
    # The names are those of the graph's own tensors.
    columns = {
        "mean": [f"{v:.2f}" for v in 1e9 + chance.normal(size=count)],
        "kind": ["rare", *chance.choice(["Big cat", "dög", ""], count - 1)],
        "when": [str(moment) for moment in moments],
        "probabilities": [str(v) for v in chance.integers(0, 99, count)],
        "grade": [str(v) for v in chance.integers(1, 4, count)],
        "label": list(chance.choice(["<b>yes</b>", "nø"], count)),
    }
    columns["mean"][5] = columns["when"][6] = ""
    write_table(tmp_path / "table.csv", columns)
    data = {"train": "table.csv", "target": "label", "categorical": ["grade"], "validation": 0}
    run = trained(tmp_path, data)

    columns["kind"][10:17] = [" Big cat", "BIG CAT", "dög.", "unseen", "?", "NaN", "big cat "]
    columns["grade"][10:13] = ["2.0", "7", ""]
    columns["probabilities"][7] = ""
    write_table(tmp_path / "new.csv", columns)
    feed = {name: np.array(columns[name], object) for name in ("kind", "grade")}
    for name in "mean", "probabilities":
        feed[name] = np.array([float(cell or "nan") for cell in columns[name]])
    feed["when"] = np.array([moment.replace(tzinfo=UTC).timestamp() for moment in moments])
    feed["when"][6] = np.nan

    model = session(run.export())
    [actual] = model.run(None, feed)
    expected = run.predict("new.csv", probabilities=True)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5)
    metadata = model.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == run.classes == ["<b>yes</b>", "nø"]
    assert len(json.loads(metadata["columns"])[2]["parts"]) == 13


@pytest.mark.parametrize("cells", [["a", "b", "c"], [0.5, 2.5, 9.5]])
def test_a_table_of_one_column(tmp_path, cells):
    write_table(tmp_path / "table.csv", {"x": cells * 10, "y": ["p", "q", "q"] * 10})
    run = trained(tmp_path, {"train": "table.csv", "target": "y"})
    [actual] = session(run.export()).run(None, {"x": np.array(cells)})
    expected = run.predict("table.csv", probabilities=True)[:3]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5)


def test_a_moved_run_without_its_data_gives_the_same_bytes(cli, write_config, tmp_path):
    cli("train", write_config(), "--out", "run", "--backend", "numpy", status=0)
    result = cli("export", status=0)
    assert "uint8[batch, 6, 6]" in result.out
    first = (tmp_path / "run/model.onnx").read_bytes()
    assert str(tmp_path).encode() not in first
    shutil.move("run", "moved")
    (tmp_path / "train.npz").unlink()
    for _ in range(2):
        cli("export", "moved", "--out", "new/folder/model", status=0)
    assert (tmp_path / "new/folder/model").read_bytes() == first


@pytest.mark.parametrize("command", ["export", "report"])
def test_out_never_replaces_another_kind_of_file(cli, write_config, tmp_path, command):
    pytest.importorskip("matplotlib")
    cli("train", write_config(), "--out", "run", "--backend", "numpy", status=0)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for out in "run/model.safetensors", "train.npz", "run":
        assert "--out" in cli(command, "run", "--out", out, status=2).err
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_a_config_that_no_longer_fits_the_weights_is_refused(cli, write_config, tmp_path):
    cli("train", write_config(), "--out", "run", "--backend", "numpy", status=0)
    config = tmp_path / "run/config.yaml"
    config.write_text(config.read_text().replace("units: 8", "units: 9"))
    assert "does not fit" in cli("export", status=2).err
