"""Lines of scores by the step, and budgets of steps that are extended."""

import signal
from pathlib import Path

import numpy as np
import pytest

import nirtrain
from benchmarks.reliability.kills import outcome
from nirtrain.runs.finished import read_model
from nirtrain.training import members, pace
from nirtrain.training.trainer import Trainer

NUMPY = "--backend", "numpy"
COSINE = {"base": 0.03, "schedule": "cosine", "noise": 0.1}
CASES = {
    "adaptive": {"epochs": 5, "minibatch": {"size": 4, "max": 30, "schedule": "adaptive"}},
    "replace_decay": {
        "lr": COSINE,
        "minibatch": {"size": 4, "max": 30, "schedule": "replace_decay"},
    },
    "steps": {"epochs": None, "steps": 23, "lr": COSINE, "average": 0.9},
    "folds": {"folds": 3, "data": {"augment": {"shift": 1}}, "minibatch": 8},
}
ACTING = {
    "epochs": 40,
    "validate_every": 2,
    "lr": {"base": 0.3, "schedule": {"type": "plateau", "patience": 1, "factor": 1.1}},
    "early_stopping": {"patience": 3},
}


@pytest.mark.parametrize("every", [1, 7, 40, 1000])
@pytest.mark.parametrize("name", CASES)
def test_it_changes_no_weight(cli, write_config, name, every):
    cli("train", write_config(**CASES[name]), "--out", "plain", *NUMPY, status=0)
    config = write_config(**CASES[name], validate_every=every)
    cli("train", config, "--out", "run", *NUMPY, status=0)
    (weights, lines), (expected, epochs) = outcome(Path("run")), outcome(Path("plain"))
    assert weights == expected
    end = epochs[-1]["step"]
    assert [line["step"] for line in lines] == [*range(every, end, every), end]
    assert lines[-1]["val_loss"] == epochs[-1]["val_loss"]
    totals = [sum(x["train_loss"] * x["samples"] for x in each) for each in (lines, epochs)]
    assert totals[0] == pytest.approx(totals[1])
    if name != "adaptive":
        planned = cli("plan", config, "--json", status=0).lines
        assert all(a.items() <= b.items() for a, b in zip(planned, lines, strict=True))


@pytest.mark.parametrize("step", [1, 5, 7, 10])
@pytest.mark.parametrize(
    "settings", [*(each | {"validate_every": 7} for each in CASES.values()), ACTING]
)
def test_resumed_is_unbroken(cli, write_config, monkeypatch, settings, step):
    config, train = write_config(**settings), Trainer.train
    cli("train", config, "--out", "whole", *NUMPY, status=0)

    def interrupted(*given):
        if given[4] + 1 == step:
            monkeypatch.setattr(Trainer, "train", train)
            signal.raise_signal(signal.SIGINT)
        return train(*given)

    for module in pace, members:
        monkeypatch.setattr(module, "CALL_SECONDS", 0)
    monkeypatch.setattr(Trainer, "train", interrupted)
    cli("train", config, "--out", "run", *NUMPY, status=130)
    cli("resume", status=0)
    assert outcome(Path("run")) == outcome(Path("whole"))
    assert Path("run/steps.bin").read_bytes() == Path("whole/steps.bin").read_bytes()


def test_the_best_weights_early_stopping_and_plateau_follow_it(cli, write_config):
    result = cli("train", write_config(**ACTING), "--out", "run", "--json", *NUMPY, status=0)
    losses = [line["val_loss"] for line in result.lines]
    best = int(np.argmin(losses))
    assert len(losses) == best + 4
    assert f"Kept step {2 * best + 2}," in result.err and "for 3 validations" in result.err
    drops = np.cumsum([False, *(np.diff(np.minimum.accumulate(losses)) == 0)])
    assert [line["lr"] for line in result.lines[1:]] == pytest.approx(0.3 / 1.1 ** drops[:-1])
    assert "stopped early" in cli("resume", "--epochs", 50, status=0).err

    cut_short = ACTING | {"epochs": None, "steps": 2 * best + 2, "early_stopping": None}
    cli("train", write_config(**cut_short), "--out", "short", *NUMPY, status=0)
    # The files differ in their metadata, which says at which step each run ended.
    short, short_finish = read_model(Path("short/model.safetensors"))
    kept, kept_finish = read_model(Path("run/model.safetensors"))
    np.testing.assert_equal(dict(short), dict(kept))
    assert short_finish.calibrations == kept_finish.calibrations


def test_a_lucky_batch_does_not_make_a_collapse(cli, write_config):
    cli("train", write_config(lr=1e-9, minibatch=1, validate_every=1), *NUMPY, status=0)


@pytest.mark.parametrize("more", [{}, {"validate_every": 4}, {"folds": 2}])
def test_a_larger_budget_goes_on_within_the_epoch(cli, write_config, more):
    for name, steps in ("long", 19), ("short", 7):
        cli("train", write_config(epochs=None, steps=steps, **more), "--out", name, *NUMPY)
    assert "--steps 14" in cli("resume", status=0).err
    assert "from 7" in cli("resume", "--steps", 6, status=2).err
    assert "not both" in cli("resume", "--steps", 9, "--epochs", 9, status=2).err
    cli("resume", "--steps", 8, status=0)
    assert nirtrain.load("short").resume(steps=19).history[-1]["step"] == 19
    assert outcome(Path("short"))[0] == outcome(Path("long"))[0]


def test_a_run_of_epochs_takes_no_budget(cli, write_config):
    cli("train", write_config(), *NUMPY, status=0)
    assert "extend it with --epochs" in cli("resume", "--steps", 99, status=2).err


@pytest.mark.parametrize("schedule", ["cosine", "one_cycle", "wsd"])
@pytest.mark.parametrize(("unit", "short", "long"), [("epochs", 2, 6), ("steps", 13, 40)])
def test_a_spent_schedule_is_stretched(cli, write_config, schedule, unit, short, long):
    lr = {"base": 0.03, "schedule": schedule}
    longer = cli("plan", write_config(**{"epochs": None, unit: long}, lr=lr), "--json").lines
    cli("train", write_config(**{"epochs": None, unit: short}, lr=lr), *NUMPY, status=0)
    added = cli("resume", f"--{unit}", long, "--json", status=0).lines
    assert [line["lr_end"] for line in added] == [line["lr_end"] for line in longer[2:]]


def test_growth_in_place_of_decay_spends_a_larger_budget(cli, write_config):
    config = write_config(**CASES["replace_decay"], epochs=None, steps=20)
    cli("train", config, *NUMPY, status=0)
    added = cli("resume", "--steps", 70, "--json", status=0).lines
    assert sum(line["steps"] for line in added) == 50 and added[-1]["step"] == 70


@pytest.mark.parametrize(
    ("schedule", "advice"),
    [("cosine", "extend it further"), ({"type": "drop", "after_epochs": [1, 2, 3]}, "; start a")],
)
def test_an_extension_that_would_learn_nothing_is_refused(cli, write_config, schedule, advice):
    cli("train", write_config(epochs=30, lr={"schedule": schedule}), "--out=run", *NUMPY, status=0)
    before = Path("run/run.json").read_bytes()
    assert advice in cli("resume", "--epochs", 31, status=2).err
    assert Path("run/run.json").read_bytes() == before
