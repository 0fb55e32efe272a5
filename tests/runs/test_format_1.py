"""Runs saved in format 1, which every version must evaluate and resume. Never rewrite them.

Their data is made up. The figures are those of unbroken runs by the version that saved them.
"""

import shutil
from pathlib import Path

import pytest

import nirtrain

NUMPY = "--backend", "numpy"


@pytest.fixture(autouse=True)
def runs(cli, repository):
    shutil.copytree(repository / "tests/runs/format-1", "elsewhere")


@pytest.mark.parametrize(
    ("name", "kept_epoch", "losses"),
    [
        ("finished", 3, [0.817217, 0.676245, 0.718268, 0.741965, 0.748875]),
        ("interrupted", 1, [1.063354, 1.038168, 1.029612, 1.081931]),
    ],
)
def test_it_is_evaluated_and_resumed(cli, name, kept_epoch, losses):
    run = Path("elsewhere", name)
    (scores,) = cli("eval", run, "--json", *NUMPY, status=0).lines
    assert scores["epoch"] == kept_epoch
    assert scores["loss"] == pytest.approx(losses[kept_epoch - 1], abs=1e-5)

    assert "resumed after" in cli("resume", run, "--epochs", len(losses), *NUMPY, status=0).err
    history = nirtrain.load(run).history
    assert [line["val_loss"] for line in history] == pytest.approx(losses, abs=1e-5)


def test_one_changed_digit_in_the_preprocessing_is_noticed(cli):
    path = Path("elsewhere/interrupted/run.json")
    path.write_text(path.read_text().replace("0.00392", "0.00492"))
    assert "run.json: damaged" in cli("eval", path.parent, *NUMPY, status=2).err
