"""Runs that move between back ends, memory, and what a machine without a usable GPU is told."""

import ctypes.util
import gc
import sys

import numpy as np
import pytest

from nirtrain.backends import open_backend
from nirtrain.errors import RunError
from tests.engine.models import distance, engine


def test_a_run_moves_between_back_ends(gpu, cli, write_config):
    config = write_config(optimizer="adam", minibatch=36)
    cli("train", config, "--backend", "numpy", "--out", "stays", status=0)
    cli("train", config, "--backend", "numpy", "--out", "moves", "--set", "epochs=1", status=0)
    for epochs, backend in (2, "cuda"), (3, "numpy"):
        cli("resume", "moves", "--epochs", epochs, "--backend", backend, status=0)
    expected, *others = (
        cli("eval", run, "--json", "--backend", backend, status=0).lines[0]
        for run, backend in (("stays", "numpy"), ("moves", "numpy"), ("moves", "cuda"))
    )
    for scores in others:
        assert scores["loss"] == pytest.approx(expected["loss"], rel=1e-4)
        assert scores["accuracy"] == expected["accuracy"]


def test_a_resumed_run_has_the_same_bytes(gpu, cli, write_config, tmp_path):
    config = write_config(optimizer="adam", minibatch=36, epochs=2)
    cli("train", config, "--backend", "cuda", "--out", "whole", status=0)
    cli("train", config, "--backend", "cuda", "--out", "cut", "--set", "epochs=1", status=0)
    cli("resume", "cut", "--epochs", 2, "--backend", "cuda", status=0)
    whole, cut = ((tmp_path / run / "model.safetensors").read_bytes() for run in ("whole", "cut"))
    assert whole == cut


def small(backend, count=12):
    return engine(backend, ["dense"], (1, 1, 5), count, classes=2, dtype="float64")


def test_a_data_set_larger_than_the_gpu_is_streamed(simulator, monkeypatch):
    gc.collect()
    room = 600_000
    monkeypatch.setattr(simulator, "capacity", sum(simulator.allocations.values()) + room)
    monkeypatch.setattr("nirtrain.backends.cuda.feeding.STAGE_BYTES", 2 * 4 * 40)
    weights = []
    for backend in "float64", "cuda":
        made, samples = small(backend, 15_500)
        made.train(15_000, 4, np.linspace(0.01, 0.05, 5), 0)
        weights.append(made.weights())
    assert samples.inputs.nbytes > room
    assert distance(weights[1], weights[0]) < 1e-5


def test_a_step_is_one_launch_and_memory_is_given_back(simulator):
    gc.collect()
    before, launches = set(simulator.allocations), simulator.launches
    made, samples = small("cuda")
    made.train(0, 4, np.full(3, 0.1), 0)
    assert simulator.launches == launches + 3
    assert made.backend.hold(samples.inputs) is made.backend.hold(samples.inputs)
    del made
    gc.collect()
    assert set(simulator.allocations) == before


def test_another_batch_size_reuses_the_kernels(simulator):
    made, _ = small("cuda")
    made.train(0, 5, np.full(1, 0.1), 0)
    loaded = len(simulator.ptx)
    made.train(5, 7, np.full(1, 0.1), 1)
    assert len(simulator.ptx) == loaded


def test_too_little_memory(simulator, cli, write_config, monkeypatch):
    gc.collect()
    monkeypatch.setattr(simulator, "capacity", sum(simulator.allocations.values()) + 1000)
    assert (
        "too little free memory" in cli("train", write_config(), "--backend", "cuda", status=1).err
    )


@pytest.mark.parametrize(
    ("call", "status", "results", "message"),
    [
        ("cuInit", "CUDA_ERROR_NO_DEVICE", (), "found no GPU"),
        ("cuInit", "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", (), "DRIVER_MISMATCH"),
        ("cuDriverGetVersion", "CUDA_SUCCESS", (11080,), "older than CUDA 12"),
        ("cuDeviceGetAttribute", "CUDA_SUCCESS", (6,), "compute capability 7.0"),
    ],
)
def test_an_unusable_gpu(simulator, cli, write_config, monkeypatch, call, status, results, message):
    answer = getattr(simulator.cu.CUresult, status), *results
    monkeypatch.setattr(simulator.module, call, lambda *arguments: answer)
    assert message in cli("train", write_config(), "--backend", "cuda", status=2).err


def test_a_fault_on_the_gpu_is_a_run_error(simulator, monkeypatch):
    backend = open_backend("cuda")
    answer = (simulator.cu.CUresult.CUDA_ERROR_ILLEGAL_ADDRESS,)
    monkeypatch.setattr(simulator.module, "cuMemcpyDtoH", lambda *arguments: answer)
    with pytest.raises(RunError, match="ILLEGAL_ADDRESS"):
        backend.read(backend.zeros(1))


def test_no_driver(simulator, cli, write_config, monkeypatch, tmp_path):
    """With the real bindings."""
    if ctypes.util.find_library("cuda") or ctypes.util.find_library("nvcuda"):
        pytest.skip("this machine has a driver")
    monkeypatch.setattr(simulator.module, "cuInit", simulator.cu.cuInit)
    assert "no NVIDIA driver" in cli("train", write_config(), "--backend", "cuda", status=2).err
    assert not (tmp_path / "runs").exists()


def test_no_extra(cli, write_config, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("nirtrain.backends.cuda")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "cuda", None)
    assert '".[cuda]"' in cli("train", write_config(), "--backend", "cuda", status=2).err
