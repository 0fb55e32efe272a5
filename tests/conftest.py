"""Fixtures for running commands in-process, each test in a working directory of its own."""

import json
import signal
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import yaml

from nirtrain.cli import run_command
from tests.backends.conftest import backend, gpu, simulator  # noqa: F401
from tests.tables import table_config  # noqa: F401

MOST_TEST_PROCESSES = 8


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config):
    """Run the whole suite on all cores, unless `-n` says otherwise. Named tests get one process."""
    if not config.pluginmanager.hasplugin("xdist") or hasattr(config, "workerinput"):
        return
    is_whole_suite = not config.option.file_or_dir
    if is_whole_suite and config.option.numprocesses is None:
        config.option.numprocesses = "auto"
        config.option.maxprocesses = MOST_TEST_PROCESSES
    if config.option.numprocesses and config.option.dist == "no":
        # Neighbouring tests stay in one process, where they share their fixtures.
        config.option.dist = "worksteal"


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        """Standard output, as one JSON value on each line."""
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parent.parent


@pytest.fixture(scope="session", autouse=True)
def state_of_its_own(tmp_path_factory):
    """Keeps the receipts of `predict`, and decoded pictures, out of the user's home."""
    with pytest.MonkeyPatch.context() as patch:
        state = tmp_path_factory.mktemp("state")
        patch.setenv("XDG_STATE_HOME", str(state))
        # Windows has no such variable.
        patch.setattr("nirtrain.jobs.predict.output.user_state_path", lambda name: state / name)
        pictures = tmp_path_factory.mktemp("cache")
        patch.setattr("nirtrain.data.cache.folder", lambda: pictures)
        yield


@pytest.fixture(autouse=True)
def hear_ctrl_c():
    """A shell starts its background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """`cli("train", path)` runs in `tmp_path`; with `status=N` it also asserts the exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=None):
        capsys.readouterr()
        result = Result(run_command([str(part) for part in arguments]), *capsys.readouterr())
        assert status in (None, result.status), result.err
        return result

    return run


@pytest.fixture
def write_config(tmp_path):
    """Writes small.yaml, with the given keys changed, for 90 6x6 images of three classes."""
    chance = np.random.default_rng(0)
    for name, count in ("train", 90), ("test", 30):
        labels = np.arange(count) % 3
        images = chance.integers(0, 160, (count, 6, 6), np.uint8)
        images[np.arange(count), 2 * labels] += 90
        np.savez(tmp_path / f"{name}.npz", x=images, y=labels)

    def write(data=None, **changes):
        config = {
            "epochs": 3,
            "data": {"train": "train.npz", "test": "test.npz", "validation": 0.2} | (data or {}),
            "model": {"layers": [{"type": "dense", "units": 8}, "relu", "dense"]},
            "lr": 0.03,
            "minibatch": 16,
        }
        path = tmp_path / "small.yaml"
        path.write_text(yaml.safe_dump(config | changes), "utf-8")
        return path

    return write


@pytest.fixture
def write(tmp_path):
    def write_file(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture(scope="session")
def penguins(repository):
    return (repository / "data/fixtures/penguins.csv").read_text("utf-8")
