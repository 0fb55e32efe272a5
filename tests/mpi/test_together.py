"""Several processes under a real launcher give what one does, and fail as one does."""

import json
import re
import signal
from contextlib import chdir

import numpy as np
import pytest

from nirtrain.cli import run_command
from nirtrain.model.weights import read_tensors
from nirtrain.runs.folder import RunFolder

SMOOTH = "train smooth.yaml --json"
TABLE = "train table.yaml --json --backend numpy"
SWEEP = "sweep table.yaml --json --backend numpy --vary lr.base=0.01,0.03,1e30 --seeds 2"
ENDLESS = f"{SWEEP} --set epochs=100000 --vary minibatch.size=8 --out"

FAILURES = {
    "memory": (f"{TABLE} --out memory", "memory", 1, "on rank 1 (", "out of memory"),
    "bug": (f"{TABLE} --out bug", "bug", 1, "on rank 2 (", "ZeroDivisionError: a bug"),
    "disk": (f"{TABLE} --out disk", "disk", 1, "error: Disk full"),
    "diverged": (f"{TABLE} --set lr.base=1e30 --out diverged", None, 1, "error: training diverged"),
    "config": (f"{TABLE} --set epoch=1", None, 2, 'did you mean "epochs"'),
    "usage": ("train --bogus", None, 2, "No such option"),
    "taken": (f"{TABLE} --out table-3", None, 2, "already holds a run"),
    "no run": ("resume nowhere", None, 2, "no such run"),
    "gate": ("eval table-3 --backend numpy --max-rmse 1", None, 1, "is above --max-rmse"),
    "commands": (f"{TABLE} --set seed={{rank}}", None, 2, "different commands", "NIRTRAIN_MPI=0"),
    "weights": (TABLE, "weights", 2, "ranks 0 and 2 start from different weights"),
    "trial": (f"{ENDLESS} failed-sweep", "memory", 1, "on rank 1 (", "out of memory"),
}
ON_THREE = {
    "smooth": (f"{SMOOTH} --out smooth-3", None),
    "again": (f"{SMOOTH} --out smooth-3-again", None),
    "table": (f"{TABLE} --out table-3", None),
    "elsewhere": (f"{TABLE} --out elsewhere", "elsewhere"),
    "eval": ("eval smooth-1 --json", None),
    "sweep": (f"{SWEEP} --out sweep-3", None),
    "sweep again": (f"{SWEEP} --out sweep-3", None),
    "plan": ("plan table.yaml --json", None),
    "python": ("python table.yaml", None),
    "interrupt": (f"{SMOOTH} --out interrupted", "interrupt"),
    "resume": ("resume interrupted", None),
    "early interrupt": (f"{TABLE} --out never", "early interrupt"),
    "interrupted sweep": (f"{ENDLESS} interrupted-sweep", "interrupt"),
} | {name: case[:2] for name, case in FAILURES.items()}


@pytest.fixture(scope="module")
def folder(launcher):
    """With what one process makes of the same commands."""
    with chdir(launcher.folder):
        for line in f"{SMOOTH} --out smooth-1", f"{TABLE} --out table-1", f"{SWEEP} --out sweep-1":
            assert run_command(line.split()) == 0
    return launcher.folder


@pytest.fixture(scope="module")
def three(launcher, folder):
    return launcher.results(3, ON_THREE)


@pytest.fixture(scope="module")
def killed(launcher, folder):
    """Two ranks finish one run, and one of them is killed in the next."""
    commands = {
        "smooth": (f"{SMOOTH} --out smooth-2", None),
        "killed": (f"{SMOOTH} --set checkpoint_seconds=0.001 --out killed", "kill"),
    }
    return launcher.job(2, commands)


def model_bytes(run):
    return (run / "model.safetensors").read_bytes()


def assert_agree(run, alone):
    ours, theirs = (read_tensors(path / "model.safetensors") for path in (run, alone))
    assert ours.keys() == theirs.keys()
    for name in theirs:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=1e-5, err_msg=name)
    for line, expected in zip(RunFolder(run).history(), RunFolder(alone).history(), strict=True):
        assert line | {"seconds": 0} == pytest.approx(expected | {"seconds": 0}, rel=1e-5)


def test_one_two_and_three_ranks_agree(folder, killed, three):
    assert_agree(folder / "smooth-2", folder / "smooth-1")
    assert_agree(folder / "smooth-3", folder / "smooth-1")
    assert "3 ranks of" in three["smooth"][0].err


def test_the_same_number_of_ranks_gives_the_same_bytes(folder, three):
    assert model_bytes(folder / "smooth-3") == model_bytes(folder / "smooth-3-again")


def test_regression_clipping_micro_batches_and_the_noise_scale_agree(folder, three):
    assert_agree(folder / "table-3", folder / "table-1")
    assert RunFolder(folder / "table-3").history()[0]["noise_scale"] > 0


def test_a_gradient_can_be_summed_through_a_copy(folder, three):
    assert model_bytes(folder / "elsewhere") == model_bytes(folder / "table-3")


def test_idle_ranks_are_reported_once(three):
    [notice] = [line for line in three["smooth"][0].err.splitlines() if "idle" in line]
    assert "batches of 11 leave 1 of 3 ranks idle" in notice
    assert "groups of 6" in notice
    assert "idle" not in three["table"][0].err


def test_only_the_first_rank_prints(three):
    assert len(three["smooth"][0].out.splitlines()) == 2
    assert len(three["plan"][0].out.splitlines()) >= 1
    for name, (_, *others) in three.items():
        assert name == "python" or not any(rank.out or rank.err for rank in others), name


def test_shared_evaluation_is_that_of_one_process(folder, three, cli):
    [alone] = cli("eval", folder / "smooth-1", "--json", status=0).lines
    assert json.loads(three["eval"][0].out) | {"run": ""} == alone | {"run": ""}


def test_the_python_api_trains_one_run(folder, three):
    assert [rank.out for rank in three["python"]] == ["table-1\n"] * 3
    assert [path.name for path in (folder / "runs").iterdir()] == ["table-1"]
    assert model_bytes(folder / "runs/table-1") == model_bytes(folder / "table-3")


def test_a_sweep_is_that_of_one_process_and_is_not_repeated(folder, three):
    rankings = ((folder / f"sweep-{ranks}/sweep.json").read_text() for ranks in (1, 3))
    assert len({re.sub('"seconds": .*', "", ranking) for ranking in rankings}) == 1
    assert three["sweep again"][0].out == three["sweep"][0].out
    assert "Skipping 6 of 6 trials" in three["sweep again"][0].err


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_ends_every_rank_with_one_message(three, name):
    _, _, status, *phrases = FAILURES[name]
    assert [rank.status for rank in three[name]] == [status] * 3
    message = three[name][0].err
    assert message.lower().count("error: ") == 1 + (name == "bug")
    assert all(phrase in message for phrase in phrases), message


def test_a_divergence_is_recorded(folder, three):
    assert RunFolder(folder / "diverged").record().state == "diverged"


def test_a_signal_to_one_rank_stops_all_and_changes_nothing(folder, three):
    assert [rank.status for rank in three["interrupt"]] == [130] * 3
    assert "Stopped and saved after step" in three["interrupt"][0].err
    assert "resumed after step" in three["resume"][0].err
    assert model_bytes(folder / "interrupted") == model_bytes(folder / "smooth-3")


def test_a_signal_before_training_leaves_nothing(folder, three):
    assert [rank.status for rank in three["early interrupt"]] == [130] * 3
    assert not (folder / "never").exists()


def test_a_signal_to_one_rank_saves_the_trials_of_all(folder, three):
    assert [rank.status for rank in three["interrupted sweep"]] == [130] * 3
    assert "run the same command to resume" in three["interrupted sweep"][0].err
    trials = [RunFolder(path) for path in (folder / "interrupted-sweep").iterdir()]
    assert len(trials) == 3
    assert all(trial.checkpoint() for trial in trials)


def test_a_killed_rank_ends_the_job_and_one_process_finishes_it(folder, killed, cli):
    assert killed.status != 0
    assert RunFolder(folder / "killed").record().state == "unfinished"
    assert "resumed after step" in cli("resume", folder / "killed", status=0).err
    assert_agree(folder / "killed", folder / "smooth-1")


def test_a_signal_to_the_launcher_saves_the_run(launcher, folder):
    words = f"-m nirtrain {TABLE} --set epochs=100000 --out ended".split()
    process = launcher.start(2, *words)
    first_epoch = process.stdout.readline()
    process.send_signal(signal.SIGTERM)
    done = launcher.finish(process)
    assert json.loads(first_epoch)["epoch"] == 1
    assert done.err.count("Stopped and saved") == 1
    assert RunFolder(folder / "ended").checkpoint().snapshot.state.steps > 0
