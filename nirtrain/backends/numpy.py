"""Every operation in plain NumPy: a complete engine and, in float64, the oracle for the others."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from nirtrain.backends.base import (
    Backend,
    Formula,
    Images,
    Matrix,
    Program,
    Recorder,
    result_count,
)
from nirtrain.backends.special import chance
from nirtrain.backends.window import Shape, Window

Array = NDArray[Any]


class NumpyBackend(Backend):
    name = "numpy"

    def __init__(self, dtype: str) -> None:
        self.dtype = np.dtype(dtype)

    def recorder(self, samples: int, accumulate: bool = False) -> Recorder:
        return NumpyPass(samples, accumulate, self.dtype)


class NumpyPass(Recorder, Program):
    """A list of closures, each of which fills an array that was set aside for it."""

    def __init__(self, samples: int, accumulate: bool, dtype: np.dtype[Any]) -> None:
        super().__init__(samples, accumulate)
        self._dtype = dtype
        self._steps: list[Callable[[], object]] = []
        self._positions = slice(0)
        self._repeat = 0

    def finish(self) -> Program:
        return self

    def run(self, position: int = 0, repeats: int = 1) -> None:
        with np.errstate(all="ignore"):  # the caller looks for non-finite losses
            for self._repeat in range(repeats):
                first = position + self._repeat * self.samples
                self._positions = slice(first, first + self.samples)
                for step in self._steps:
                    step()

    def _tensor(self, shape: tuple[int, ...], compute: Callable[[], Any]) -> Array:
        out = np.empty(shape, self._dtype)
        self._steps.append(lambda: np.copyto(out, compute()))
        return out

    def _per_sample(self, compute: Callable[[], Any]) -> Array:
        return self._tensor((self.samples, 1, 1, 1), lambda: compute().reshape(-1, 1, 1, 1))

    def _gradient(self, gradient: Matrix, compute: Callable[[], Array]) -> None:
        out = _view(gradient)
        self._steps.append(lambda: np.add(out if self.accumulate else 0, compute(), out=out))

    def gather(self, images: Images) -> Array:
        def compute() -> Array:
            raw = images.inputs[images.order[self._positions]].astype(self._dtype)
            x: Array = (raw - images.offset) * images.scale
            if images.moves is not None:
                for image, move in zip(x, images.moves[self._positions], strict=True):
                    _augment(image, images.cutout, *move)
            return x

        return self._tensor((self.samples, *images.inputs.shape[1:]), compute)

    def take(self, values: Array) -> Array:
        return self._per_sample(lambda: values[self._positions])

    def put(self, x: Array, values: Array) -> None:
        self._steps.append(lambda: np.copyto(values[self._positions], x[:, 0, 0]))

    def per_repeat(self, values: Array) -> Array:
        return self._tensor((1, 1, 1, 1), lambda: values[self._repeat])

    def constant(self, values: Array) -> Array:
        return values.astype(self._dtype)[:, None, None, :]

    def vector(self, row: Matrix) -> Array:
        return _view(row)[None, None]

    def uniform(self, keys: Array, salt: int, shape: Shape) -> Array:
        index = np.arange(np.prod(shape), dtype=np.uint32).reshape(shape)
        return self._tensor(
            (self.samples, *shape),
            lambda: chance(index, salt, keys[self._positions].reshape(-1, 1, 1, 1)),
        )

    def reshape(self, x: Array, shape: Shape) -> Array:
        return x.reshape(len(x), *shape)

    def map(self, formula: Formula, *operands: Array | float, shape: Shape | None = None) -> Any:
        full = np.broadcast_shapes(*map(np.shape, operands), shape or ())
        results = result_count(formula, len(operands))
        if results is None:
            return self._tensor(full, lambda: formula(*operands))
        outs = tuple(np.empty(full, self._dtype) for _ in range(results))
        self._steps.append(lambda: _assign(outs, formula(*operands)))
        return outs

    def mean_pixels(self, formula: Formula, *operands: Array | float) -> Any:
        def mean(x: Array) -> Array:
            shape = (len(x), 1, 1, x.shape[3])
            return self._tensor(shape, lambda: x.mean((1, 2), np.float64, keepdims=True))

        results = self.map(formula, *operands)
        return tuple(map(mean, results)) if isinstance(results, tuple) else mean(results)

    def mean_groups(self, group: int, *tensors: Array) -> list[Array]:
        starts = np.arange(0, self.samples, group)
        sizes = np.diff(starts, append=self.samples)

        def means(x: Array) -> Array:
            return self._tensor(
                x.shape,
                lambda: (np.add.reduceat(x, starts) / sizes.reshape(-1, 1, 1, 1)).repeat(sizes, 0),
            )

        return [means(x) for x in tensors]

    def sum_channels(self, x: Array) -> Array:
        return self._per_sample(lambda: x.sum(3))

    def argmax(self, x: Array) -> tuple[Array, Array]:
        return self._per_sample(lambda: x.argmax(3)), self._per_sample(lambda: x.max(3))

    def count_equal(self, a: Array, b: Array, counter: Array) -> None:
        self._steps.append(lambda: np.add(counter, np.count_nonzero(a == b), out=counter))

    def column_sums(self, x: Array, gradient: Matrix) -> None:
        self._gradient(gradient, lambda: x.sum((0, 1, 2), np.float64))

    def conv(self, x: Array, weight: Matrix, bias: Matrix | None, window: Window) -> Array:
        shape = (len(x), window.height, window.width, weight.columns)
        w, b = _view(weight), _view(bias) if bias else 0
        return self._tensor(shape, lambda: (_patches(x, window) @ w + b).reshape(shape))

    def conv_gradients(
        self, x: Array, dy: Array, weight: Matrix, window: Window, gradient: Matrix, of_input: bool
    ) -> Array | None:
        rows = dy.reshape(-1, weight.columns)
        self._gradient(gradient, lambda: _patches(x, window).T @ rows)
        if not of_input:
            return None
        taps = _view(weight).reshape(window.area, x.shape[3], -1)
        return self._spread(
            lambda tap: (rows @ taps[tap].T).reshape(*dy.shape[:3], -1), window, x.shape[1:]
        )

    def max_pool(self, x: Array, window: Window) -> tuple[Array, Array]:
        taps = list(_taps(x, window))
        y = self._tensor(taps[0].shape, lambda: np.max(taps, 0))
        return y, self._tensor(y.shape, lambda: np.argmax(taps, 0))

    def avg_pool(self, x: Array, window: Window) -> Array:
        taps = list(_taps(x, window))
        return self._tensor(taps[0].shape, lambda: np.mean(taps, 0))

    def pool_gradient(self, dy: Array, choice: Array | None, window: Window, shape: Shape) -> Array:
        if choice is None:
            return self._spread(lambda tap: dy / window.area, window, shape)
        return self._spread(lambda tap: np.where(choice == tap, dy, 0), window, shape)

    def _spread(self, share: Callable[[int], Array], window: Window, shape: Shape) -> Array:
        """Add up what each tap of the window sends back to its input."""

        def compute() -> Array:
            padded, inside = _canvas((self.samples, *shape), window, self._dtype)
            for tap, view in enumerate(_taps(padded, window)):
                view += share(tap)
            return inside

        return self._tensor((self.samples, *shape), compute)

    def squared_norm(self, values: Array) -> Array:
        return self._tensor((1, 1, 1, 1), lambda: np.square(values, dtype=np.float64).sum())

    def update(
        self, rule: Formula, gradient: Array, state: Sequence[Array], *numbers: Array | float
    ) -> None:
        scalars = [x.reshape(()) if isinstance(x, np.ndarray) else x for x in numbers]
        self._steps.append(lambda: _assign(state, rule(gradient, *state, *scalars)))


def _view(matrix: Matrix) -> Array:
    flat: Array = matrix.memory[matrix.offset : matrix.offset + matrix.rows * matrix.columns]
    return flat.reshape(matrix.rows, matrix.columns)


def _assign(targets: Sequence[Array], results: Sequence[Array]) -> None:
    for target, result in zip(targets, results, strict=True):
        target[...] = result


def _canvas(shape: tuple[int, ...], window: Window, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """Zeros for an image with its padding, and the view of them where the image goes."""
    samples, height, width, channels = shape
    bottom, right = window.top + height, window.left + width
    size = np.maximum(window.reach, (bottom, right))
    padded = np.zeros((samples, *size, channels), dtype)
    return padded, padded[:, window.top : bottom, window.left : right]


def _taps(x: Array, window: Window) -> Iterator[Array]:
    """For each element of the window, a view of what it meets at every place."""
    for row, column in np.ndindex(window.size, window.size):
        yield x[:, row :: window.stride, column :: window.stride][
            :, : window.height, : window.width
        ]


def _patches(x: Array, window: Window) -> Array:
    """A row for each place of the window."""
    padded, inside = _canvas(x.shape, window, x.dtype)
    inside[...] = x
    views = sliding_window_view(padded, (window.size, window.size), (1, 2))
    views = views[:, :: window.stride, :: window.stride][:, : window.height, : window.width]
    patches: Array = views.transpose(0, 1, 2, 4, 5, 3).reshape(-1, window.area * x.shape[3])
    return patches


def _augment(
    image: Array, cutout: int, flip: int, down: int, right: int, top: int, left: int
) -> None:
    height, width, _ = image.shape
    rows, columns = np.arange(height)[:, None] - down, np.arange(width) - right
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    source = image[:, ::-1] if flip else image
    image[...] = np.where(inside[..., None], source[rows % height, columns % width], 0)
    image[max(top, 0) : max(top + cutout, 0), max(left, 0) : max(left + cutout, 0)] = 0
