"""A run that uses plug-ins works with every command, and only with the same formulas."""

import json
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import nirtrain
from nirtrain.errors import InputError
from nirtrain.jobs.sweep import search
from nirtrain.plugins.files import load_files
from tests.plugins.conftest import MINE, USING_ALL, forget_plugins

NUMPY = "--backend", "numpy"
CHECKSUMS = {
    "rms_norm": "b8725bdd",
    "focal": "ab258899",
    "restarts": "ca1eddf3",
    "linear": "3b2e2b48",
}
WITH_MINE = "--plugin", "mine.py"
READERS = {
    "predict": ("run", "test.npz", *NUMPY),
    "eval": ("run", *NUMPY),
    "resume": ("run", "--epochs", "4"),
    "export": ("run",),
    "report": ("run",),
}


@pytest.fixture
def run(cli, config, mine):
    result = cli("train", config, *WITH_MINE, "--out", "run", *NUMPY, status=0)
    assert "nirtrain eval run --plugin mine.py" in result.err
    forget_plugins()
    return Path("run")


def weights(run):
    return Path(run, "model.safetensors").read_bytes()


@pytest.mark.parametrize("command", READERS)
def test_a_command_needs_the_plugins_and_never_loads_them_itself(cli, run, command):
    for module in {"export": ["onnx"], "report": ["jinja2", "matplotlib"]}.get(command, []):
        pytest.importorskip(module)
    (run / "mine.py").write_text(MINE, "utf-8")
    error = cli(command, *READERS[command], status=2).err
    assert 'the layer "rms_norm", the loss "focal"' in error
    assert "add --plugin mine.py" in error
    cli(command, *READERS[command], *WITH_MINE, status=0)


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("FLOOR = 1e-6", "FLOOR = 2e-6", "rms_norm"),
        ("(x * x).mean", "abs(x).mean", "rms_norm"),
        ("gain * scale", "gain * (2 if layer.training else 1)", "rms_norm"),
        ("(1 - log_p.exp())", "(1.1 - log_p.exp())", "focal"),
        ("% 1))) / 2", "% 1))) / 2 * min(1, 1e5 * progress)", "restarts"),
        ("- 1) * progress", "- 1) * progress**2", "linear"),
    ],
)
def test_a_changed_formula_is_refused(cli, run, mine, old, new, name):
    before = weights(run)
    mine.write_text(MINE.replace(old, new), "utf-8")
    for command in "predict", "resume":
        result = cli(command, *READERS[command], *WITH_MINE, status=2)
        assert f'"{name}" (mine.py:' in result.err
        assert "has changed" in result.err
        assert not result.out
    assert weights(run) == before


def test_a_comment_a_new_name_a_new_default_or_a_move_is_no_change(cli, run, write):
    expected = cli("predict", *READERS["predict"], *WITH_MINE, status=0).out
    text = "# Moved.\n" + MINE.replace("gain", "g").replace("float = 1.5", "float = 3")
    moved = write(text, "elsewhere/other.py")
    assert cli("predict", *READERS["predict"], "--plugin", moved, status=0).out == expected


def test_a_formula_with_unseeded_numbers_is_refused_before_training(cli, config, mine):
    text = MINE.replace("import math", "import math, random")
    mine.write_text(text.replace("gain * scale", "gain * random.random()"), "utf-8")
    assert "something else each time" in cli("plan", config, *WITH_MINE, status=2).err


def test_the_checksums_are_those_that_saved_runs_hold(run):
    """If the engine builds another graph from the same formula, old runs need a migration."""
    plugins = json.loads((run / "run.json").read_text("utf-8"))["plugins"]
    assert {each["name"]: each["checksum"][:8] for each in plugins} == CHECKSUMS


def test_onnx_runtime_gives_the_same_probabilities(run, mine):
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnx")
    load_files([mine])
    loaded, x = nirtrain.load(run), np.load("test.npz")["x"]
    session = onnxruntime.InferenceSession(loaded.export())
    [actual] = session.run(["probabilities"], {"inputs": x})
    expected = loaded.predict(x, probabilities=True)
    np.testing.assert_allclose(expected.sum(axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5)


def test_the_bytes_are_the_same_on_any_threads_and_after_a_kill(cli, write_config, mine):
    layers = [{"type": "dense", "units": 600}, "rms_norm", "dense"]
    config = write_config(**USING_ALL | {"model": {"layers": layers}}, epochs=150)
    for threads in 1, 2:
        cli("train", config, *WITH_MINE, "--out", f"on-{threads}", "--threads", threads, status=0)
    command = sys.executable, "-m", "nirtrain", "train", config, *WITH_MINE, "--out", "killed"
    process = subprocess.Popen([*command, "--set", "checkpoint_seconds=0"])
    while process.poll() is None and not Path("killed/checkpoint.safetensors").exists():
        time.sleep(0.005)
    process.kill()
    process.wait()
    assert not Path("killed/model.safetensors").exists()
    cli("resume", "killed", *WITH_MINE, status=0)
    assert weights("on-1") == weights("on-2") == weights("killed")


def test_sweep_workers_load_the_plugins_and_no_other_file(cli, config, mine, write, monkeypatch):
    monkeypatch.setattr(search, "WORTH_WORKERS_SECONDS", -1)
    write("open('was run', 'w').close()", "selectors.py")  # Python's workers import this name
    sweep = "sweep", config, *WITH_MINE, "--vary", "loss.gamma=1,2", "--out", "sweep"
    cli(*sweep, "--threads", "2", status=0)
    assert len(list(Path("sweep").glob("*/model.safetensors"))) == 2
    assert not Path("was run").exists()


def test_a_worker_never_trains_a_formula_edited_since_the_start(cli, config, mine, monkeypatch):
    run_in_workers = search.run_in_workers

    def after_an_edit(*arguments):
        mine.write_text(MINE.replace("1e-6", "1e-2"), "utf-8")
        run_in_workers(*arguments)

    monkeypatch.setattr(search, "WORTH_WORKERS_SECONDS", -1)
    monkeypatch.setattr(search, "run_in_workers", after_an_edit)
    sweep = "sweep", config, *WITH_MINE, "--vary", "loss.gamma=1,2", "--out", "sweep"
    assert "edited while the sweep" in cli(*sweep, "--threads", "2", status=2).err
    assert not list(Path("sweep").glob("*/run.json"))


def test_a_sweep_trains_again_only_after_an_edit(cli, config, mine):
    sweep = "sweep", config, *WITH_MINE, "--vary", "loss.gamma=1,2", "--out", "sweep", *NUMPY
    cli(*sweep, "--threads", "1", status=0)
    cli(*sweep, "--threads", "1", status=0)
    assert len(list(Path("sweep").glob("*/model.safetensors"))) == 2
    mine.write_text(MINE.replace("1e-6", "1e-2"), "utf-8")
    cli(*sweep, "--threads", "1", status=0)
    assert len(list(Path("sweep").glob("*/model.safetensors"))) == 4


def test_a_pickled_estimator_holds_no_code(mine):
    pytest.importorskip("sklearn")
    from nirtrain.sklearn import Classifier

    load_files([mine])
    x = np.random.default_rng(0).standard_normal((80, 3))
    overrides = ["loss=focal", "model.layers=[embedding, rms_norm, dense]"]
    fitted = Classifier(epochs=2, folds=2, overrides=overrides, backend="numpy").fit(x, x[:, 0] > 0)
    pickled, expected = pickle.dumps(fitted), fitted.predict_proba(x)
    forget_plugins()
    with pytest.raises(ValueError, match="needs plug-ins") as refusal:
        pickle.loads(pickled).predict(x)
    assert isinstance(refusal.value.__cause__, InputError)
    load_files([mine])
    np.testing.assert_array_equal(pickle.loads(pickled).predict_proba(x), expected)


def test_tags_and_a_quantity_share_a_model_with_a_plugin_loss(cli, write, mine):
    rows = [f"{n % 7},{n % 5},{'a;b' if n % 7 > 3 else 'c'},{n % 5 + n / 100}" for n in range(90)]
    write("\n".join(["x,y,topics,price", *rows]))
    data = "{train: table.csv, target: [topics, price], tags: {topics: ';'}}"
    config = write(
        f"{{epochs: 2, data: {data}, model: {{layers: [dense]}}, loss: focal}}", "t.yaml"
    )
    cli("train", config, *WITH_MINE, "--out", "run", *NUMPY, status=0)
    assert "price" in cli("predict", "run", "table.csv", *WITH_MINE, *NUMPY, status=0).out
