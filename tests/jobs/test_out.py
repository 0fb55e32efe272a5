"""What `--out` replaces, what it spares, and what it writes."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from pyarrow import parquet

import nirtrain
from nirtrain import files
from nirtrain.data import unlabelled
from nirtrain.errors import RunError
from tests.portable import not_on_windows

NUMPY = "--backend=numpy"
COMMANDS = {
    "out.csv": ("predict", "run", "table.csv", NUMPY),
    "out.parquet": ("predict", "run", "table.csv", NUMPY),
    "out.html": ("report", "run", NUMPY),
    "out.onnx": ("export", "run"),
}
OTHERS = {
    "out.csv": b"y\nup\ndown\n",  # the true labels, under the predictions' own header
    "out.parquet": b"PAR1",
    "out.html": b"<!DOCTYPE html>\n<title>My page</title>",
    "out.onnx": b"\x08\x08\x12\x07pytorch",
}


@pytest.fixture
def trained(cli, write_config):
    def train(target=lambda at: ("down", "up")[at > 19]):
        rows = "".join(f"{at / 4},{target(at)}\n" for at in range(40))
        Path("table.csv").write_text("x,y\n" + rows, "utf-8")
        config = write_config({"train": "table.csv", "test": None, "target": "y"})
        return nirtrain.train(config, out="run", backend="numpy")

    return train


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_replaces_only_its_own_file(cli, trained, name):
    if module := {"out.html": "matplotlib", "out.onnx": "onnx"}.get(name):
        pytest.importorskip(module)
    trained()
    out, command = Path(name), (*COMMANDS[name], "--out", name)
    out.write_bytes(OTHERS[name])
    out.chmod(0o640)
    mode = out.stat().st_mode
    assert f"{name} exists" in (error := cli(*command, status=2).err) and "--force" in error
    assert out.read_bytes() == OTHERS[name]
    cli(*command, "--force", status=0)
    cli(*command, status=0)
    assert out.read_bytes() != OTHERS[name] and out.stat().st_mode == mode


def test_predictions_are_replaced_until_someone_edits_them(cli, trained):
    trained()
    command = *COMMANDS["out.csv"], "--out=out.csv"
    cli(*command, status=0)
    cli(*command, "--probabilities", status=0)
    with Path("out.csv").open("a") as file:
        file.write("checked by Ann\n")
    cli(*command, status=2)
    assert "the data" in cli(*COMMANDS["out.csv"], "--out=table.csv", "--force", status=2).err


def test_init_replaces_a_config_only_by_force(cli):
    Path("penguins.yaml").write_text("edited")
    assert "--force" in cli("init", "--example=penguins", status=2).err
    cli("init", "--example=penguins", "--force", status=0)
    assert "epochs" in Path("penguins.yaml").read_text()


def test_parquet_has_types_and_leaves_text_alone(cli, trained, monkeypatch):
    run = trained(lambda at: ('=u"p', "y")[at > 19])
    keys = [None, None, "-kX9", "007", "=1+1", "a\u202eb", "9007199254740993"]
    rows = "".join(f"{key or ''},{at}\n" for at, key in enumerate(keys))
    Path("new.csv").write_text("key,x\n" + rows, "utf-8")
    monkeypatch.setattr(unlabelled, "MOST_ROWS", 2)
    command = "predict", "run", "new.csv", "--keep=key", "--probabilities", NUMPY
    cli(*command, "--out=out.parquet", status=0)
    table = parquet.read_table("out.parquet")
    assert table.column_names == ["key", "y", "confidence", '=u"p', "y (class)"]
    assert list(map(str, table.schema.types)) == 2 * ["string"] + 3 * ["float"]
    found_keys, labels, _, *probabilities = table.to_pydict().values()
    assert found_keys == keys and labels == run.predict("new.csv").tolist()
    assert np.array_equal(np.transpose(probabilities), run.predict("new.csv", True))
    text = cli(*command, status=0).out
    assert "'=1+1" in text and "a\\u202eb" in text
    printed = [line.split(",")[-1] for line in text.splitlines()[1:]]
    assert np.array_equal(np.array(printed, np.float32), probabilities[-1])


def test_a_value_is_printed_with_all_its_digits(cli, trained):
    run = trained(lambda at: 1_700_000_000 + 7.5 * at)
    printed = cli(*COMMANDS["out.csv"], status=0).out.split()[1:]
    assert list(map(float, printed)) == run.predict("table.csv").tolist()


def test_writers_of_one_file_do_not_mix(tmp_path):
    path, contents = tmp_path / ("n" * 255), [bytes([at]) * 100_000 for at in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(files.write_whole, [path] * 8, contents))
    assert path.read_bytes() in contents and list(tmp_path.iterdir()) == [path]


@not_on_windows("umask")
def test_a_new_file_follows_the_umask(trained):
    before = os.umask(0o027)
    try:
        folder = trained().folder
    finally:
        os.umask(before)
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.glob("[!.]*")} == {0o640}


def test_what_a_killed_writer_left_is_removed(trained):
    run = trained()
    for name in "checkpoint.safetensors", "model.onnx":
        (run.folder / f".{name}.x1.partial").mkdir()
        (run.folder / f".{name}.x1.partial/new").touch()
    run.resume(4)
    # An export takes no lock, so this one may be at work.
    assert [path.name for path in run.folder.glob("*.partial")] == [".model.onnx.x1.partial"]


@pytest.mark.parametrize("refusals", [2, 1000])
def test_a_reader_that_blocks_the_rename_is_waited_for(tmp_path, monkeypatch, refusals):
    """As on Windows."""
    replace, attempts = os.replace, []

    def blocked(source, target):
        attempts.append(source)
        if len(attempts) <= refusals:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    (path := tmp_path / "file").write_bytes(b"old")
    monkeypatch.setattr(os, "replace", blocked)
    monkeypatch.setattr(files, "SECONDS_FOR_READERS", 60 if refusals == 2 else 0.1)
    if refusals == 2:
        files.write_whole(path, b"new")
    else:
        with pytest.raises(RunError, match="Access is denied"):
            files.write_whole(path, b"new")
    assert path.read_bytes() == (b"new" if refusals == 2 else b"old")
