"""Each kind of schedule in a real run: `plan` foretells it, and `resume` changes no byte."""

import re
import signal
import sys
from pathlib import Path

import pytest

from benchmarks.reliability.kills import outcome
from nirtrain.training import pace
from nirtrain.training.trainer import Trainer

NUMPY = "--backend", "numpy"
HALVES = {"type": "step", "every": 0.5, "factor": 1.5, "ramp": 2}
CYCLED = {"type": "adam", "momentum_schedule": {"type": "one_cycle", "to": 0.5}}
CASES = {
    "steps": {"epochs": None, "steps": 13, "lr": {"base": 0.03, "schedule": "cosine"}},
    "fractions": {"minibatch": {"size": 6, "schedule": HALVES}},
    "momentum": {"optimizer": CYCLED},
    "wsd": {"lr": {"base": 0.03, "schedule": {"type": "wsd", "decay": 0.5}}},
    "muon": {"optimizer": "muon"},
    "average": {"average": 0.9},
    "noise": {"minibatch": {"size": 6, "measure_noise": True}},
}
GROWING = {"epochs": None, "steps": 60, "minibatch": {"size": 2, "max": 36, "schedule": "adaptive"}}


@pytest.fixture
def interrupted(cli, monkeypatch):
    """Runs a command, with a Ctrl-C during the given step."""

    def run(step, *arguments):
        def hooked(*given):
            if given[4] + 1 == step:
                signal.raise_signal(signal.SIGINT)
            return train(*given)

        train = Trainer.train
        with monkeypatch.context() as patch:
            patch.setattr(pace, "CALL_SECONDS", 0)
            patch.setattr(Trainer, "train", hooked)
            cli(*arguments, *NUMPY, status=130)

    return run


@pytest.mark.parametrize("name", CASES)
def test_plan_foretells_it_and_resume_is_exact(cli, write_config, interrupted, name):
    config = write_config(**CASES[name])
    trained = cli("train", config, "--out", "whole", "--json", *NUMPY, status=0).lines
    planned = cli("plan", config, "--json", status=0).lines
    assert all(a.items() <= b.items() for a, b in zip(planned, trained, strict=True))
    interrupted(7, "train", config, "--out", "broken")
    cli("resume", "broken", status=0)
    assert outcome(Path("broken")) == outcome(Path("whole"))
    cli("train", write_config(), "--out", "plain", *NUMPY, status=0)
    assert outcome(Path("plain")) != outcome(Path("whole"))


def test_a_budget_is_spent_whatever_adaptive_decides(cli, write_config, interrupted):
    config = write_config(**GROWING, lr=0.003)
    trained = cli("train", config, "--out", "whole", "--json", *NUMPY, status=0)
    assert sum(line["steps"] for line in trained.lines) == 60
    assert len(trained.lines) > len(cli("plan", config, "--json").lines)
    assert "Stopped early" not in trained.err
    interrupted(59, "train", config, "--out", "broken")
    cli("resume", "broken", status=0)
    assert outcome(Path("broken")) == outcome(Path("whole"))


def test_one_budget(cli, write_config):
    assert "`steps` takes its place" in cli("plan", write_config(steps=5), status=2).err
    assert "epochs: is missing" in cli("plan", write_config(epochs=None), status=2).err
    assert "7 steps in all" in cli("plan", write_config(), "--set", "steps=7", status=0).out


@pytest.mark.parametrize("budget", [{}, {"epochs": None, "steps": 15}])
def test_extending_wsd_goes_back_to_the_full_rate(cli, write_config, interrupted, budget):
    config = write_config(**CASES["wsd"], **budget)
    for name in "whole", "broken":
        cli("train", config, "--out", name, *NUMPY, status=0)
    result = cli("resume", "whole", "--epochs", 10, "--json", status=0)
    rates = [line["lr"] for line in result.lines]
    assert rates == pytest.approx([0.03, 0.03, 0.03, 0.024, 0.018, 0.012, 0.006])
    interrupted(33, "resume", "broken", "--epochs", 10)
    cli("resume", "broken", status=0)
    assert outcome(Path("broken")) == outcome(Path("whole"))


def test_plan_and_train_name_an_unused_change(cli, write_config):
    steps = [{"after_epoch": 2.5, "size": 8}, {"after_epoch": 3, "size": 32}]
    config = write_config(minibatch={"size": 16, "schedule": {"type": "explicit", "steps": steps}})
    for result in cli("plan", config, status=0), cli("train", config, *NUMPY, status=0):
        assert "minibatch.schedule.steps.1: the change after epoch 3 is never used" in result.err
        assert "steps.0" not in result.err
        assert "16>8" in result.out


def test_a_terminal_gets_about_a_screen(cli, write_config, monkeypatch):
    sizes = {
        "size": 16,
        "schedule": {"type": "explicit", "steps": [{"after_epoch": 22, "size": 8}]},
    }
    config = write_config(epochs=63, minibatch=sizes, keep="best", lr=0.3)

    def epochs(result):
        firsts = [row.split()[0] for row in result.out.splitlines()]
        return [int(first) for first in firsts if first.isdigit()]

    piped = cli("train", config, "--out", "piped", *NUMPY, status=0)
    assert epochs(piped) == list(range(1, 64))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = cli("train", config, "--out", "shown", *NUMPY, status=0)
    kept = int(shown.err.partition("Kept epoch ")[2].partition(",")[0])
    assert sorted(epochs(shown)) == sorted({1, *range(5, 61, 5), 23, 63, kept})
    assert f"Showing {len(epochs(shown))} of 63 rows" in shown.err
    assert "Showing" not in piped.err
    assert len(cli("train", config, "--json", *NUMPY, status=0).lines) == 63


def test_tables_fit_80_columns(cli, write_config, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    minibatch = {"size": 6, "schedule": HALVES, "measure_noise": True}
    config = write_config(optimizer=CYCLED, minibatch=minibatch, metric="f1", validate_every=4)
    varied = "--vary", "lr.schedule=cosine,{type: exp, target_factor: 10}", "--vary=lr.warmup=0.5"
    results = [
        cli("plan", config, status=0),
        cli("train", config, *NUMPY, status=0),
        cli("sweep", config, *varied, "--test", "--threads=1", *NUMPY, status=0),
    ]
    for result in results:
        rows = re.sub(r"\x1b\[\d*m", "", result.out).partition("\nTest ")[0].splitlines()
        assert max(map(len, rows)) <= 80
    assert "lr.schedule={type: exp, target_factor: 10} lr.warmup=0.5\n" in results[2].out
