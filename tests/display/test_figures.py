"""`report --figures`: each chart as a drawing, and as its numbers."""

import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from nirtrain.training.trainer import Trainer
from tests.portable import IS_WINDOWS

pytest.importorskip("matplotlib")
pytest.importorskip("jinja2")

NUMPY = "--backend", "numpy"
HALVES = {"type": "step", "every": 0.5, "factor": 1.5, "ramp": 0.3}
PLATEAU = {"type": "plateau", "patience": 1, "factor": 1.5}
SCHEDULES = {
    "wsd": {"epochs": None, "steps": 13, "lr": {"base": 0.03, "schedule": "wsd", "noise": 0.2}},
    "ramps": {"minibatch": {"size": 5, "schedule": HALVES}},
    "plateau": {"lr": {"base": 0.5, "schedule": PLATEAU}, "validate_every": 2, "keep": "best"},
    "adaptive": {"minibatch": {"size": 2, "max": 30, "schedule": "adaptive"}, "validate_every": 70},
}


def column(name, key):
    with Path("figures", f"{name}.csv").open(encoding="utf-8") as file:
        return [row[key] for row in csv.DictReader(file)]


def numbers(name, key):
    return [float(text) for text in column(name, key)]


def texts(name):
    drawing = ElementTree.parse(Path("figures", f"{name}.svg"))
    return [each.text.strip() for each in drawing.iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("name", SCHEDULES)
def test_the_drawn_rates_and_sizes_are_those_that_training_used(
    cli, write_config, monkeypatch, name
):
    from matplotlib.axes import Axes

    rates, sizes, drawn, train, step = [], [], [], Trainer.train, Axes.step

    def watched(self, position, size, some, *more):
        rates.extend(some)
        sizes.extend([size] * len(some))
        return train(self, position, size, some, *more)

    monkeypatch.setattr(Trainer, "train", watched)
    monkeypatch.setattr(Axes, "step", lambda *a, **k: drawn.append(a[2][1:]) or step(*a, **k))
    cli("train", write_config(**SCHEDULES[name]), *NUMPY, status=0)
    cli("resume", *(("--steps", 29) if name == "wsd" else ("--epochs", 4)), status=0)
    cli("report", "--figures", "figures", *NUMPY, status=0)
    assert len(set(rates)) > 1
    assert numbers("learning-rate", "learning rate") == rates == drawn[0].tolist()
    assert numbers("batch-size", "batch size")[: len(sizes)] == sizes
    assert column("batch-size", "curve").count("batch size") == len(sizes)
    assert "learning rate" in texts("learning-rate")


def test_lines_stand_in_for_steps_that_were_not_recorded(cli, write_config):
    config = write_config(lr={"base": 0.1, "schedule": {"type": "exp", "target_factor": 9}})
    lines = cli("train", config, "--out", "run", "--json", *NUMPY, status=0).lines
    Path("run/steps.bin").unlink()
    cli("resume", "--epochs", 4, status=0)
    cli("report", "--figures", "figures", *NUMPY, status=0)
    assert numbers("learning-rate", "learning rate")[:15:5] == [line["lr"] for line in lines]
    assert numbers("batch-size", "batch size")[15:] == [16, 16, 16, 16, 8]


def test_seeds_give_a_mean_and_a_band_and_a_collapse_is_off_the_scale(cli, write_config):
    grid = "--vary", "lr=0.02,0.03,0.04", "--seeds", 2, "--threads", 1
    rows = cli("sweep", write_config(), *grid, "--out=s", "--json", *NUMPY, status=0).lines[0][
        "rows"
    ]
    for rank, row in enumerate(rows):
        for seed, run in enumerate(row["runs"]):
            path = Path("s", run["folder"], "metrics.jsonl")
            scores = 0.9 + 0.01 * np.arange(3) + 0.004 * seed - [0, 0.01, 0.8][rank]
            lines = zip(map(json.loads, path.read_text().splitlines()), scores, strict=True)
            path.write_text("".join(json.dumps(a | {"val_accuracy": b}) + "\n" for a, b in lines))
    cli("report", "s", "--figures", "figures", status=0)
    first = [
        numbers("validation-accuracy", k)[0] for k in ("lowest", "validation accuracy", "highest")
    ]
    assert first == pytest.approx([0.9, 0.902, 0.904])
    shown = texts("validation-accuracy")
    assert min(float(text[:-1]) for text in shown if text.endswith("%")) > 88
    assert f"{rows[2]['settings']['lr']} (off the scale)" in shown
    assert "lowest to highest seed" in shown


def test_the_kept_epoch_is_marked_and_the_rate_axis_is_logarithmic(cli, write_config):
    lr = {"base": 0.1, "schedule": {"type": "exp", "target_factor": 1000}}
    cli("train", write_config(lr=lr, keep="best"), *NUMPY, status=0)
    [found] = cli("report", "--figures", "figures", "--json", *NUMPY, status=0).lines
    assert f"kept: epoch {found['kept']['epoch']}" in texts("loss")
    assert {"0.001", "0.01", "0.1"} <= set(texts("learning-rate"))


def test_runs_are_compared_by_epochs_updates_and_samples(cli, write_config):
    lines = cli("train", write_config(), "--out", "a", "--json", *NUMPY, status=0).lines
    cli("train", write_config(validate_every=1), "--out", "b", *NUMPY, status=0)
    cli("report", "a", "b", "--figures", "figures", status=0)
    losses = [line["train_loss"] for line in lines]
    assert numbers("training-loss-by-epoch", "training loss") == pytest.approx(losses * 2)
    assert numbers("training-loss-by-epoch", "epoch") == [1, 2, 3] * 2
    assert numbers("training-loss-by-samples", "samples")[:3] == [72, 144, 216]
    assert numbers("training-loss", "updates")[:3] == [5, 10, 15]


def test_a_runs_name_stays_text(cli, write_config):
    # Windows allows no backslash, bracket or escape character in a name.
    names = ("=1+$^{$&lt;", "_日本\u202e") if IS_WINDOWS else ("=1+$\\frac{$<b>", "_日本\x1b")
    spelt = "_日本\\u202e" if IS_WINDOWS else "_日本\\x1b"
    for name in names:
        cli("train", write_config(), "--out", name, *NUMPY, status=0)
    cli("report", *names, "--figures", "figures", status=0)
    assert {names[0], spelt} < {*texts("validation-loss")}
    assert {*column("validation-loss", "curve")} == {f"'{names[0]}", spelt}


def test_only_its_own_files_are_replaced(cli, write_config):
    cli("train", write_config(), *NUMPY, status=0)
    report = "report", "--figures", "figures", *NUMPY
    [found] = cli(*report, "--json", status=0).lines
    assert {Path(name) for name in found["figures"]} == {*Path("figures").glob("*.svg")}
    cli(*report, status=0)
    Path("figures/loss.csv").write_text("mine")
    assert "--figures" in cli(*report, status=2).err
    assert Path("figures/loss.csv").read_text() == "mine"
    cli(*report, "--force", status=0)


def test_any_names_of_targets_give_a_file_for_each_chart_inside_the_folder(cli, table_config):
    names = ["a/../../../out", 'b\\c:*?"<>|.', "Price", "PRICE", "price 2", "価" * 120, "価" * 121]
    x = np.random.default_rng(0).normal(size=(1 + len(names), 40))
    columns = dict(zip(["x", *names], x, strict=True))
    cli("train", table_config(columns, ["dense"], {"target": names}, epochs=1), *NUMPY, status=0)
    [found] = cli("report", "--figures", "paper/figures", "--json", *NUMPY, status=0).lines
    drawings = list(Path().rglob("*.svg"))
    assert {path.parent for path in drawings} == {Path("paper/figures")}
    charts = Path(found["report"]).read_text(encoding="utf-8").count("<svg")
    assert len({path.name.lower() for path in drawings}) == charts
    stems = {path.stem.removeprefix("predicted-against-true-") for path in drawings}
    assert stems > {"a-out", "b-c", "price", "price-2", "price-2-2", "価" * 25, "価" * 25 + "-2"}
