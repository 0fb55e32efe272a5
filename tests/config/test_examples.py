"""Every bundled config plans, and those whose data is bundled train."""

import re
from pathlib import Path

import pytest

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.yaml"))
ON_FIXTURES = [path for path in CONFIGS if "../data/fixtures/" in path.read_text()]
PARAMETERS = {
    "ggml-mlp": "397,510",
    "ggml-cnn": "9,098",
    "keras-cnn": "34,826",
    "tensorsharp-mlp": "79,510",
}


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_it_plans(cli, repository, path):
    if path not in ON_FIXTURES:
        stand_in = f"{repository.as_posix()}/data/fixtures/tiny-mnist/"
        text = re.sub(r"\.\./data/(fashion-)?mnist/", stand_in, path.read_text())
        path = Path(path.name)
        path.write_text(text)
    shown = cli("plan", path, status=0).out
    assert PARAMETERS.get(path.stem, "steps in all") in shown


@pytest.mark.parametrize("path", ON_FIXTURES, ids=lambda path: path.stem)
def test_it_trains_as_planned(cli, path):
    planned = cli("plan", path, "--json", status=0).lines
    trained = cli("train", path, "--backend", "numpy", "--json", status=0).lines
    for plan, epoch in zip(planned, trained, strict=True):
        assert plan.items() <= epoch.items()
    assert trained[-1]["val_accuracy"] > 0.8
