"""Runs and estimators saved in format 3, which every version must open. Never rewrite them.

Their data is made up, and the figures are those of the version that saved them.

| Run | What it has |
| --- | --- |
| text | Text in several scripts, a date, rare categories, gaps and a threshold |
| targets | A class, a quantity and tags |
| forecast | `data.time` with a trend, a refitted model and an interval |
| interrupted | Folds and an average, stopped in mid-epoch |
| interrupted-forecast | `data.time` with a refitted model, stopped in mid-epoch |
"""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import nirtrain
from nirtrain.errors import InputError
from nirtrain.runs.record import FORMAT_VERSION
from tests.runs.test_stops import ctrl_c_in_call

pandas = pytest.importorskip("pandas")

FINISHED = ["text", "targets", "forecast"]
RUNS = [*FINISHED, "interrupted", "interrupted-forecast"]


@pytest.fixture(autouse=True)
def expected(cli, repository):
    shutil.copytree(repository / "tests/runs/format-3", "elsewhere")
    return json.loads(Path("elsewhere/expected.json").read_text())


def load(name):
    return nirtrain.load(Path("elsewhere", name), backend="numpy")


def assert_same(found, wanted):
    if isinstance(wanted, dict):
        assert list(found) == list(wanted)
        for target in wanted:
            assert_same(found[target], wanted[target])
    elif found.dtype.kind == "f":
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6)
    else:
        assert found.tolist() == wanted


def assert_predicts_as_it_did(run, saved):
    data = Path("elsewhere", saved["data"])
    assert_same(run.predict(data), saved["predictions"])
    for option in saved.keys() & {"probabilities", "quantiles"}:
        assert_same(run.predict(data, **{option: True}), saved[option])


@pytest.mark.parametrize("name", RUNS)
def test_a_run_predicts_and_scores_as_it_did(expected, name):
    assert_predicts_as_it_did(load(name), expected[name])
    scores = load(name).evaluate()
    for key, value in expected[name]["scores"].items():
        assert scores[key] == (value and pytest.approx(value, rel=1e-5))


def test_a_run_that_recorded_no_settings_opens(expected):
    record = Path("elsewhere/targets/run.json")
    fields = json.loads(record.read_text("utf-8"))
    record.write_text(json.dumps(fields | {"settings": None}), "utf-8")
    assert_predicts_as_it_did(load("targets"), expected["targets"])


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_as_it_did(expected, name):
    run = load(name).resume(4)
    losses = [line["val_loss"] for line in run.history]
    assert losses == pytest.approx(expected[name]["val_loss"], abs=1e-5)
    assert json.loads((run.folder / "run.json").read_text())["format_version"] == FORMAT_VERSION
    assert load(name).resume(5).finished


@pytest.mark.parametrize("name", FINISHED)
def test_a_stopped_extension_leaves_the_old_model(expected, name):
    scores = load(name).evaluate()
    with ctrl_c_in_call(1):
        load(name).resume(50)
    assert not load(name).finished
    assert_predicts_as_it_did(load(name), expected[name])
    assert load(name).evaluate() == scores


def exported(name, saved):
    """Return the ONNX file's outputs for the saved rows, by name."""
    model = pytest.importorskip("onnxruntime").InferenceSession(load(name).export())
    rows = pandas.read_csv(Path("elsewhere", saved["data"]))
    rows["day"] = (pandas.to_datetime(rows.day) - pandas.Timestamp(0)).dt.total_seconds()
    feed = {}
    for port in model.get_inputs():
        if "int64" in port.type:
            feed[port.name] = np.array(saved["tokens"])
        else:
            feed[port.name] = rows[port.name].to_numpy(object if "string" in port.type else float)
    names = [port.name for port in model.get_outputs()]
    return dict(zip(names, model.run(None, feed), strict=True))


@pytest.mark.parametrize(
    ("name", "output", "key"),
    [
        ("text", "probabilities", "probabilities"),
        ("forecast", "quantiles", "quantiles"),
        ("interrupted", "probabilities", "probabilities"),
        ("interrupted-forecast", "values", "predictions"),
    ],
)
def test_a_run_is_exported(expected, name, output, key):
    found = exported(name, expected[name])[output]
    np.testing.assert_allclose(found, expected[name][key], rtol=1e-4)


def test_several_targets_are_exported(expected):
    found = exported("targets", expected["targets"])["cost:values"]
    np.testing.assert_allclose(found, expected["targets"]["predictions"]["cost"], rtol=1e-4)


@pytest.mark.filterwarnings("ignore:Trying to unpickle")
@pytest.mark.parametrize("name", ["classifier", "regressor"])
def test_a_pickled_estimator_predicts_as_it_did(expected, name):
    pytest.importorskip("sklearn")
    model = pickle.loads(Path(f"elsewhere/{name}.pickle").read_bytes())
    found = getattr(model, "predict_proba", model.predict)(pandas.DataFrame(expected[name]["rows"]))
    np.testing.assert_allclose(found, expected[name]["predictions"], rtol=1e-5)


def test_a_run_with_text_lends_its_weights_to_its_old_rows_while_they_are_there():
    config, weights = "elsewhere/text/config.yaml", "model.weights=elsewhere/text"
    run = nirtrain.train(config, overrides=[weights], out="again", backend="numpy")
    assert run.finished
    Path("elsewhere/tickets.csv").rename("moved.csv")
    with pytest.raises(InputError, match="put that data back"):
        nirtrain.train(config, overrides=[weights, "data.train=moved.csv"], backend="numpy")
