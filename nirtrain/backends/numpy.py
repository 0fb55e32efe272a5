"""The `numpy` back end. It is a complete engine and, in float64, the reference for the others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from nirtrain.backends.base import Backend, Formula, Images, Matrix, Program, Recorder
from nirtrain.backends.integers import rounded_input, rounded_weight
from nirtrain.backends.special import bfloat16, chance
from nirtrain.backends.trace import trace
from nirtrain.backends.window import Shape, Window

Array = NDArray[Any]


class NumpyBackend(Backend):
    name = "numpy"
    has_integer_products = True

    def __init__(self, dtype: str) -> None:
        self.dtype = np.dtype(dtype)

    def recorder(self, samples: int, accumulate: bool = False) -> Recorder:
        return NumpyRecorder(samples, accumulate, self.dtype)


@dataclass
class Cursor:
    """The positions and the repeat of the pass that is running."""

    positions: slice = field(default_factory=lambda: slice(0))
    repeat: int = 0


@dataclass
class NumpyProgram(Program):
    """A list of closures, each of which fills an array that was allocated while recording."""

    samples: int
    cursor: Cursor
    steps: list[Callable[[], object]]

    def run(self, position: int = 0, repeats: int = 1) -> None:
        with np.errstate(all="ignore"):  # the caller looks for non-finite losses
            for self.cursor.repeat in range(repeats):
                first = position + self.cursor.repeat * self.samples
                self.cursor.positions = slice(first, first + self.samples)
                for step in self.steps:
                    step()


class NumpyRecorder(Recorder):
    def __init__(self, samples: int, accumulate: bool, dtype: np.dtype[Any]) -> None:
        super().__init__(samples, accumulate)
        self._dtype = dtype
        self._steps: list[Callable[[], object]] = []
        self._cursor = Cursor()

    def finish(self) -> Program:
        # The steps refer to the recorder, so it drops them to avoid a reference cycle.
        steps = self._steps
        self._steps = []
        return NumpyProgram(self.samples, self._cursor, steps)

    def _tensor(self, shape: tuple[int, ...], compute: Callable[[], Any]) -> Array:
        out = np.empty(shape, self._dtype)
        self._steps.append(lambda: np.copyto(out, compute()))
        return out

    def _gradient(self, gradient: Matrix, compute: Callable[[], Array]) -> None:
        out = _view(gradient)
        self._steps.append(lambda: np.add(out if self.accumulate else 0, compute(), out=out))

    def gather(self, images: Images) -> Array:
        offset = images.centre(self._dtype)

        def compute() -> Array:
            raw = images.inputs[images.order[self._cursor.positions]]
            x: Array = (raw - offset).astype(self._dtype, copy=False) * images.scale
            if images.moves is not None:
                for image, move in zip(x, images.moves[self._cursor.positions], strict=True):
                    _augment(image, images.cutout, *move)
            return x

        return self._tensor((self.samples, *images.inputs.shape[1:]), compute)

    def take(self, values: Array) -> Array:
        shape = (self.samples, 1, 1, values[0].size)
        return self._tensor(shape, lambda: values[self._cursor.positions].reshape(shape))

    def put(self, x: Array, values: Array) -> None:
        self._steps.append(lambda: np.copyto(values[self._cursor.positions], x[:, 0, 0]))

    def per_repeat(self, values: Array) -> Array:
        return self._tensor((1, 1, 1, 1), lambda: values[self._cursor.repeat])

    def constant(self, values: Array) -> Array:
        return values.astype(self._dtype)[:, None, None, :]

    def vector(self, row: Matrix) -> Array:
        return _view(row)[None, None]

    def uniform(self, keys: Array, salt: int, shape: Shape) -> Array:
        index = np.arange(np.prod(shape), dtype=np.uint32).reshape(shape)
        return self._tensor(
            (self.samples, *shape),
            lambda: chance(index, salt, keys[self._cursor.positions].reshape(-1, 1, 1, 1)),
        )

    def reshape(self, x: Array, shape: Shape) -> Array:
        return x.reshape(len(x), *shape)

    def pick(self, tensors: Sequence[Array], channels: Sequence[int]) -> Array:
        parts = [*tensors, np.zeros((self.samples, 1, 1, 1))]
        chosen = list(channels)
        shape = (self.samples, 1, 1, len(chosen))
        return self._tensor(shape, lambda: np.concatenate(parts, 3)[..., chosen])

    def lookup(self, indices: Array, table: Matrix) -> Array:
        shape = (self.samples, 1, indices.shape[3], table.columns)
        return self._tensor(shape, lambda: _view(table)[_rows(indices, table)])

    def lookup_gradient(self, indices: Array, dy: Array, gradient: Matrix) -> None:
        def compute() -> Array:
            sums = np.zeros((gradient.rows, gradient.columns))
            np.add.at(sums, _rows(indices, gradient), dy)
            return sums

        self._gradient(gradient, compute)

    def map(self, formula: Formula, *operands: Array | float, shape: Shape | None = None) -> Any:
        full = self.broadcast(operands, shape)
        traced = trace(formula, len(operands))
        outs = [np.empty(full, self._dtype) for _ in traced.results]
        self._steps.append(lambda: _assign(outs, traced(operands, self._dtype.type)))
        return traced.returned(outs)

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
        return self._tensor((*x.shape[:3], 1), lambda: x.sum(3, keepdims=True))

    def argmax(self, x: Array) -> tuple[Array, Array]:
        index = self._tensor((*x.shape[:3], 1), lambda: x.argmax(3, keepdims=True))
        return index, self._tensor(index.shape, lambda: x.max(3, keepdims=True))

    def count_equal(self, a: Array, b: Array, counter: Array) -> None:
        self._steps.append(lambda: np.add(counter, np.count_nonzero(a == b), out=counter))

    def column_sums(self, x: Array, gradient: Matrix) -> None:
        self._gradient(gradient, lambda: x.sum((0, 1, 2), np.float64))

    def _factors(self, is_rounded: bool, *factors: Array) -> list[Array]:
        if not is_rounded:
            return list(factors)
        return [self._tensor(x.shape, partial(bfloat16, x)) for x in factors]

    def conv(self, x: Array, weight: Matrix, bias: Matrix | None, window: Window) -> Array:
        shape = (len(x), window.height, window.width, weight.columns)
        if weight.usual_input:
            return self._integer_conv(x, weight, bias, window)
        x, w = self._factors(weight.is_rounded, x, _view(weight))
        w = _by_group(w, window)
        b = _view(bias) if bias else 0
        return self._tensor(shape, lambda: _joined(_patches(x, window) @ w).reshape(shape) + b)

    def _integer_conv(self, x: Array, weight: Matrix, bias: Matrix | None, window: Window) -> Array:
        assert weight.usual_input
        shape = (len(x), window.height, window.width, weight.columns)
        biases = _view(bias) if bias else None
        rounded = rounded_weight(_view(weight), biases, weight.usual_input, window)

        def compute() -> Any:
            whole_numbers, step = rounded_input(x, rounded.balance, window)
            if window.size == 1:
                step = _patches(step, window).reshape(*shape[:3], 1)
            # float64 holds these sums exactly, and multiplies far faster than NumPy's integers.
            sums = _patches(whole_numbers, window).astype(np.float64) @ rounded.values
            return sums.reshape(shape) * (step * rounded.scales) + rounded.bias

        return self._tensor(shape, compute)

    def conv_gradients(
        self,
        x: Array,
        dy: Array,
        weight: Matrix,
        window: Window,
        gradient: Matrix | None,
        of_input: bool,
    ) -> Array | None:
        x, dy, w = self._factors(weight.is_rounded, x, dy, _view(weight))
        rows = _by_group(dy, window)
        if gradient:
            self._gradient(gradient, lambda: _joined(_patches(x, window).mT @ rows))
        if not of_input:
            return None
        taps = [_by_group(tap, window).mT for tap in np.split(w, window.area)]
        return self._spread(
            lambda tap: _joined(rows @ taps[tap]).reshape(*dy.shape[:3], -1), window, x.shape[1:]
        )

    def max_pool(self, x: Array, window: Window) -> tuple[Array, Array]:
        shape = (len(x), window.height, window.width, x.shape[3])
        outs = np.empty(shape, self._dtype), np.empty(shape, self._dtype)

        def step() -> None:
            taps = np.array(list(_taps(_padded(x, window, -np.inf), window)))
            _assign(outs, (taps.max(0), taps.argmax(0)))

        self._steps.append(step)
        return outs

    def avg_pool(self, x: Array, window: Window) -> Array:
        shape = (len(x), window.height, window.width, x.shape[3])
        return self._tensor(shape, lambda: np.mean(list(_taps(_padded(x, window), window)), 0))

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

    def swap(self, x: Array, axis: int) -> Array:
        swapped = x.swapaxes(2, axis + 1)
        return self._tensor(swapped.shape, lambda: swapped)

    def matmul(self, a: Array, b: Array) -> Array:
        return self._tensor((*a.shape[:3], b.shape[3]), lambda: a @ b)

    def squared_norm(self, values: Array) -> Array:
        return self._tensor((1, 1, 1, 1), lambda: np.square(values, dtype=np.float64).sum())

    def update(
        self, rule: Formula, gradient: Array, state: Sequence[Array], *numbers: Array | float
    ) -> None:
        scalars = [x.reshape(()) if isinstance(x, np.ndarray) else x for x in numbers]
        operands = gradient, *state, *scalars
        traced = trace(rule, len(operands))
        self._steps.append(lambda: _assign(state, traced(operands, self._dtype.type)))


def _view(matrix: Matrix) -> Array:
    flat: Array = matrix.memory[matrix.offset : matrix.offset + matrix.rows * matrix.columns]
    return flat.reshape(matrix.rows, matrix.columns)


def _rows(indices: Array, table: Matrix) -> Array:
    return np.fmin(np.fmax(indices[:, 0], 0), table.rows - 1).astype(np.int64)


def _assign(targets: Sequence[Array], results: Sequence[Array]) -> None:
    # A result may be one of the operands, which an earlier assignment would overwrite.
    results = [np.array(x) if any(x is y for y in targets) else x for x in results]
    for target, result in zip(targets, results, strict=True):
        target[...] = result


def _canvas(
    shape: tuple[int, ...], window: Window, dtype: np.dtype[Any], fill: float = 0
) -> tuple[Array, Array]:
    """Allocate a padded image. Return it, and the view of it that excludes the padding."""
    samples, height, width, channels = shape
    bottom, right = window.top + height, window.left + width
    size = np.maximum(window.reach, (bottom, right))
    padded = np.full((samples, *size, channels), fill, dtype)
    return padded, padded[:, window.top : bottom, window.left : right]


def _padded(x: Array, window: Window, fill: float = 0) -> Array:
    padded, inside = _canvas(x.shape, window, x.dtype, fill)
    inside[...] = x
    return padded


def _taps(padded: Array, window: Window) -> Iterator[Array]:
    """Yield, for each element of the window, a view of the inputs that it covers as it slides."""
    for row, column in np.ndindex(window.size, window.size):
        met = padded[:, row * window.dilation :, column * window.dilation :]
        yield met[:, :: window.stride, :: window.stride][:, : window.height, : window.width]


def _patches(x: Array, window: Window) -> Array:
    """Return the im2col matrix of each group, with a row for each place of the window."""
    stride = window.stride
    dilation = window.dilation
    views = sliding_window_view(_padded(x, window), (window.span, window.span), (1, 2))
    views = views[:, ::stride, ::stride, :, ::dilation, ::dilation]
    views = views[:, : window.height, : window.width]
    views = views.reshape(*views.shape[:3], window.groups, -1, window.size, window.size)
    patches: Array = views.transpose(3, 0, 1, 2, 5, 6, 4)
    return patches.reshape(window.groups, len(x) * window.places, -1)


def _by_group(x: Array, window: Window) -> Array:
    """Return a view of shape (groups, everything else, channels of a group)."""
    return x.reshape(-1, window.groups, x.shape[-1] // window.groups).swapaxes(0, 1)


def _joined(by_group: Array) -> Array:
    """Undo `_by_group`, and return a matrix with a column for each channel."""
    return by_group.swapaxes(0, 1).reshape(by_group.shape[1], -1)


def _augment(
    image: Array, cutout: int, flip: int, down: int, right: int, top: int, left: int
) -> None:
    height, width, _ = image.shape
    rows, columns = np.arange(height)[:, None] - down, np.arange(width) - right
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    source = image[:, ::-1] if flip else image
    image[...] = np.where(inside[..., None], source[rows % height, columns % width], 0)
    image[max(top, 0) : max(top + cutout, 0), max(left, 0) : max(left + cutout, 0)] = 0
