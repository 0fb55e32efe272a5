"""Rounded products, on every back end, against float64 products of the rounded factors."""

import hashlib
import re

import numpy as np
import pytest

from nirtrain.backends.cpu.code import Floats, source_of
from nirtrain.backends.special import bfloat16
from nirtrain.backends.window import POINT
from tests.backends.passes import Pass, assert_close, floats
from tests.backends.test_windows import convolved, window_over

ROUNDINGS = [
    (1 + 2**-8, 1),  # ties go to the even neighbour
    (1 + 3 * 2**-8, 1 + 2**-6),
    (-1 - 2**-8 - 2**-23, -1 - 2**-7),
    (2**-56, 2**-56),
    (2**-56 - 2**-80, 0),
    (-1e-40, 0),
    (3.39e38, 2**127 * (2 - 2**-7)),
    (3.4e38, np.inf),
    (-np.inf, -np.inf),
    (np.nan, np.nan),
]


def test_rounding(backend):
    """Of each factor, in either half of a pair."""
    given, expected = np.array(ROUNDINGS, float).T
    for place in 0, 1:
        one, run = np.eye(2)[place], Pass(backend, len(given))
        numbers = np.where(one, given[:, None], 0)
        factors = (
            (numbers[:, None, None], one[:, None]),
            (np.tile(one, (len(given), 1, 1, 1)), numbers.T),
        )
        left, right = run.run(
            *(
                run.ops.conv(run.tensor(x), run.matrix(w, is_rounded=True), None, POINT)
                for x, w in factors
            )
        )
        np.testing.assert_array_equal(left.ravel(), expected)
        np.testing.assert_array_equal(right[0].ravel(), expected)


def test_a_load_between_two_floats_declares_its_true_alignment():
    def kernel(code, x: Floats):
        x[0] = x.moved(-2)[16] + x.moved(-2).spread(1) + x.moved(8)[0]

    loads = re.findall(r"load [^,]*float.*align (\d+)", source_of("kernel", kernel, {}))
    assert loads == ["2", "2", "4"]


def test_a_nan_with_any_bits_stays_one():
    nans = np.array([0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF], np.uint32).view(np.float32)
    assert np.isnan(bfloat16(nans)).all()


@pytest.mark.parametrize("is_fixed", [False, True])
@pytest.mark.parametrize(
    ("shape", "filters", "options"),
    [
        ((1, 1, 1), 1, {"size": 1}),
        ((1, 1, 75), 70, {"size": 1}),
        ((3, 2, 32), 17, {"size": 1}),
        ((7, 6, 3), 20, {"size": 3, "stride": 2, "padding": 1}),
        ((5, 4, 18), 5, {"size": 2, "stride": 2}),
    ],
)
def test_convolution(backend, shape, filters, options, is_fixed):
    run, x, window = Pass(backend, 3), floats(3, *shape), window_over(shape, **options)
    weight, bias = floats(window.area * shape[2], filters), floats(1, filters)
    matrix = run.matrix(weight, is_rounded=True, forms={} if is_fixed else None)
    inputs = run.gathered(x.astype(np.float32)), run.tensor(x)
    for y in run.run(*(run.ops.conv(each, matrix, run.matrix(bias), window) for each in inputs)):
        assert_close(y, convolved(bfloat16(x), bfloat16(weight), y, window)[0] + bias)


def check_dense(backend, samples, channels, filters, accumulate=False):
    run, weight = Pass(backend, samples, accumulate), floats(channels, filters)
    x, dy = floats(samples, 1, 1, channels), floats(samples, 1, 1, filters, seed=1)
    matrix, gradient = run.matrix(weight, is_rounded=True), run.matrix(np.ones_like(weight))
    found = run.run(
        run.ops.conv(run.tensor(x), matrix, None, POINT),
        run.ops.conv_gradients(run.tensor(x), run.tensor(dy), matrix, POINT, gradient, True),
        gradient,
    )
    y, dx, dw = convolved(*map(bfloat16, (x, weight, dy)), POINT)
    for pair in zip(found, (y, dx, dw + accumulate), strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("sizes", [(1, 3, 2), (5, 33, 131), (8, 70, 16)])
def test_dense_gradients(backend, sizes):
    check_dense(backend, *sizes)


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("sizes", [(131, 2101, 150), (2051, 40, 30), (7, 130, 2100)])
def test_large_dense_gradients(sizes, accumulate):
    check_dense("compiled", *sizes, accumulate)


def extremes_digest():
    """Of products whose factors, biases and sums lie about the least and the largest floats."""
    chance, found = np.random.default_rng(0), []
    for power in -140, -70, -56, 0, 62, 125:

        def numbers(*shape, power=power):
            with np.errstate(over="ignore"):
                scale = 2.0 ** (power + chance.integers(-3, 3, shape))
                return (chance.standard_normal(shape) * scale).astype(np.float32)

        x, weight, run = numbers(200, 1, 1, 5), numbers(5, 70), Pass("compiled", 200)
        x[:4, 0, 0, 1], weight[2, :2] = (np.inf, -np.inf, np.nan, 0), (np.inf, np.nan)
        bias = run.matrix(numbers(1, 70, power=min(2 * power - 16, 120)))
        [y] = run.run(run.ops.conv(run.tensor(x), run.matrix(weight, is_rounded=True), bias, POINT))
        assert np.isnan(y[2]).all() and np.isnan(y[..., 1]).all()
        found.append(np.where(np.isnan(y), np.nan, y).tobytes())
    return hashlib.sha256(b"".join(found)).hexdigest()
