"""Ranks weigh, calibrate and choose a threshold as one process does, stopped or not."""

import json
from contextlib import chdir

import numpy as np
import pytest
import yaml

from nirtrain.cli import run_command

CASES = {
    "threshold": {"metric": "f1", "data": {"target": "sold"}},
    "intervals": {"loss": "quantile", "data": {"target": "price", "target_scale": "log"}},
    "refit": {"loss": "quantile", "data": {"target": "price", "time": "a"}},
    "forecast": {
        "loss": "quantile",
        "minibatch": 512,
        "data": {"target": "price", "time": "year", "series": "shop", "horizon": 3},
    },
}


@pytest.fixture(scope="module")
def results(launcher):
    chance = np.random.default_rng(0)
    a, b, c = chance.normal(size=(3, 900))
    columns = a, chance.integers(1, 9, 900), a + b > 1.5, np.exp(a + c)
    path = launcher.folder / "sales.csv"
    columns += np.arange(900) % 30, 1990 + np.arange(900) // 30
    header = "a,w,sold,price,shop,year"
    np.savetxt(path, np.transpose(columns), "%.6g", ",", header=header, comments="")
    commands = {}
    for name, config in CASES.items():
        data = config["data"] | {"train": "sales.csv", "weight": "w", "validation": 0.4}
        usual = {"epochs": 3, "model": {"layers": ["dense"]}, "lr": 0.02, "minibatch": 17}
        (launcher.folder / f"{name}.yaml").write_text(
            yaml.safe_dump(usual | config | {"data": data})
        )
        with chdir(launcher.folder):
            assert run_command(["train", f"{name}.yaml", "--out", f"{name}-1"]) == 0
        commands |= {
            name: (f"train {name}.yaml --out {name}-2", None),
            f"stop {name}": (f"train {name}.yaml --out {name}-resumed", "interrupt"),
            f"resume {name}": (f"resume {name}-resumed", None),
        }
    return launcher.results(2, commands)


@pytest.mark.parametrize("name", CASES)
def test_two_ranks_decide_as_one(launcher, results, name):
    assert [results[f"{step}{name}"][0].status for step in ("", "stop ", "resume ")] == [0, 130, 0]
    folders = [launcher.folder / f"{name}-{kind}" for kind in (1, 2, "resumed")]
    one, two, resumed = (json.loads((f / "run.json").read_text())["decision"] for f in folders)
    assert two == resumed and (
        two["threshold"] or any(two["quantile_shifts"]) or two["stretch"] != 1
    )
    for key in one:
        assert two[key] == pytest.approx(one[key], abs=1e-4)
    assert len({(folder / "model.safetensors").read_bytes() for folder in folders[1:]}) == 1
