"""What only a real process shows: lost terminals and pipes, races, and caps on memory."""

import gzip
import json
import os
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from tests.portable import not_on_windows

NIRTRAIN = sys.executable, "-m", "nirtrain"
NUMPY = "--backend", "numpy"


def state(run):
    return json.loads((run / "run.json").read_text())["state"]


def test_two_at_once_with_nobody_reading_both_finish(write_config, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = *NIRTRAIN, "train", write_config(), *NUMPY
    pipes = {"stdout": writer, "stderr": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen(command, cwd=tmp_path, **pipes) for _ in range(2)]
    os.close(writer)
    for process in processes:
        assert "Error" not in process.communicate()[1]
        assert process.returncode == 0
    assert [state(tmp_path / f"runs/small-{number}") for number in (1, 2)] == ["finished"] * 2


@not_on_windows("pseudo-terminals or SIGHUP")
def test_a_closed_terminal_leaves_a_checkpoint(cli, write_config, tmp_path):
    terminal, device = os.openpty()
    process = subprocess.Popen(
        [*NIRTRAIN, "train", write_config(epochs=100_000), "--out", "run", *NUMPY],
        stdout=device,
        stderr=device,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )
    os.close(device)
    shown = b""
    while b"val loss" not in shown:
        shown += os.read(terminal, 1000)
    os.close(terminal)
    process.send_signal(signal.SIGHUP)
    assert process.wait() == 143
    assert "not finished: using epoch" in cli("eval", *NUMPY, status=0).err


CAPPED = """
import json, sys
from nirtrain.cli import run_command
for arguments in json.loads(sys.argv[1]):
    print(f"status {run_command(arguments)}", file=sys.stderr)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")
def test_input_past_a_limit_is_refused_under_caps_on_memory_and_time(cli, write_config):
    import resource

    config = str(write_config())
    Path("labels").write_bytes(struct.pack(">2I", 0x801, 2) + bytes([0, 1]))
    Path("terabytes").write_bytes(struct.pack(">4I", 0x803, 2**31, 2**10, 2**10))
    with Path("terabytes.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (2**31, 2**10)}
        np.lib.format.write_array_header_1_0(file, header)
    honest_header = gzip.compress(struct.pack(">4I", 0x803, 2**12, 2**10, 2**10))
    Path("bomb.gz").write_bytes(honest_header + gzip.compress(bytes(2**22)) * 2**10)
    aliases = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    Path("aliases.yaml").write_text("\n".join(["a0: &a0 [0]", *aliases]))
    tensor = {"dtype": "F32", "shape": [2**40], "data_offsets": [0, 2**42]}
    text = json.dumps({"layers.0.weight": tensor}).encode()
    Path("terabytes.safetensors").write_bytes(struct.pack("<Q", len(text)) + text)

    settings = {
        **{
            name: f"data.train={{inputs: {name}, labels: labels}}"
            for name in ("terabytes", "terabytes.npy", "bomb.gz")
        },
        "terabytes.safetensors": "model.weights=terabytes.safetensors",
        "limit": "model.layers.0.units=2000000000",
    }
    cases = {
        word: ["train", config, "--set", setting, *NUMPY] for word, setting in settings.items()
    }
    cases["aliases.yaml"] = ["train", "aliases.yaml"]

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    messages = subprocess.run(
        [sys.executable, "-c", CAPPED, json.dumps(list(cases.values()))],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=cap,
        capture_output=True,
        text=True,
    ).stderr
    *refusals, rest = messages.split("status 2\n")
    assert (len(refusals), rest) == (len(cases), ""), messages
    for word, refusal in zip(cases, refusals, strict=True):
        assert word in refusal


def test_help_and_a_config_error_import_nothing_heavy(tmp_path):
    (tmp_path / "bad.yaml").write_text("epoch: 3")
    script = CAPPED + "print(*sys.modules)"
    commands = json.dumps([["--help"], ["train", "bad.yaml"]])
    done = subprocess.run(
        [sys.executable, "-c", script, commands], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stderr.endswith("status 2\n")
    assert not {"numpy", "llvmlite", "rich", "pyarrow", "PIL"} & set(done.stdout.split())


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_the_workers_of_a_sweep_save_and_stop_when_it_ends(write_config, tmp_path, end):
    # The first trial shows the pace, and the other two go to workers.
    code = "import nirtrain.jobs.sweep.search as s; s.WORTH_WORKERS_SECONDS = 0; "
    command = sys.executable, "-c", code + "from nirtrain.cli import main; main()", "sweep"
    grid = write_config(), "--vary=epochs=1,99999,100000", "--threads=2", "--out=grid"
    process = subprocess.Popen([*command, *grid], cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    while sum(path.stat().st_size > 0 for path in tmp_path.glob("grid/*/metrics.jsonl")) < 3:
        assert process.poll() is None
        time.sleep(0.02)
    getattr(process, end)()
    # The pipe stays open for as long as any worker lives.
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert len(list(tmp_path.glob("grid/*/checkpoint.safetensors"))) == 3
