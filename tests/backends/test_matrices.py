"""Each sample's own matrices, on every back end, against NumPy in float64."""

import pytest

from tests.backends.passes import Pass, assert_close, floats


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 128), (1, 17, 1), (5, 2, 33), (2, 32, 16)])
def test_swap(backend, shape, axis):
    x, run = floats(3, *shape), Pass(backend, 3)
    [y] = run.run(run.ops.swap(run.tensor(x), axis))
    assert (y == x.swapaxes(2, axis + 1)).all()


@pytest.mark.parametrize(
    "sizes", [(1, 1, 1, 1), (1, 1, 128, 3), (3, 13, 1, 16), (2, 7, 18, 81), (2, 2, 1100, 2)]
)
def test_matmul(backend, sizes):
    rows, m, k, n = sizes
    a, b, run = floats(5, rows, m, k), floats(5, rows, k, n, seed=1), Pass(backend, 5)
    [y] = run.run(run.ops.matmul(run.tensor(a), run.tensor(b)))
    assert_close(y, a @ b)
