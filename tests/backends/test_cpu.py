"""The CPU back end's machinery: its cache, threads, bounds checks and own mathematics."""

import os
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from llvmlite import binding

from nirtrain.backends import open_backend, special
from nirtrain.backends.base import Matrix
from nirtrain.backends.cpu import target
from nirtrain.backends.cpu.driver import CompiledProgram
from nirtrain.backends.window import Window
from nirtrain.errors import InputError
from nirtrain.graph.functions import FORMULAS
from tests.backends.passes import Pass, assert_close, floats
from tests.portable import not_on_windows

SHUFFLE = """
import numpy as np
from nirtrain.backends import open_backend
print(open_backend("compiled", notify=print).shuffled(np.arange(3), np.zeros(3, np.int64)))
"""


def test_the_cache_is_shared_reused_and_mended(tmp_path):
    def start():
        environment = os.environ | {"NIRTRAIN_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", SHUFFLE]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    def compiles(process):
        printed = process.communicate()[0]
        assert printed.endswith("[1 2 0]\n")
        return "Compiling" in printed

    assert any([compiles(process) for process in (start(), start())])  # noqa: C419
    for file in tmp_path.rglob("*.gz"):
        file.write_bytes(file.read_bytes()[:100])
    assert compiles(start())
    assert not compiles(start())


def test_a_kernel_that_would_overrun_its_buffer_is_never_run():
    backend = open_backend("compiled")
    ops = backend.recorder(2)
    x = ops.uniform(backend.zeros(2, np.uint32), 0, (4, 4, 16))
    ops.conv(x, Matrix(backend.zeros(100), 0, 16, 16), None, Window(1, 1, 4, 4))
    with pytest.raises(IndexError, match="product_kernel would reach"):
        ops.finish()

    ops = backend.recorder(2)
    ops.conv(
        ops.take(backend.zeros(5)), Matrix(backend.zeros(16), 0, 1, 16), None, Window(1, 1, 1, 1)
    )
    program = ops.finish()
    program.run(1, 2)
    with pytest.raises(IndexError, match="overrun"):
        program.run(2, 2)


def shared_out():
    """A pass that has run once, and is large enough for two threads."""
    step = Pass("compiled", 64)
    x = step.tensor(floats(64, 1, 1, 200))
    step.run(step.ops.conv(x, step.matrix(floats(200, 300)), None, Window(1, 1, 1, 1)))
    assert step.program.limits.shape[1] == 2
    return step


def test_many_threads_each_compile_load_and_run(tmp_path, monkeypatch):
    monkeypatch.setenv("NIRTRAIN_CACHE_DIR", str(tmp_path))
    together, x = threading.Barrier(8), floats(5, 1, 1, 20)

    def work(thread):
        for factor in 0.37, 0.38, 0.39 + thread:
            step = Pass("compiled", 5)
            y = step.ops.map(lambda x, factor=factor: x * factor, step.tensor(x))
            together.wait(60)
            assert_close(*step.run(y), x * factor)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert len(list(tmp_path.rglob("*.gz"))) >= 10


@not_on_windows("fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_workers_of_its_own():
    """Work queued for its parent's threads would never be taken, nor its memory freed."""
    step = shared_out()
    time.sleep(0.05)  # for the worker to go idle
    if not (child := os.fork()):
        try:
            step.program.run()
            watched, step.program = weakref.ref(step.program), None
            step.backend._workers.submit(int).result(timeout=10)
            os._exit(watched() is not None)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(not target.IS_X86, reason="names x86 features")
def test_a_cpu_is_judged_by_its_features_and_not_its_name(monkeypatch):
    monkeypatch.delenv("NIRTRAIN_CPU", raising=False)
    monkeypatch.setattr(binding, "get_host_cpu_name", lambda: "generic")
    assert "+fma" in target.chosen_target().features
    monkeypatch.setenv("NIRTRAIN_CPU", "pentium")
    with pytest.raises(InputError, match='can only be "haswell"'):
        target.chosen_target()
    monkeypatch.setattr(binding, "get_host_cpu_features", lambda: binding.FeatureMap(fma=False))
    with pytest.raises(InputError, match="fused multiply-add"):
        target.chosen_target()


def test_workers_finish_a_run_that_its_caller_leaves(monkeypatch):
    step = shared_out()
    work = CompiledProgram._work

    def interrupted(program, row, counters):
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        work(program, row, counters)

    monkeypatch.setattr(CompiledProgram, "_work", interrupted)
    with pytest.raises(KeyboardInterrupt):
        step.program.run()
    step.backend._workers.submit(int).result(timeout=60)


@pytest.mark.parametrize(
    ("formula", "inputs", "absolute"),
    [
        (special.exp, np.linspace(-59, 59, 4001), 0),
        (special.log, np.geomspace(1e-30, 1e30, 4001), 1e-7),
        (FORMULAS["sigmoid"], np.linspace(-200, 200, 4001), 1e-20),
        (FORMULAS["tanh"], np.sinh(np.linspace(-6, 6, 4001)), 1e-7),
        (lambda x: x * FORMULAS["normal_cdf"](x), np.linspace(-20, 20, 4001), 5e-7),
    ],
)
def test_our_own_functions_are_accurate(formula, inputs, absolute):
    inputs = np.append(inputs, np.nan).astype(np.float32)
    backend = open_backend("compiled")
    ops, results = backend.recorder(len(inputs)), backend.zeros((len(inputs), 1))
    ops.put(ops.map(formula, ops.take(inputs)), results)
    ops.finish().run()
    with np.errstate(invalid="ignore"):
        expected = formula(inputs.astype(np.float64))
    np.testing.assert_allclose(results[:, 0], expected, rtol=5e-7, atol=absolute)
