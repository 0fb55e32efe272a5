"""Products in integers, against the `numpy` back end and against float64."""

import hashlib
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from nirtrain.backends.integers import UsualInput, in_words, rounded_weight
from nirtrain.backends.window import POINT
from tests.backends.passes import Pass, assert_close, floats
from tests.backends.test_windows import convolved, window_over

CASES = [
    ((1, 1, 1), 1, {"size": 1}),
    ((5, 7, 75), 70, {"size": 1}),
    ((6, 5, 24), 17, {"size": 1, "stride": 2}),
    ((2, 3, 1100), 130, {"size": 1}),
    ((15, 14, 3), 64, {"size": 7, "stride": 2, "padding": 3}),
    ((7, 6, 32), 40, {"size": 3, "padding": 1}),
    ((8, 5, 18), 5, {"size": 3, "stride": 2}),
]
EVERY_CASE = pytest.mark.parametrize(("shape", "filters", "options"), CASES)


def usual(channels):
    return UsualInput(floats(channels) / 4, 1 + floats(channels, seed=1) ** 2)


def in_integers(backend, x, weight, bias, window, threads=2):
    """Return the convolution of an input that was just gathered, and of one that a layer made."""
    run = Pass(backend, len(x), threads=threads)
    matrix = run.matrix(weight, forms={}, usual_input=usual(x.shape[3]))
    inputs = run.gathered(x.astype(np.float32)), run.tensor(x)
    return run.run(*(run.ops.conv(each, matrix, run.matrix(bias), window) for each in inputs))


def example(shape, filters, options):
    window = window_over(shape, **options)
    return floats(3, *shape), floats(window.area * shape[2], filters), floats(1, filters), window


@EVERY_CASE
def test_compiled_agrees_with_numpy_and_both_are_near_the_true_product(shape, filters, options):
    x, weight, bias, window = example(shape, filters, options)
    expected, _ = in_integers("numpy", x, weight, bias, window)
    for y in in_integers("compiled", x, weight, bias, window):
        assert_close(y, expected)
    exact = convolved(x, weight, expected, window)[0]
    assert np.linalg.norm(expected - bias - exact) < 0.03 * np.linalg.norm(exact)


@EVERY_CASE
def test_a_picture_does_not_depend_on_its_batch(shape, filters, options):
    x, *rest = example(shape, filters, options)
    x[0] *= 1000
    x[2, 0, 0, 0] = np.nan
    together = in_integers("compiled", x, *rest, threads=1)
    for alone, y in zip(in_integers("compiled", x[1:2], *rest), together, strict=True):
        np.testing.assert_array_equal(alone[0], y[1])


@pytest.mark.parametrize("backend", ["numpy", "compiled"])
@pytest.mark.parametrize("size", [1, 3])
def test_what_is_not_finite_reaches_the_output_and_zeros_give_the_bias(backend, size):
    _, weight, bias, window = example((3, 3, 20), 20, {"size": size})
    x = floats(5, 3, 3, 20)
    x[:4, 0, 0, 19] = np.nan, -np.nan, np.inf, -np.inf
    x[4] = 0
    y, _ = in_integers(backend, x, weight, bias, window)
    assert np.isnan(y[:4, 0, 0]).all()
    assert_close(y[4, 0, 0], rounded_weight(weight, bias, usual(20), window).bias)


def worst_case():
    """Inputs at the top of their range, and columns whose weights are all alike."""
    channels = 256
    x = np.ones((2, 2, 2, channels))
    weight = np.ones((channels, 1)) * [1, -1, 0.37]
    run = Pass("compiled", 2)
    matrix = run.matrix(weight, forms={}, usual_input=UsualInput(x[0, 0, 0] * 0, x[0, 0, 0]))
    [y] = run.run(run.ops.conv(run.tensor(x), matrix, None, window_over(x.shape[1:], size=1)))
    np.testing.assert_allclose(y, x @ weight, rtol=0.01)
    return y


def test_no_sum_of_16_bits_can_overflow():
    weight = np.abs(floats(400, 300)) ** np.linspace(0, 3, 300) * np.resize([1, -1], 300)
    values = rounded_weight(weight, None, usual(400), POINT).values.astype(int)
    sums = in_words(values, POINT).reshape(-1, 4, 2, 2, 300).sum(axis=(1, 3))
    assert 245 * 127 < np.abs(sums).max() * 127 < 2**15


def test_a_loud_channel_does_not_drown_the_others():
    loudness = np.where(np.arange(64) == 5, 300.0, 1.0)
    x, weight = floats(2, 4, 4, 64) * loudness, floats(64, 32) / loudness[:, None]
    run = Pass("compiled", 2)
    matrix = run.matrix(weight, forms={}, usual_input=UsualInput(0 * loudness, loudness**2))
    [y] = run.run(run.ops.conv(run.tensor(x), matrix, None, window_over(x.shape[1:], size=1)))
    assert np.linalg.norm(y - x @ weight) < 0.03 * np.linalg.norm(x @ weight)


def integer_digest():
    outputs = [y for case in CASES for y in in_integers("compiled", *example(*case))]
    return hashlib.sha256(b"".join(y.tobytes() for y in [*outputs, worst_case()])).hexdigest()


FEATURES = {
    "AVX-512": ["avx2", "fma", "avx512f", "avx512bw"],
    "AVX-VNNI": ["avx2", "fma", "avxvnni"],
    "AVX2": ["avx2", "fma"],
    "plain": ["fma"],
}


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names x86 features")
@pytest.mark.parametrize("name", FEATURES)
def test_the_same_bytes_with_each_instruction_set(name):
    from nirtrain.backends.cpu.target import has_feature

    if not all(map(has_feature, FEATURES[name])):
        pytest.skip(f"this CPU lacks {name}")
    features = ",".join(f"+{feature}" for feature in FEATURES[name])
    script = (
        "from dataclasses import replace\n"
        "from nirtrain.backends.cpu import target\n"
        f"target.TARGET = replace(target.TARGET, name='x86-64', features='{features}')\n"
        "target.SUMS_IN_REGISTERS = 25 if target.has_feature('avx512f') else 6\n"
        "from tests.backends.test_int8 import integer_digest\n"
        "print(integer_digest())"
    )
    command = [sys.executable, "-c", script]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[2])
    assert printed.decode().strip() == integer_digest()
