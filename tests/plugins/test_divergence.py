"""A run that diverges names the layer in which that began."""

import json
from pathlib import Path

import pytest

from nirtrain import plugins
from tests.models import dense, residual

DEEP = [dense(8), "relu", dense(8), "relu", "dense"]


def failure(cli, config):
    error = cli("train", config, "--out", "run", status=1).err
    saved = json.loads(Path("run/run.json").read_text("utf-8"))
    assert saved["state"] == "diverged"
    assert saved["failure"] in error
    return error


@pytest.mark.parametrize("layer", ["layers.0", "layers.2"])
@pytest.mark.parametrize("more", [{}, {"folds": 2}, {"checkpoint_seconds": 0}], ids=str)
def test_the_layer_whose_rate_is_too_high(cli, write_config, layer, more):
    optimizer = {"type": "sgd", "groups": [{"match": layer, "lr_factor": 1e25}]}
    config = write_config(model={"layers": DEEP}, optimizer=optimizer, **more)
    assert f"began in {layer} (dense 8), whose weights were past" in failure(cli, config)


def test_a_late_start_is_found_from_the_checkpoint(cli, write_config):
    plugins.lr_schedule("spike")(lambda progress: 1e30 if progress > 0.5 else 1)
    lr = {"base": 0.01, "schedule": "spike"}
    config = write_config(lr=lr, optimizer="sgd", checkpoint_seconds=0, epochs=4)
    error = failure(cli, config)
    assert "whose weights were past 1,000 at step 12" in error
    assert "lower rate" in error


@pytest.mark.parametrize(
    ("formula", "part"),
    [(lambda layer, x: x.log(), "output"), (lambda layer, x: (x * 0).sqrt() + x, "gradient")],
)
def test_a_formula_that_gives_nan(cli, write_config, formula, part):
    plugins.layer("mine")(formula)
    layers = [dense(8), residual("tanh", "mine", dense(8)), "relu", "dense"]
    error = failure(cli, write_config(model={"layers": layers}))
    assert f"in layers.1.layers.1 (mine), whose {part} was not finite at step 1" in error
    assert "the rate is not the cause" in error
    assert "lower rate" not in error


def test_a_loss_that_gives_nan(cli, write_config):
    plugins.loss("mine")(lambda outputs, target: (outputs - target - 100).log().sum("channels"))
    assert "began in the loss" in failure(cli, write_config(loss="mine"))
