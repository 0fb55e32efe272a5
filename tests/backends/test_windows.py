"""Convolutions and pools, on every back end, against their definitions in float64."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from nirtrain.backends.cpu.methods import Convolution
from nirtrain.backends.cpu.view import new_view
from nirtrain.backends.cpu.winograd_by_panel import PanelTiling
from nirtrain.backends.window import Window
from tests.backends.passes import Pass, assert_close, floats


def window_over(shape, size, stride=1, padding=0, dilation=1, groups=1):
    span = (size - 1) * dilation + 1
    height, width = ((side + 2 * padding - span) // stride + 1 for side in shape[:2])
    return Window(size, stride, height, width, padding, padding, dilation, groups)


def meetings(window, shape):
    """Each (tap, place, pixel) that lies inside the image, the last two as indices."""
    for y, x, row, column in np.ndindex(window.height, window.width, window.size, window.size):
        down = y * window.stride + row * window.dilation - window.top
        right = x * window.stride + column * window.dilation - window.left
        if 0 <= down < shape[0] and 0 <= right < shape[1]:
            yield row * window.size + column, np.s_[:, y, x], np.s_[:, down, right]


def convolved(x, weight, dy, window):
    """The output, and the gradients of the input and the weight."""
    taps = weight.reshape(window.area, -1, window.groups, weight.shape[1] // window.groups)
    x, dy = (values.reshape(*values.shape[:3], window.groups, -1) for values in (x, dy))
    y, dx, dw = map(np.zeros_like, (dy, x, taps))
    for tap, place, pixel in meetings(window, x.shape[1:]):
        y[place] += np.einsum("ngc,cgf->ngf", x[pixel], taps[tap])
        dx[pixel] += np.einsum("ngf,cgf->ngc", dy[place], taps[tap])
        dw[tap] += np.einsum("ngc,ngf->cgf", x[pixel], dy[place])
    return y.reshape(*y.shape[:3], -1), dx.reshape(*x.shape[:3], -1), dw.reshape(weight.shape)


def check_convolution(backend, shape, filters, window, samples=3, accumulate=False, threads=2):
    step, x = Pass(backend, samples, accumulate, threads), floats(samples, *shape)
    weight, bias = floats(window.area * shape[2] // window.groups, filters), floats(1, filters)
    dy = floats(samples, window.height, window.width, filters, seed=1)
    ops, matrix, gradient = step.ops, step.matrix(weight), step.matrix(np.ones_like(weight))
    operands = step.gathered(x.astype(np.float32)), step.tensor(dy), matrix, window
    results = step.run(
        ops.conv(operands[0], matrix, step.matrix(bias), window),
        ops.conv_gradients(step.tensor(x), *operands[1:], gradient, True),
        ops.conv_gradients(*operands, None, True),
        gradient,
    )
    y, dx, dw = convolved(x, weight, dy, window)
    for pair in zip(results, (y + bias, dx, dx, dw + accumulate), strict=True):
        assert_close(*pair)
    return results


CONVOLUTIONS = {
    "dense": ((1, 1, 21), 5, {"size": 1}),
    "dense in groups": ((1, 1, 12), 21, {"size": 1, "groups": 3}),
    "dilated": ((7, 6, 3), 5, {"size": 3, "padding": 2, "dilation": 2}),
    "dilated and strided": ((9, 8, 4), 17, {"size": 2, "stride": 2, "dilation": 3}),
    "depthwise": ((5, 6, 70), 70, {"size": 3, "padding": 1, "groups": 70}),
    "depthwise, strided": ((7, 6, 3), 3, {"size": 5, "stride": 2, "padding": 2, "groups": 3}),
    "depthwise, with gaps": ((8, 7, 18), 18, {"size": 2, "stride": 3, "groups": 18}),
    "depthwise, doubled": ((4, 5, 9), 18, {"size": 3, "padding": 1, "groups": 9}),
    "groups": ((6, 5, 20), 36, {"size": 3, "stride": 2, "padding": 2, "dilation": 2, "groups": 4}),
    "wide groups": ((2, 3, 38), 140, {"size": 2, "groups": 2}),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions(backend, name):
    shape, filters, options = CONVOLUTIONS[name]
    check_convolution(backend, shape, filters, window_over(shape, **options))


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_formula_that_follows_a_convolution(backend, name):
    shape, filters, options = CONVOLUTIONS[name]
    step, window, x = Pass(backend, 7), window_over(shape, **options), floats(7, *shape)
    weight, gain = floats(window.area * shape[2] // window.groups, filters), floats(1, filters)
    skipped = floats(7, window.height, window.width, filters, seed=1)
    operands = step.tensor(skipped), step.ops.vector(step.matrix(gain)), 0.3

    def formula(z, skipped, gain, least):
        return np.maximum(z * gain + skipped, least)

    product = step.tensor(x), step.matrix(weight), None, window
    [y] = step.run(step.ops.conv_then(*product, formula, *operands))
    assert_close(y, formula(convolved(x, weight, skipped, window)[0], skipped, gain, 0.3))


def test_kept_filters_follow_their_weight_when_they_are_remade():
    step, window, x = Pass("compiled", 5), window_over((8, 8), 3, padding=1), floats(5, 8, 8, 80)
    old, new = (floats(9 * 80, 90, seed=seed) for seed in (0, 1))
    matrix = replace(step.matrix(old), forms={})
    y = step.ops.conv(step.tensor(x), matrix, None, window)
    matrix.memory[:] = step.backend.pack(new)
    [form] = matrix.forms.values()
    form.remake()
    assert_close(*step.run(y), convolved(x, new, np.zeros(y.shape), window)[0])


def test_a_grouped_gradient_accumulates(backend):
    window = window_over((4, 4), 3, groups=4)
    check_convolution(backend, (4, 4, 4), 4, window, accumulate=True)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    sides=st.tuples(st.integers(1, 12), st.integers(1, 12)),
    geometry=st.tuples(st.integers(1, 4), st.integers(1, 3), st.integers(0, 3), st.integers(1, 3)),
    groups=st.sampled_from([1, 2, 5, 33]),
    members=st.tuples(*[st.sampled_from([1, 1, 3, 16])] * 2),
)
def test_any_convolution_on_a_cpu(sides, geometry, groups, members):
    window = window_over(sides, *geometry, groups)
    assume(window.height > 0 and window.width > 0)
    check_convolution("compiled", (*sides, groups * members[0]), groups * members[1], window)


def test_winograd_with_a_frozen_weight():
    check_convolution("compiled", (12, 13, 48), 40, window_over((12, 13), 3, padding=1))


@pytest.mark.parametrize("accumulate", [False, True])
def test_winograd_by_panel_on_any_thread_count(accumulate):
    shape, window = (7, 8, 150), window_over((7, 8), 3, padding=1)
    assert isinstance(Convolution(new_view(9, shape), 135, window).tiling(), PanelTiling)
    runs = [check_convolution("compiled", shape, 135, window, 9, accumulate, n) for n in (1, 2, 7)]
    assert len({b"".join(array.tobytes() for array in run) for run in runs}) == 1


@pytest.mark.parametrize("groups", [4, 72])
def test_groups_give_the_same_bytes_on_any_thread_count(groups):
    window = window_over((9, 9), 3, 2, 1, groups=groups)
    runs = [check_convolution("compiled", (9, 9, 72), 72, window, 41, threads=n) for n in (1, 2, 7)]
    assert len({b"".join(array.tobytes() for array in run) for run in runs}) == 1


@pytest.mark.parametrize(
    ("shape", "geometry"),
    [
        ((7, 6, 3), (3, 2, 1)),
        ((4, 5, 17), (2, 2, 1)),
        ((5, 5, 16), (2, 2, 0)),
        ((3, 4, 1), (5, 1, 2)),
        ((8, 7, 2), (2, 3, 1)),
        ((7, 8, 2), (2, 2, 1, 2)),
    ],
    ids=str,
)
def test_pools(backend, shape, geometry):
    """All values are negative, so that padding would win if it were zeros; some tie or are NaN."""
    step, window = Pass(backend, 3), window_over(shape, *geometry)
    x, dy = floats(3, *shape).round() - 9, floats(3, window.height, window.width, shape[2])
    x[0, 1, 1:3] = x[1, -1, -1] = np.nan
    ops, tensor, slopes = step.ops, step.tensor(x), step.tensor(dy)
    top, choice = ops.max_pool(tensor, window)
    gradients = [ops.pool_gradient(slopes, chosen, window, shape) for chosen in (choice, None)]
    totals = step.matrix(np.zeros((1, shape[2])))
    ops.column_sums(gradients[1], totals)
    maxima = ops.window_maxima(tensor, window)
    *results, maxima = step.run(
        top, choice, ops.avg_pool(tensor, window), *gradients, totals, maxima
    )
    np.testing.assert_array_equal(maxima, results[0])

    met = np.full((window.area, *dy.shape), -np.inf)
    for tap, place, pixel in meetings(window, shape):
        met[tap][place] = x[pixel]
    of_max, of_mean = np.zeros_like(x), np.zeros_like(x)
    for tap, place, pixel in meetings(window, shape):
        of_max[pixel] += (met.argmax(0)[place] == tap) * dy[place]
        of_mean[pixel] += dy[place] / window.area
    mean = np.where(met == -np.inf, 0, met).mean(0)
    expected = met.max(0), met.argmax(0), mean, of_max, of_mean, of_mean.sum((0, 1, 2))[None]
    for pair in zip(results, expected, strict=True):
        assert_close(*pair)
