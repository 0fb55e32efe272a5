"""Runs and estimators saved in format 2, which every version must open. Never rewrite them.

Their data is made up. It has what that version guessed at: row numbers, -9999, a word among
numbers, `AA` beside `aa`, durations and rows of weight 0. The figures are that version's.
"""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import nirtrain
from nirtrain.runs.folder import RunFolder

pandas = pytest.importorskip("pandas")


@pytest.fixture(autouse=True)
def expected(cli, repository):
    shutil.copytree(repository / "tests/runs/format-2", "elsewhere")
    return json.loads(Path("elsewhere/expected.json").read_text())


@pytest.mark.parametrize("name", ["folds", "interrupted", "pictures"])
def test_a_run_predicts_and_resumes_as_it_did(expected, name):
    run, saved = nirtrain.load(Path("elsewhere", name), backend="numpy"), expected[name]
    found = run.predict(Path("elsewhere", saved["data"]), run.classes is not None)[:8]
    np.testing.assert_allclose(found, saved["predictions"], rtol=1e-5, atol=1e-6)
    assert run.evaluate(run.config.data.train)["overlap"] >= 8
    losses = [line["val_loss"] for line in run.resume(4).history]
    assert losses == pytest.approx(saved["val_loss"], abs=1e-5)
    assert json.loads((run.folder / "run.json").read_text())["format_version"] > 2
    assert nirtrain.load(run.folder, backend="numpy").resume(5).finished


@pytest.mark.parametrize("name", ["folds", "interrupted"])
def test_a_run_is_exported(expected, name):
    run = nirtrain.load(Path("elsewhere", name), backend="numpy")
    model = pytest.importorskip("onnxruntime").InferenceSession(run.export())
    rows = pandas.read_csv("elsewhere/new-visits.csv")
    rows["note"] = pandas.to_numeric(rows.note, errors="coerce")
    rows["share"] = rows.share.str[:-1].astype(float) / 100
    rows["day"] = pandas.to_datetime(rows.day, dayfirst=True) - pandas.Timestamp(0)
    for column in "wait", "start", "day":
        rows[column] = pandas.to_timedelta(rows[column]).dt.total_seconds()
    types = {port.name: object if "string" in port.type else float for port in model.get_inputs()}
    feed = {column: rows[column].to_numpy(dtype) for column, dtype in types.items()}
    np.testing.assert_allclose(model.run(None, feed)[0], expected[name]["predictions"], rtol=1e-4)


@pytest.mark.filterwarnings("ignore:Trying to unpickle")
@pytest.mark.parametrize("name", ["classifier", "regressor"])
def test_a_pickled_estimator_predicts_as_it_did(expected, name):
    pytest.importorskip("sklearn")
    model = pickle.loads(Path(f"elsewhere/{name}.pickle").read_bytes())
    found = getattr(model, "predict_proba", model.predict)(pandas.DataFrame(expected[name]["rows"]))
    np.testing.assert_allclose(found, expected[name]["predictions"], rtol=1e-5)
    assert model.get_params().items() >= {"epochs": None, "lr": None, "folds": None}.items()


@pytest.mark.parametrize("damaged", ["metrics.jsonl", "checkpoint.safetensors"])
def test_its_last_step_is_found_in_either_file(cli, damaged):
    run = Path("elsewhere/folds")
    history = nirtrain.load(run).history
    _, *rest = (run / damaged).read_bytes().splitlines(keepends=True)
    (run / damaged).write_bytes(b"".join(rest))
    assert RunFolder(run).record().finished_steps == sum(line["steps"] for line in history)
    assert "is finished" in cli("resume", run, status=0).err
    assert nirtrain.load(run).history == history
