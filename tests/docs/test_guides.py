"""Each guide's commands work as printed, in a shell, on the bundled data alone."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
GUIDES = sorted((REPOSITORY / "docs/guides").glob("*.md"))
EXTRAS = {"report": ("jinja2", "matplotlib"), "export": ("onnx",)}
# The guide runs on this checkout and this interpreter, and installs nothing.
PRELUDE = """
python() { "$PYTHON" "$@"; }
nirtrain() { python -m nirtrain "$@"; }
pip() { :; }
"""


def outline(text):
    """Its lines without their numbers, hashes and alignment."""
    figure = r"\b[0-9a-f]{12}\b|\d+(\.\d+)?(e-\d+)?"
    return {" ".join(re.sub(figure, "0", line).split()) for line in text.splitlines()}


@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_guide(guide, tmp_path):
    for folder in "configs", "data/fixtures":
        shutil.copytree(REPOSITORY / folder, tmp_path / folder)
    paths = filter(None, [str(REPOSITORY), os.environ.get("PYTHONPATH")])
    settings = os.environ | {"PYTHON": sys.executable, "PYTHONPATH": os.pathsep.join(paths)}
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", guide.read_text("utf-8"), re.M | re.S)
    assert {"sh"} <= {language for language, _ in blocks} <= {"sh", "text"}

    output = ""
    for language, block in blocks:
        if language == "text":
            assert outline(block) <= outline(output), output
            continue
        for extra in re.findall(r'pip install "\.\[(\w+)\]"', block):
            for module in EXTRAS[extra]:
                pytest.importorskip(module)
        command = ["bash", "-euo", "pipefail", "-c", PRELUDE + block]
        done = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)
        output = done.stdout + done.stderr
        assert done.returncode == 0, f"{block}\n{output}"
