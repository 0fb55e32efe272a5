"""`measure_norms`, against norms that are worked out from saved weights."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import nirtrain
from nirtrain.jobs.train import Listener
from nirtrain.training.norms import measured_step
from tests.models import conv, dense, engine, flat

NAMES = ["layers.0.weight", "layers.0.bias", "layers.2.weight", "layers.2.bias"]
MEASURE = "--set", "measure_norms=true"


def weights(run):
    return load_file(Path(run, "model.safetensors"))


def norms(run):
    lines = Path(run, "metrics.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line)["norms"] for line in lines]


def test_the_norms_are_those_of_the_step(cli, write_config, backend):
    config = write_config(epochs=None, steps=1, optimizer={"type": "sgd", "momentum": 0})
    cli("train", config, "--out", "one", "--backend", backend, status=0)
    longer = "--set", "steps=2", "--out", "two", "--backend", backend
    [line] = cli("train", config, *MEASURE, *longer, "--json", status=0).lines
    assert list(line["norms"]) == NAMES
    for name, measured in line["norms"].items():
        update = np.linalg.norm(weights("two")[name] - weights("one")[name])
        weight = np.linalg.norm(weights("two")[name])
        expected = {"weight": weight, "gradient": update / 0.03, "update": update}
        assert measured == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("layers", "shape", "batch"),
    [
        ([dense(300), "relu", "dense"], (1, 1, 200), 16),
        ([dense(40), "batch_norm", "gelu", "dense"], (1, 1, 30), 300),
        ([conv(16, 3), "relu", conv(16, 3), "max_pool", "attention", "dense"], (9, 9, 2), 20),
    ],
)
@pytest.mark.parametrize("optimizer", ["adam", {"type": "sgd", "clip_norm": 0.1}], ids=str)
def test_a_measured_step_has_the_same_bytes(backend, layers, shape, batch, optimizer):
    """It runs the backward pass and the update apart, and an ordinary step runs them as one."""
    if backend == "cuda":  # the simulator is slow
        batch = 4
    plain, _ = engine(backend, layers, shape, 2 * batch, optimizer=optimizer)
    measured, _ = engine(backend, layers, shape, 2 * batch, optimizer=optimizer)
    plain.train(0, batch, np.full(2, 0.01), 0)
    for step in range(2):
        measured_step(measured, step * batch, batch, np.full(1, 0.01), step, None)
    assert flat(plain.weights()).tobytes() == flat(measured.weights()).tobytes()


@pytest.mark.parametrize(
    "settings",
    [
        {"validate_every": 7, "minibatch": {"size": 16, "micro": 5, "measure_noise": True}},
        {"validate_every": 1, "optimizer": "muon", "average": 0.9},
        {"folds": 2, "model": {"layers": ["batch_norm", "dropout", "dense"]}},
    ],
)
def test_it_changes_no_weight_and_no_score(cli, write_config, settings):
    config = write_config(**settings)
    plain = cli("train", config, "--out", "plain", "--json", status=0).lines
    measured = cli("train", config, *MEASURE, "--out", "measured", "--json", status=0).lines
    for name, array in weights("plain").items():
        assert array.tobytes() == weights("measured")[name].tobytes()
    for line, expected in zip(measured, plain, strict=True):
        assert all(min(each.values()) > 0 for each in line.pop("norms").values())
        assert line | {"seconds": 0} == expected | {"seconds": 0}


def test_a_stop_after_the_measured_step_loses_nothing(cli, write_config):
    from nirtrain.backends import open_backend
    from nirtrain.config.load import load_config
    from nirtrain.jobs.train import train

    class Interrupter(Listener):
        def advanced(self, training):
            if training.fit.state.steps == 4:  # the epoch's last full batch
                training.writer.save_checkpoint(training.fit.snapshot())
                raise KeyboardInterrupt

    config = write_config(measure_norms=True)
    nirtrain.train(config, out="whole", backend="numpy")
    with pytest.raises(KeyboardInterrupt):
        train(
            load_config(config), open_backend("numpy"), out=Path("cut"), listeners=[Interrupter()]
        )
    cli("resume", "cut", status=0)
    assert norms("cut") == norms("whole")


def test_tensorboard_and_the_report_show_them(cli, write_config):
    for module in "tensorboard", "jinja2", "matplotlib":
        pytest.importorskip(module)
    cli("train", write_config(), *MEASURE, "--tensorboard", "--out", "run", status=0)
    [events] = Path("run/tensorboard").iterdir()
    assert events.read_bytes().count(b"gradient_norm/layers.2.bias") == 3
    cli("report", "run", "--out", "report.html", status=0)
    page = Path("report.html").read_text("utf-8")
    assert all(text in page for text in ("Weight norm", "Gradient norm", "Update norm", NAMES[2]))
