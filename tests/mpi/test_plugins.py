"""Every rank runs the files of `--plugin`."""

import json

from tests.plugins.conftest import MINE


def test_two_ranks_train_and_resume_with_plugins(launcher):
    (launcher.folder / "mine.py").write_text(MINE, "utf-8")
    changes = "--set model.layers.2=rms_norm --set loss=focal --set measure_norms=true"
    commands = {
        "train": (f"train smooth.yaml --plugin mine.py {changes} --out plugged", None),
        "resume": ("resume plugged --epochs 3 --plugin mine.py", None),
        "eval": ("eval plugged --plugin mine.py", None),
    }
    for name, (first, second) in launcher.results(2, commands).items():
        assert (first.status, second.status) == (0, 0), (name, first.err)
    last = (launcher.folder / "plugged/metrics.jsonl").read_text("utf-8").splitlines()[-1]
    assert json.loads(last)["norms"]["layers.2.weight"]["update"] > 0
