"""Runs saved in format 1, which every version must evaluate and resume. Never rewrite them.

Their data is made up. The figures are those of unbroken runs by the version that saved them.
"""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import nirtrain
from nirtrain.runs.folder import RunFolder

NUMPY = "--backend", "numpy"


@pytest.fixture(autouse=True)
def runs(cli, repository):
    shutil.copytree(repository / "tests/runs/format-1", "elsewhere")


@pytest.mark.parametrize(
    ("name", "kept_epoch", "losses"),
    [
        ("finished", 3, [0.817217, 0.676245, 0.718268, 0.741965, 0.748875]),
        ("interrupted", 1, [1.063354, 1.038168, 1.029612, 1.081931]),
    ],
)
def test_it_is_evaluated_and_resumed(cli, name, kept_epoch, losses):
    run = Path("elsewhere", name)
    (scores,) = cli("eval", run, "--json", *NUMPY, status=0).lines
    assert scores["epoch"] == kept_epoch
    assert scores["loss"] == pytest.approx(losses[kept_epoch - 1], abs=1e-5)

    assert "resumed after" in cli("resume", run, "--epochs", len(losses), *NUMPY, status=0).err
    history = nirtrain.load(run).history
    assert [line["val_loss"] for line in history] == pytest.approx(losses, abs=1e-5)


def test_one_changed_digit_in_the_preprocessing_is_noticed(cli):
    path = Path("elsewhere/interrupted/run.json")
    path.write_text(path.read_text().replace("0.00392", "0.00492"))
    assert "run.json: damaged" in cli("eval", path.parent, *NUMPY, status=2).err


@pytest.fixture(params=["orders", "photographs", "floats"])
def saved(request):
    """A run, and what the version that saved it gave.

    The orders have offsets, two-digit years, percentages, prices, postcodes, rare values, -9999
    and repeated rows; the photographs were cropped; the floats run up to 255.
    """
    expected = json.loads(Path("elsewhere/expected.json").read_text())[request.param]
    run = nirtrain.load(Path("elsewhere", request.param), backend="numpy")
    return run, Path("elsewhere", expected["data"]), expected


def test_it_predicts_as_it_did_before_and_after_a_resume(saved):
    run, data, expected = saved
    for _ in range(2):
        found = run.predict(data, probabilities=run.classes is not None)[:8]
        np.testing.assert_allclose(found, expected["predictions"], rtol=1e-5, atol=1e-6)
        (run.folder / "run.json").write_bytes(RunFolder(run.folder).record().encode())
        run = nirtrain.load(run.folder, backend="numpy")
    losses = [line["val_loss"] for line in run.resume(4).history]
    assert losses == pytest.approx(expected["val_loss"], abs=1e-5)


def test_its_training_samples_are_known_again(saved):
    run, _, _ = saved
    assert run.evaluate(run.config.data.train)["overlap"] >= 9


def test_it_predicts_without_its_checkpoint(saved):
    run, data, expected = saved
    moved = Path(shutil.copytree(run.folder, "elsewhere/moved"))
    (moved / "checkpoint.safetensors").unlink()
    found = nirtrain.load(moved, backend="numpy").predict(data, run.classes is not None)[:8]
    np.testing.assert_allclose(found, expected["predictions"], rtol=1e-5, atol=1e-6)


def test_it_is_exported(saved):
    run, data, expected = saved
    model = pytest.importorskip("onnxruntime").InferenceSession(run.export())
    if data.suffix == ".csv":
        seen, born, share, price, code, kind, count, _ = data.read_text().split("\n")[1].split(",")
        born = datetime.strptime(born, "%d/%m/%y").replace(tzinfo=UTC)
        seen = datetime.fromisoformat(seen).replace(tzinfo=UTC)
        cells = seen.timestamp(), born.timestamp(), float(share[:-1]) / 100, float(price[1:])
        cells += float(code), kind, float(count)
        feed = {port.name: [cell] for port, cell in zip(model.get_inputs(), cells, strict=True)}
    elif data.suffix == ".npz":
        feed = {"inputs": np.load(data)["x"][:1]}
    else:
        picture = ImageOps.fit(Image.open(data / "a/0.png"), (4, 4), Image.Resampling.BILINEAR)
        feed = {"inputs": np.asarray(picture)[None]}
    np.testing.assert_allclose(model.run(None, feed)[0], expected["predictions"][:1], rtol=1e-4)
