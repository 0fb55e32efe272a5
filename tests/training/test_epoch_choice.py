"""The epoch that a metric chooses is cross-validated when the validation samples are scored."""

from pathlib import Path

import numpy as np
import pytest

import nirtrain
from tests.tables import save


def train(seed, out=None, epochs=20, data=(), **keys):
    """Train on labels that are coin flips, which no model can predict."""
    chance = np.random.default_rng(seed)
    for name, rows in ("t.csv", 120), ("held.csv", 40):
        table = {f"x{at}": chance.normal(size=rows) for at in range(8)}
        save(name, table | {"y": chance.choice(["a", "b"], rows)})
    config = {
        "epochs": epochs,
        "lr": 0.1,
        "minibatch": 40,
        "metric": "auc",
        "data": {"train": "t.csv", "target": "y", "validation": 0.3, **dict(data)},
        "model": {"layers": [{"type": "dense", "units": 16}, "relu", "dense"]},
    }
    return nirtrain.train(config | keys, out=out, backend="numpy", threads=1)


def best_auc(run):
    return max(line["val_auc"] for line in run.history)


def test_noise_is_not_flattered(cli):
    runs = [(best_auc(run), run.evaluate()["auc"]) for run in map(train, range(16))]
    of_best_epoch, reported = np.mean(runs, axis=0)
    assert reported < 0.53 < of_best_epoch


@pytest.mark.parametrize("folds", [None, 3])
def test_with_one_epoch_there_is_nothing_to_choose(cli, folds):
    run = train(0, epochs=1, folds=folds)
    scores = run.evaluate()
    assert scores["epoch_cross_validated"]
    assert scores["auc"] == pytest.approx(best_auc(run))
    assert scores["loss"] == pytest.approx(run.history[0]["val_loss"])


def test_only_the_validation_samples_are_cross_validated(cli):
    run = train(0, "run", data={"validation": "held.csv"})
    assert run.evaluate("held.csv")["auc"] == run.evaluate()["auc"] < best_auc(run)
    remark = "The epoch was chosen on these samples. The scores above are corrected"
    assert remark in cli("eval", "run", status=0).out
    assert not run.evaluate("t.csv")["epoch_cross_validated"]

    Path("run/checkpoint.safetensors").unlink()
    assert nirtrain.load("run", backend="numpy").evaluate()["auc"] == pytest.approx(best_auc(run))
    assert "may score a little worse" in cli("eval", "run", status=0).out


def test_an_extension_chooses_among_all_the_epochs(cli):
    longer = train(0, epochs=12).evaluate()
    extended = train(0, epochs=6).resume(12).evaluate()
    assert extended | {"run": ""} == longer | {"run": ""}
