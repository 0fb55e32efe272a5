"""The same bytes on any thread count and CPU, and the same gradient for any micro-batch."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from nirtrain.backends.cpu.target import IS_X86
from tests.backends.test_bfloat16 import extremes_digest
from tests.backends.test_bins import binned_digest
from tests.models import conv, dense, distance, engine, flat, residual

# Direct, sparse, Winograd and grouped convolutions, and dense layers shared out in both ways.
EVERY_METHOD = [
    *(conv(32, 5, padding="same"), "relu", "max_pool"),
    residual(conv(32, 3, padding="same"), {"type": "batch_norm", "group": 8}, "gelu"),
    *(conv(32, 3, padding=2, dilation=2, groups=32), "layer_norm", conv(32, 1, groups=4)),
    *(conv(20, 3, stride=2), "relu", "max_pool", dense(300), "tanh", "dropout", "dense"),
]


def trained_digest(threads, calls=1):
    optimizer = {"type": "adam", "clip_norm": 1.0}
    made, _ = engine("compiled", EVERY_METHOD, (24, 24, 3), 90, 7, threads, optimizer=optimizer)
    for call in range(calls):
        steps = 4 // calls
        made.train(20 * steps * call, 20, np.full(steps, 0.01), steps * call)
    losses = made.train(80, 10, np.full(1, 0.01), 4).losses
    assert made.is_finite()
    return hashlib.sha256(flat(made.weights()).tobytes() + losses.tobytes()).hexdigest()


def rounded_digest(threads):
    layers = [conv(32, 3, stride=2), "relu", dense(301), "gelu", dense(99), "relu", "dense"]
    made, samples = engine("compiled", layers, (9, 9, 3), 303, 7, threads, precision="bfloat16")
    made.train(0, 101, np.full(3, 0.01), 0)
    outputs = made.infer(samples).outputs
    return hashlib.sha256(flat(made.weights()).tobytes() + outputs.tobytes()).hexdigest()


def every_digest():
    return trained_digest(2) + rounded_digest(2) + extremes_digest() + binned_digest(2)


def test_any_thread_count_and_any_cut_into_calls():
    cases = (1, 1), (2, 1), (2, 4), (3, 2), (8, 1), (17, 1)
    assert len({trained_digest(*case) for case in cases}) == 1
    assert len({rounded_digest(threads) for threads in (1, 2, 3, 17)}) == 1
    assert len({binned_digest(threads) for threads in (1, 2, 3, 17)}) == 1


@pytest.mark.skipif(not IS_X86, reason="names x86 features")
@pytest.mark.parametrize(
    "change",
    [
        pytest.param("", id="256-bit"),
        # x86 has no 128-bit target with a fused multiply-add, so the C library's stands in for it.
        pytest.param(
            "target.TARGET = replace(target.TARGET, name='nehalem', features='')", id="128-bit"
        ),
    ],
)
def test_any_vector_width(change):
    """The narrower CPUs also lack `vdpbf16ps`."""
    narrower = {
        "NIRTRAIN_CPU": "haswell",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    }
    script = (
        f"from dataclasses import replace; from nirtrain.backends.cpu import target; {change}\n"
        "from tests.backends.test_exactness import every_digest; print(every_digest())"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[2], env=os.environ | narrower
    )
    assert printed.decode().strip() == every_digest()


@pytest.mark.parametrize("backend", ["numpy", "compiled"])
@pytest.mark.parametrize(("position", "count"), [(0, 16), (16, 9)])
def test_micro_batches_give_the_whole_batch_gradient(backend, position, count):
    layers = [conv(6, 3), "relu", "max_pool", "dropout", dense(20), "tanh", "dense"]
    whole, *others = (
        engine(backend, layers, (8, 8, 1), 25, minibatch={"micro": micro})[0].gradient(
            position, count
        )
        for micro in (None, 1, 7)
    )
    assert max(distance(other, whole) for other in others) < 1e-5
