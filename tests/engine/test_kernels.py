"""The machinery of the compiled back end: its cache, its bounds checks, its own mathematics."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest

from nirtrain.backends import open_backend, special
from nirtrain.backends.base import Matrix
from nirtrain.backends.compiled import compiler, loader
from nirtrain.backends.compiled.driver import CompiledProgram
from nirtrain.backends.window import Window
from nirtrain.nn import activation
from tests.engine.models import dense, engine

SHUFFLE = """
import sys
import numpy as np
from nirtrain.backends import open_backend
print(open_backend("compiled", notify=print).shuffled(np.arange(3), np.zeros(3, np.int64)))
print("numba" in sys.modules)
"""


def test_the_cache_is_shared_reused_and_mended(tmp_path):
    def start():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", SHUFFLE]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    def compiles(process):
        printed = process.communicate()[0]
        assert printed.endswith(f"[1 2 0]\n{'Compiling' in printed}\n")
        return "Compiling" in printed

    assert any([compiles(process) for process in (start(), start())])  # noqa: C419
    for file in tmp_path.rglob("*.gz"):
        file.write_bytes(file.read_bytes()[:100])
    assert compiles(start())
    assert not compiles(start())


@pytest.mark.parametrize("kernel", ["replay", "shuffle", "argmax", "count_equal", "sum_channels"])
def test_scalar_kernels_load_without_numba(kernel):
    assert compiler.portable_code(compiler.compile_kernel(kernel, ()))


def test_a_changed_formula_gets_a_new_kernel(tmp_path, monkeypatch):
    names = set()
    for version in "12":
        source = tmp_path / f"{version}.py"
        source.write_text(version)
        monkeypatch.setattr(activation, "__file__", str(source))
        names.add(loader.recipe(print, (("formula", activation.relu),)))
    assert len(names) == 2


def test_a_kernel_that_would_overrun_its_buffer_is_never_run():
    backend = open_backend("compiled")
    ops = backend.recorder(2)
    x = ops.uniform(backend.zeros(2, np.uint32), 0, (4, 4, 16))
    ops.max_pool(x, Window(size=2, stride=2, height=3, width=2))
    with pytest.raises(IndexError, match="pool_kernel would reach"):
        ops.finish()

    ops = backend.recorder(2)
    ops.conv(
        ops.take(backend.zeros(5)), Matrix(backend.zeros(16), 0, 1, 16), None, Window(1, 1, 1, 1)
    )
    program = ops.finish()
    program.run(1, 2)
    with pytest.raises(IndexError, match="overrun"):
        program.run(2, 2)


def test_workers_finish_a_run_that_its_caller_leaves(monkeypatch):
    made, samples = engine("compiled", [dense(300), "tanh", "dense"], (1, 1, 200), threads=2)
    work = CompiledProgram._work

    def interrupted(program, row, counters):
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        work(program, row, counters)

    monkeypatch.setattr(CompiledProgram, "_work", interrupted)
    with pytest.raises(KeyboardInterrupt):
        made.infer(samples)
    made.backend._workers.submit(int).result(timeout=60)


def exp(x):
    return special.exp(x)


def log(x):
    return special.log(x)


@pytest.mark.parametrize(
    ("formula", "inputs", "absolute"),
    [
        (exp, np.linspace(-59, 59, 4001), 0),
        (log, np.geomspace(1e-30, 1e30, 4001), 1e-7),
        (activation.sigmoid, np.linspace(-200, 200, 4001), 1e-20),
        (activation.tanh, np.sinh(np.linspace(-6, 6, 4001)), 1e-7),
        (activation.gelu, np.linspace(-20, 20, 4001), 5e-7),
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
