"""A run that loses much of what it learnt has diverged. One that overfits has not."""

from pathlib import Path

import numpy as np
import pytest

from nirtrain.backends import open_backend
from nirtrain.config.load import load_config
from nirtrain.jobs.setup import load_data, new_fit
from nirtrain.training.collapse import ConstantGuess, suspect_epoch

SOARING = "minibatch.schedule={type: step, every: 3, factor: 20}"
LATE = "minibatch.schedule={type: explicit, steps: [{after_epoch: 1, size: 64}, %s]}"


@pytest.fixture
def run(cli, repository):
    def command(name, *settings, status):
        common = "epochs=9", "optimizer={type: sgd, momentum: 0.9}", "lr=0.1", "minibatch=32"
        options = [f"--set={setting}" for setting in (*common, *settings)]
        config = repository / "configs/tiny-mnist.yaml"
        return cli(name, config, "--threads=1", *options, status=status)

    return command


@pytest.mark.parametrize("validation", [0.1, 0])
def test_a_rate_that_follows_the_batch_too_far(run, cli, validation):
    settings = SOARING, "minibatch.size=8", "lr=0.05"
    result = run("train", *settings, f"data.validation={validation}", status=1)
    assert "of what it had learnt" in result.err
    assert "at a rate of" in result.err
    assert "minibatch.schedule.lr_scaling" in result.err
    assert "Next:" not in result.err
    assert "would end the same way" in cli("resume", status=1).err


def test_a_collapse_in_the_last_steps_names_its_change(run):
    schedule = LATE % "{after_epoch: 8.7, lr: 30}"
    message = run("train", schedule, status=1).err
    assert "(epoch 9, at a rate of 30); lower minibatch.schedule.steps.1.lr" in message
    assert "diverged" in run("sweep", schedule, status=1).out
    assert "Kept epoch" in run("train", schedule, "keep=best", status=0).err


def test_the_epoch_that_is_blamed():
    guess = ConstantGuess(6000, {"loss": 1.0})

    def suspect(train, val):
        history = [{"train_loss": a, "val_loss": b} for a, b in zip(train, val, strict=True)]
        return suspect_epoch(history, guess)

    assert suspect([0.5, 0.2, 0.9, 0.8], [None] * 4) == 3
    assert suspect([0.5, 0.2, 0.2], [0.4, 0.3, 0.9]) == 3
    assert suspect([0.5, 0.9, 0.2], [0.4, 0.9, 0.3]) is None
    assert suspect([0.9, 2.0, 3.0], [0.9, 2.0, 3.0]) is None


def test_a_model_that_keeps_some_of_its_lead_has_still_collapsed(run, cli):
    """Its accuracy falls from about 90% to 31%, where a constant guess has 10%."""
    dense = "model.layers=[{type: dense, units: 64}, relu, dense]"
    schedule = "minibatch.schedule={type: step, every: 3, ramp: 2}"
    result = run("train", dense, schedule, "optimizer=sgd", "epochs=14", status=1)
    assert "set minibatch.max" in result.err
    assert not list(Path("runs").glob("*/model.safetensors"))


def test_a_lesser_setback_is_saved_and_told(run):
    linear, schedule = "model.layers=[dense]", LATE % "{after_epoch: 8.7, lr: 2}"
    assert "worse than an earlier one" in run("train", linear, schedule, status=0).err
    assert "worse" not in run("train", linear, status=0).err


@pytest.mark.parametrize(
    "setting", ["data.target_scale=log", "loss={type: quantile, levels: [0.1, 0.9]}"]
)
def test_a_regression_collapses_whatever_its_loss(cli, table_config, setting):
    x = np.random.default_rng(0).normal(size=400)
    schedule = {"type": "explicit", "steps": [{"after_epoch": 4.8, "lr": 3}]}
    minibatch = {"size": 16, "schedule": schedule}
    config = table_config(
        {"x": x, "y": np.exp(x / 2)}, ["dense"], epochs=5, lr=0.1, minibatch=minibatch
    )
    result = cli("train", config, "--set", setting, "--backend=numpy", status=1)
    assert "of what it had learnt" in result.err


def test_never_learning_is_no_divergence(run):
    run("train", "lr=1e-9", status=0)


def test_overfitting_is_no_divergence(cli, write_config):
    """The validation error ends above a constant guess's, after being well below it."""
    chance = np.random.default_rng(0)
    x = chance.normal(size=(1100, 12))
    y = 1.6 * x[:, 0] + chance.normal(size=1100) * np.where(np.arange(1100) < 100, 3, 0.01)
    np.savez("train.npz", x=x[:100], y=y[:100])
    np.savez("held.npz", x=x[100:], y=y[100:])
    layers = [{"type": "dense", "units": 64}, "relu", "dense"]
    data = {"validation": "held.npz", "test": None}
    config = write_config(data, epochs=150, model={"layers": layers, "init": "pytorch"}, lr=0.003)
    lines = cli("train", config, "--threads=1", "--json", status=0).lines
    errors = np.array([line["val_rmse"] for line in lines]) / y[100:].std()
    assert errors.min() < 0.8
    assert errors[-1] > 1


def two_targets(rows=400):
    a, b, noise = np.random.default_rng(0).normal(size=(3, rows))
    return {"a": a, "b": b, "y": np.exp(a / 2), "z": np.exp(b / 2 + noise / 10)}


@pytest.mark.parametrize(
    ("loss", "data"),
    [
        ("huber", {"target": ["y", "z"]}),
        ("mae", {"target": ["y", "z"]}),
        ("mae", {"target_scale": "log"}),
    ],
)
def test_a_loss_with_no_formula_for_its_best_constant_collapses_too(cli, table_config, loss, data):
    schedule = {"type": "explicit", "steps": [{"after_epoch": 4.6, "lr": 30}]}
    minibatch = {"size": 32, "schedule": schedule}
    config = table_config(two_targets(), ["dense"], data, epochs=5, loss=loss, minibatch=minibatch)
    result = cli("train", config, "--backend=numpy", status=1)
    assert "of what it had learnt" in result.err
    cli("train", config, "--set=minibatch=32", "--backend=numpy", status=0)


def test_missing_labels_do_not_pass_for_a_lead(table_config):
    """A training loss counts a missing label as 0, and a validation loss leaves it out."""
    table = two_targets()
    table["y"][:200] = table["z"][200:] = np.nan
    config = table_config(table, ["dense"], {"target": ["y", "z"]}, epochs=1, lr=1e-9, loss="huber")
    loaded = load_config(Path(config))
    fit = new_fit(loaded, load_data(loaded), open_backend("numpy"))
    fit.model.load({name: np.zeros(shape) for name, shape in fit.model.network.shapes.items()})
    list(fit.until(1))
    guess = ConstantGuess.on(fit.members.samples, fit.model.problem)
    assert guess.labelled == pytest.approx(0.5, abs=0.05)
    assert guess.share(fit.state.history[0], "train") == pytest.approx(1, abs=1e-3)
