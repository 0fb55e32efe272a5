"""Each guide works as printed, on the bundled data alone.

A block with a title is saved as that file. `sh` blocks run in a shell, and `python` blocks in one
namespace. Each line of a `text` block must be in the output of the block before, numbers aside.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.portable import IS_WINDOWS

REPOSITORY = Path(__file__).parents[2]
GUIDES = sorted((REPOSITORY / "docs/guides").glob("*.md"))
README = REPOSITORY / "README.md"
ENGINE = REPOSITORY / "docs/engine.md"
BLOCK = re.compile(r'^```(\w*)(?: title="(.*?)")?\n(.*?)^```', re.M | re.S)
EXTRAS = {"report": ("jinja2", "matplotlib"), "export": ("onnx",), "sklearn": ("sklearn",)}
# The guide runs on this checkout and this interpreter, and installs nothing.
PRELUDE = """
python() { "$PYTHON" "$@"; }
nirtrain() { python -m nirtrain "$@"; }
pip() { :; }
"""


def outline(text):
    """Return the text's lines without their numbers, durations, hashes and alignment."""
    figure = r"\b[0-9a-f]{12}\b|\b\d+(\.\d+)?m?s\b|\d+(\.\d+)?(e-\d+)?"
    return {" ".join(re.sub(figure, "0", line).split()) for line in text.splitlines()}


def run_in_shell(block, folder):
    if IS_WINDOWS:
        pytest.skip("Windows has no bash")
    for extra in re.findall(r'pip install "\.\[(\w+)\]"', block):
        for module in EXTRAS[extra]:
            pytest.importorskip(module)
    paths = filter(None, [str(REPOSITORY), os.environ.get("PYTHONPATH")])
    settings = os.environ | {"PYTHON": sys.executable, "PYTHONPATH": os.pathsep.join(paths)}
    command = ["bash", "-euo", "pipefail", "-c", PRELUDE + block]
    done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert done.returncode == 0, f"{block}\n{output}"
    return output


def examples_of(page):
    text = page.read_text("utf-8")
    if page == README:  # its first commands run this suite, so .ci/readme checks those
        return text[text.index("## Train on your data") :]
    return text


@pytest.mark.parametrize("guide", [*GUIDES, README, ENGINE], ids=lambda path: path.stem)
def test_guide(guide, tmp_path, monkeypatch, capsys):
    for folder in "configs", "data/fixtures":
        shutil.copytree(REPOSITORY / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    blocks = BLOCK.findall(examples_of(guide))
    assert {"sh", "python"} & {language for language, _, _ in blocks}

    output = ""
    namespace = {}
    for language, title, block in blocks:
        if title:
            Path(title).write_text(block, "utf-8")
        elif language == "sh":
            output = run_in_shell(block, tmp_path)
        elif language == "python":
            exec(block, namespace)
            output = capsys.readouterr().out
        else:
            assert language == "text"
            assert outline(block) <= outline(output), output
