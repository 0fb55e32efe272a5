"""Wherever a training is stopped, the run answers with the old finished model or the new one."""

import json
import os
import random
import shutil
import signal
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import nirtrain
from nirtrain.errors import InputError, RunError
from nirtrain.training import members, pace
from nirtrain.training.trainer import Trainer
from tests.tables import save

KILLS = 3
"""Of each command, besides those around the moment when the model is replaced."""

WRITERS = "files.py", "weights.py", "writer.py"
LABELS = {"late", "size", "cost", "tags"}
INTERVAL = {"type": "quantile", "levels": [0.1, 0.9]}
TASKS = {
    "threshold": {"data": {"target": "late"}, "metric": "f1", "keep": "last"},
    "classes": {"data": {"target": "size", "validation": 0}, "folds": 2, "average": 0.5},
    "quantity": {"data": {"target": "cost"}, "keep": "best"},
    "forecast": {"data": {"target": "cost", "time": "day"}, "loss": INTERVAL},
    "tags": {"data": {"target": "tags", "tags": {"tags": ";"}}, "metric": "f1", "keep": "last"},
    "several": {"data": {"target": ["late", "cost"]}, "metric": "f1", "keep": "last"},
}


def table(rows, first_day=0):
    chance = np.random.default_rng(first_day)
    a, b = chance.normal(size=(2, rows)).round(3)
    days = first_day + np.arange(rows)
    is_late = a + chance.normal(size=rows) > 1
    return {
        "a": a,
        "b": b,
        "day": (np.datetime64("2022-01-01") + days).astype(str),
        "late": np.where(is_late, "late", "on time"),
        "size": np.array(["s", "m", "l"])[np.digitize(b, [-0.5, 0.5])],
        "cost": (days / 20 + a + chance.normal(size=rows)).round(2),
        "tags": np.char.add(np.where(is_late, "rush;", ""), np.where(b > 0, "big", "small")),
    }


@pytest.fixture(autouse=True)
def one_step_a_call(cli, monkeypatch):
    for module in pace, members:
        monkeypatch.setattr(module, "CALL_SECONDS", 0)


def config_for(task, **keys):
    save("t.csv", table(160))
    save("new.csv", table(40, first_day=160))
    data = {"train": "t.csv", "validation": 0.4} | TASKS[task]["data"]
    data["ignore"] = sorted(LABELS - set(np.atleast_1d(data["target"])))
    common = {"epochs": 2, "lr": 0.05, "minibatch": 40, "checkpoint_seconds": 0}
    return common | TASKS[task] | {"data": data, "model": {"layers": ["dense"]}} | keys


def load(folder):
    return nirtrain.load(folder, backend="numpy", threads=1)


def answers(folder):
    """Return the run's predictions and validation scores, or None if its model is unfinished."""
    run = load(folder)
    try:
        scores = run.evaluate()
    except InputError as error:
        assert "no checkpoint" in str(error)
        return None
    if not scores["finished"]:
        return None
    predictions = [run.predict("new.csv")]
    if run.classes:
        predictions.append(run.predict("new.csv", probabilities=True))
    if run.levels:
        predictions.append(run.predict("new.csv", quantiles=True))
    text = json.dumps([scores, predictions], default=lambda array: array.tolist())
    return text.replace(json.dumps(str(run.folder)), "")


@contextmanager
def ctrl_c_in_call(number):
    """Press Ctrl-C in that call of the trainer."""
    train, calls = Trainer.train, iter(range(10**6))

    def interrupted(*arguments):
        if next(calls) == number:
            signal.raise_signal(signal.SIGINT)
        return train(*arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "train", interrupted)
        yield


def listing_of(folder):
    """Return the size and the time of each file in a folder and below it."""
    found = {}
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                found |= listing_of(entry.path)
            elif entry.name != ".lock":  # Windows cannot read it
                found[entry.path] = entry.stat().st_size, entry.stat().st_mtime_ns
    return found


@contextmanager
def every_state_of(folder):
    """Collect the folder's contents whenever they change, even in the middle of writing a file.

    Each is what SIGKILL would have left at that moment.
    """
    states = []
    last_listing = None

    def look(frame, event, _):
        nonlocal last_listing
        if event != "c_return" or not frame.f_code.co_filename.endswith(WRITERS):
            return
        listing = listing_of(folder)
        if listing == last_listing:  # reading every file each time is very slow on Windows
            return
        last_listing = listing
        state = {Path(path).relative_to(folder): Path(path).read_bytes() for path in listing}
        if Path("run.json") in state and state not in states[-1:]:
            states.append(state)

    sys.setprofile(look)
    try:
        yield states
    finally:
        sys.setprofile(None)


def killed_runs(states, chance):
    """Yield folders in random states, and in those just before and after the model is replaced."""
    models = [state.get(Path("model.safetensors")) for state in states]
    chosen = set(chance.sample(range(len(states)), KILLS))
    for at in range(1, len(states)):
        if models[at] != models[at - 1]:
            chosen |= {at - 1, at}
    for at in sorted(chosen):
        shutil.rmtree("killed", ignore_errors=True)
        for name, content in states[at].items():
            path = "killed" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        yield "killed"


@pytest.mark.parametrize("task", TASKS)
def test_a_stopped_run_gives_the_old_answers_or_the_new(task):
    chance, config = random.Random(task), config_for(task)
    unbroken = nirtrain.train(config, out="unbroken", backend="numpy", threads=1)
    first = answers("unbroken")
    unbroken.resume(4)
    second = answers("unbroken")
    assert first and second and first != second

    with every_state_of("run") as training:
        with ctrl_c_in_call(chance.randrange(5)):
            nirtrain.train(config, out="run", backend="numpy", threads=1)
        load("run").resume()
    with every_state_of("run") as extension:
        with ctrl_c_in_call(chance.randrange(3)):
            load("run").resume(4)
        with ctrl_c_in_call(chance.randrange(2)):
            load("run").resume()
        load("run").resume()

    for states, epochs, old, new in (training, 2, None, first), (extension, 4, first, second):
        found = set()
        for folder in killed_runs(states, chance):
            found.add(answers(folder))
            load(folder).resume(epochs)
            assert answers(folder) == new
        assert found == {old, new}


def exported_and_reused(config):
    """Return what the run's ONNX file predicts, and what a run that starts from it does."""
    model = onnxruntime.InferenceSession(load("run").export())
    rows = table(40, first_day=160)
    rows["day"] = rows["day"].astype("datetime64[s]")
    outputs = model.run(None, {x.name: rows[x.name].astype(float) for x in model.get_inputs()})
    overrides = ["model.weights=run", "epochs=1"]
    started = nirtrain.train(config, overrides=overrides, backend="numpy", threads=1)
    return [array.tolist() for array in outputs], (
        started.folder / "model.safetensors"
    ).read_bytes()


@pytest.mark.parametrize("task", ["threshold", "forecast"])
@pytest.mark.parametrize("diverges", [False, True])
def test_every_command_uses_the_finished_model_after_a_failed_extension(cli, task, diverges):
    steps = [{"after_epoch": 3, "lr": 1e38}]
    minibatch = {"size": 40, "schedule": {"type": "explicit", "steps": steps}}
    config = config_for(task, minibatch=minibatch)
    run = nirtrain.train(config, out="run", backend="numpy", threads=1)

    def everything():
        [report] = cli("report", "run", "--json", "--backend", "numpy", status=0).lines
        return answers("run"), exported_and_reused(config), report

    before = everything()
    with pytest.raises(RunError, match="diverged") if diverges else ctrl_c_in_call(2):
        run.resume(6)
    assert not run.finished
    assert everything() == before
    assert "the model that was finished" in cli("predict", "run", "new.csv", status=0).err


def test_a_damaged_model_is_mended_during_an_extension():
    run = nirtrain.train(config_for("threshold"), out="run", backend="numpy", threads=1)
    before, whole = answers("run"), Path("run/model.safetensors").read_bytes()
    with ctrl_c_in_call(3):
        run.resume(6)
    Path("run/model.safetensors").write_bytes(whole.replace(b'threshold\\":0', b'threshold\\":1'))
    assert Path("run/model.safetensors").read_bytes() != whole
    assert answers("run") == before
    with ctrl_c_in_call(0):
        run.resume()
    assert Path("run/model.safetensors").read_bytes() == whole
