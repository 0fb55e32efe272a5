"""A command on a plain table imports nothing that only another command or feature needs."""

import subprocess
import sys

import pytest

LIST_MODULES = """
import sys
from nirtrain.cli import run_command

assert run_command(sys.argv[1:]) == 0
print("\\nimported", *sys.modules)
"""

NUMPY = "--backend", "numpy"
COMMANDS = {
    "init": ["table.csv", "--out", "table.yaml"],
    "train": ["table.yaml", "--set", "epochs=1", "--out", "run", *NUMPY],
    "eval": ["run", "--data", "table.csv", *NUMPY],
    "predict": ["run", "table.csv", *NUMPY],
}

NEVER_NEEDED = {
    "PIL",
    "pandas",
    "pyarrow.compute",
    "nirtrain.config.explain",
    "nirtrain.data.series.features",
    "nirtrain.data.series.training",
    "nirtrain.model.backbone",
    "nirtrain.nn.pretrained",
    "nirtrain.runs.migration",
}
TRAINING = {"filelock", "nirtrain.training.fit", "nirtrain.training.state"}
NOT_NEEDED_BY = {
    "init": TRAINING | {"nirtrain.graph.ops", "nirtrain.metrics.scores"},
    "train": set(),
    "eval": TRAINING | {"nirtrain.jobs.compare"},
    "predict": TRAINING | {"rich", "nirtrain.data.dataset", "nirtrain.metrics.scores"},
}


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    """Run the commands in order, each in a new process, and return the modules of each."""
    folder = tmp_path_factory.mktemp("start_up")
    rows = [f"{n * 37 % 101 / 4},kind {n % 7},{'yes' if n % 3 else 'no'}" for n in range(100)]
    (folder / "table.csv").write_text("\n".join(["size,kind,label", *rows]), encoding="utf-8")
    modules = {}
    for name, arguments in COMMANDS.items():
        command = sys.executable, "-c", LIST_MODULES, name, *arguments
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        modules[name] = set(done.stdout.rpartition("\nimported")[2].split())
    return modules


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_imports_only_what_it_needs(imported, command):
    assert "nirtrain.data.read.text" in imported[command]
    unneeded = imported[command] & (NEVER_NEEDED | NOT_NEEDED_BY[command])
    assert unneeded == set()
