"""Muon (Jordan et al. 2024): a matrix moves along its momentum with every singular value near 1.

The Newton-Schulz iteration X <- X (a + b R + c R^2), with R = X'X, is run on R alone, whose
size is that of X's shorter side. The product Q of its factors is applied to X once, at the end.
The back end does the products, so that they give the same bytes on every CPU.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Backend, Images, Matrix, Program, Recorder, Tensor
from nirtrain.backends.window import POINT
from nirtrain.optim.base import Optimizer, flushed

ITERATIONS = 5
A, B, C = 3.4445, -4.7750, 2.0315
SMALLEST_NORM = 1e-7

ADAM_RMS = 0.2
"""The size of AdamW's updates. Muon's are scaled to it, so one rate serves (Liu et al. 2025)."""


def gather_momentum(
    total: Any, velocity: Any, direction: Any, scale: Any, momentum: Any
) -> tuple[Any, Any]:
    """Return the new velocity, and the direction of Nesterov's momentum."""
    gradient = total * scale
    velocity = flushed(gradient + momentum * (velocity - gradient))
    direction = gradient + momentum * (velocity - gradient)
    return velocity, np.where(np.abs(direction) < 1e-17, 0, direction)  # it will be squared


def descend(
    move: Any, weight: Any, velocity: Any, scale: Any, decay: Any, rate: Any, momentum: Any
) -> tuple[Any, Any]:
    return weight * (1 - rate * decay) - rate * move, velocity


class Muon(Optimizer):
    """Muon's last step. Its rule takes the result of `Orthogonalizing` in place of the gradient."""

    def __init__(self) -> None:
        self.rule = descend
        self.state_names = ("velocity",)
        self.settings = ()

    def per_step(
        self, rates: NDArray[np.float64], momenta: NDArray[np.float64], steps: NDArray[np.int64]
    ) -> list[Any]:
        return [rates, momenta]


class Orthogonalizing(Program):
    """Writes the orthogonalized `x` to `result`.

    That takes several passes, as a pass cannot read a matrix that it writes.
    """

    def __init__(self, backend: Backend, x: Matrix, result: Matrix) -> None:
        side = min(x.rows, x.columns)
        ones = backend.hold(np.eye(side, dtype=np.float32).reshape(side, 1, 1, side))
        order = backend.zeros(side, np.int64)
        backend.write(order, np.arange(side))
        identity = Images(ones, order, np.zeros(side, np.float32), np.ones(side, np.float32))
        size = backend.packed_size(side, side)
        now = [Matrix(backend.zeros(size), 0, side, side) for _ in "RQ"]
        later = [Matrix(backend.zeros(size), 0, side, side) for _ in "RQ"]
        self._memory = identity, now, later  # a device's passes do not keep it alive

        phases: list[Callable[[_Algebra], None]] = [partial(_begin, x, now)]
        for _ in range(ITERATIONS - 1):
            phases.append(partial(_iterate, now, later))
            now, later = later, now
        phases.append(partial(_finish, x, now, result))
        self._passes = []
        for phase in phases:
            recorder = backend.recorder(side)
            phase(_Algebra(recorder, recorder.gather(identity)))
            self._passes.append(recorder.finish())

    def run(self, position: int = 0, repeats: int = 1) -> None:
        for each in self._passes:
            each.run()


class _Algebra:
    """Matrix products, as those of dense layers. A tensor has a sample for each row."""

    def __init__(self, recorder: Recorder, identity: Tensor) -> None:
        self.recorder = recorder
        self.identity = identity

    def times(self, left: Tensor, right: Matrix) -> Tensor:
        return self.recorder.conv(left, right, None, POINT)

    def times_transposed(self, left: Tensor, right: Matrix) -> Tensor:
        each_row = self.recorder.sum_channels(self.identity)
        unread = self.recorder.map(lambda x: x, each_row, shape=(1, 1, right.rows))
        return self.recorder.conv_gradients(unread, left, right, POINT, None, True)

    def store(self, transposed: Tensor, right: Tensor, target: Matrix) -> None:
        self.recorder.conv_gradients(transposed, right, target, POINT, target, False)

    def wide(self, x: Matrix) -> Tensor:
        """Return X or its transpose, whichever has the fewer rows."""
        if x.rows >= x.columns:
            return self.times_transposed(self.identity, x)
        return self.times(self.identity, x)

    def factor(self, gram: Matrix) -> Tensor:
        once = self.times(self.identity, gram)
        twice = self.times(once, gram)
        return self.recorder.map(
            lambda i, r, rr: A * i + B * r + C * rr, self.identity, once, twice
        )


def _begin(x: Matrix, out: list[Matrix], algebra: _Algebra) -> None:
    """Scale X to a Frobenius norm of 1, so that no singular value is above 1."""
    recorder = algebra.recorder
    identity = algebra.identity
    times = algebra.times if x.rows >= x.columns else algebra.times_transposed
    gram = times(algebra.wide(x), x)
    diagonal = recorder.sum_channels(recorder.map(lambda r, i: r * i, gram, identity))
    (mean,) = recorder.mean_groups(recorder.samples, diagonal)

    def scaled(r: Any, i: Any, mean: Any, side: Any, size: Any) -> tuple[Any, Any]:
        trace = np.maximum(mean * side, SMALLEST_NORM**2)
        return r / trace, i * size / np.sqrt(trace)

    size = ADAM_RMS * max(x.rows, x.columns) ** 0.5
    both = recorder.map(scaled, gram, identity, mean, float(recorder.samples), size)
    for tensor, target in zip(both, out, strict=True):
        algebra.store(identity, tensor, target)


def _iterate(given: list[Matrix], out: list[Matrix], algebra: _Algebra) -> None:
    """Take one step, R <- Z R Z and Q <- Z Q. All three are symmetric, and they commute."""
    gram, product = given
    factor = algebra.factor(gram)
    algebra.store(factor, algebra.times(factor, gram), out[0])
    algebra.store(factor, algebra.times(algebra.identity, product), out[1])


def _finish(x: Matrix, given: list[Matrix], result: Matrix, algebra: _Algebra) -> None:
    gram, product = given
    wide = algebra.wide(x)
    whole_product = algebra.times(algebra.factor(gram), product)
    if x.rows >= x.columns:
        algebra.store(wide, whole_product, result)
    else:
        algebra.store(whole_product, wide, result)
