"""No command lets a name drive the terminal, or reorder a line."""

import re
from importlib.util import find_spec
from pathlib import Path

from rich.text import Text

from nirtrain.display.terminal import render
from nirtrain.progress import LoggedProgress
from tests.portable import IS_WINDOWS

ODD = "a\u202eb\u2066c\x1b[1md"
RAW = re.compile("[\u202e\u2066\x1b]")
# Windows allows no escape character in the name of a file.
ODD_NAME = ODD.replace("\x1b", "") if IS_WINDOWS else ODD
NUMPY = "--backend=numpy"


def test_every_command_spells_controls_out(cli):
    rows = "".join(f"{at},{ODD}{at % 3},{ODD}{at // 40}\n" for at in range(80))
    Path(table := f"{ODD_NAME}.csv").write_text(f"x,k{ODD},y{ODD}\n{rows}", "utf-8")
    config, run = f"{ODD_NAME}.yaml", f"--out={ODD_NAME}"
    commands = [
        ("init", table, f"--target=y{ODD}"),
        ("plan", config),
        ("train", config, run, "--set=epochs=2", NUMPY),
        ("resume",),
        ("eval", NUMPY),
        ("predict", table, f"--keep=k{ODD}", "--probabilities", NUMPY),
        ("sweep", config, f"{run}s", "--vary=epochs=1,2", "--threads=1", NUMPY),
        *([("export",)] if find_spec("onnx") else []),
        *([("report", NUMPY)] if find_spec("matplotlib") else []),
    ]
    mistakes = [
        (f"--{ODD}",),
        ("explain", "a", ODD),
        ("predict", ODD),
        ("plan", config, "--set", ODD),
    ]
    for command in commands + mistakes:
        result = cli(*command, status=0 if command in commands else 2)
        shown = result.out + result.err
        assert "\\u202e" in shown and not RAW.search(shown), command


def test_so_does_whatever_is_laid_out_or_logged(caplog):
    LoggedProgress().say(ODD)
    spelt = "a\\u202eb\\u2066c\\x1b[1md"
    assert render(Text(ODD), None) == spelt + "\n" and caplog.messages == [spelt]
