"""Each operation of a pass, as a kernel or as a formula that its readers compute."""

from collections.abc import Callable, Sequence
from functools import reduce as fold_left
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Formula, Images, Matrix, Program, Recorder, result_count
from nirtrain.backends.cuda import windows
from nirtrain.backends.cuda.driver import Driver
from nirtrain.backends.cuda.feeding import Cursor, Stage, gather
from nirtrain.backends.cuda.memory import DeviceArray
from nirtrain.backends.cuda.product import multiply
from nirtrain.backends.cuda.program import GraphProgram, Loader
from nirtrain.backends.cuda.reduction import FIRST_LARGEST, Fold, reduce, sums
from nirtrain.backends.cuda.tape import Emit, Tape
from nirtrain.backends.cuda.tensors import Element, Kernel, Node, Scope
from nirtrain.backends.cuda.values import Int, Long
from nirtrain.backends.special import as_float, chance
from nirtrain.backends.window import Shape, Window

FEW_CHANNELS = 16
"""Up to here, each thread that needs a sum over the channels makes it, which saves a launch."""

LONGEST_CHAIN = 8
"""A value that takes more formulas than this is stored, so that deep models stay linear."""

SCALAR = (1, 1, 1, 1)
ORIGIN = Element(0, 0, 0)


class CudaRecorder(Recorder):
    def __init__(self, samples: int, accumulate: bool, driver: Driver, loader: Loader) -> None:
        super().__init__(samples, accumulate)
        self._driver = driver
        self._loader = loader
        self._tape = Tape()
        self._cursor = Cursor(driver, samples)
        self._stage: Stage | None = None

    def finish(self) -> Program:
        self._tape.step("advance", self._cursor.advance)
        launches = self._tape.launches(self._driver)
        return GraphProgram(self._driver, self._loader, launches, self._cursor, self._stage)

    def _lazy(
        self, shape: tuple[int, ...], compute: Callable[[Scope, Element], Any], *operands: Node
    ) -> Node:
        return self._tape.lazy(Node(shape, compute, operands))

    def _gradient(self, matrix: Matrix) -> Node:
        node = _in_memory(matrix)
        node.adds = self.accumulate
        return node

    # In and out

    def gather(self, images: Images) -> Node:
        if not isinstance(images.inputs, DeviceArray):
            self._stage = Stage(self._driver, images, self.samples)
        x = Node((self.samples, *images.inputs.shape[1:]))
        offset, scale = (self.constant(row[None]) for row in (images.offset, images.scale))
        self._tape.step("gather", gather(images, x, offset, scale, self._cursor, self._stage), x)
        return x

    def take(self, values: DeviceArray) -> Node:
        def compute(scope: Scope, at: Element) -> Any:
            return scope.code.pointer(values)[self._cursor.position(scope.code) + at.sample]

        return self._lazy((self.samples, 1, 1, 1), compute)

    def put(self, x: Node, values: DeviceArray) -> None:
        def body(code: Kernel, emit: Emit) -> None:
            for index in code.each(x.size):
                first = self._cursor.position(code) * x.channels
                code.pointer(values)[first + index] = code.value(x, x.element(index))

        self._tape.step("put", body)

    def per_repeat(self, values: DeviceArray) -> Node:
        def compute(scope: Scope, at: Element) -> Any:
            return scope.code.pointer(values)[self._cursor.repeat(scope.code)]

        return self._lazy(SCALAR, compute)

    def constant(self, values: NDArray[Any]) -> Node:
        memory = DeviceArray.empty(self._driver, values.shape)
        memory.write(values)
        return Node((len(values), 1, 1, values.shape[1]), memory=memory)

    def vector(self, row: Matrix) -> Node:
        return _in_memory(row)

    def uniform(self, keys: DeviceArray, salt: int, shape: Shape) -> Node:
        key = self.take(keys)

        def compute(scope: Scope, at: Element) -> Any:
            own_key = scope.value(key, at)
            index = own_key.like(at.pixel * shape[2] + at.channel)
            return chance(index, scope.code.integer(salt), own_key)

        return self._lazy((self.samples, *shape), compute)

    def reshape(self, x: Node, shape: Shape) -> Node:
        if x.shape[1:] == shape:
            return x
        layout = Node((x.shape[0], *shape))
        y = self._lazy(layout.shape, lambda s, at: s.value(x, x.element(layout.index(at))), x)
        y.reshapes = x
        return y

    # Element-wise formulas and reductions

    def map(self, formula: Formula, *operands: Node | float, shape: Shape | None = None) -> Any:
        nodes = [x for x in operands if isinstance(x, Node)]
        full = np.broadcast_shapes(*(x.shape for x in nodes), shape or ())
        whole = Node(full, lambda scope, at: formula(*_values(scope, operands, at)), tuple(nodes))
        count = result_count(formula, len(operands))

        def pick(which: int) -> Node:
            return Node(full, lambda scope, at: scope.value(whole, at)[which], (whole,))

        results = [whole] if count is None else [pick(which) for which in range(count)]
        for result in results:
            self._tape.lazy(result).is_kept = result.cost > LONGEST_CHAIN
        return whole if count is None else tuple(results)

    def mean_pixels(self, formula: Formula, *operands: Node | float) -> Any:
        results = self.map(formula, *operands)
        terms = results if isinstance(results, tuple) else (results,)
        first = terms[0]
        if first.pixels == 1:
            return results
        totals = [Node((first.shape[0], 1, 1, first.channels)) for _ in terms]

        def term(code: Kernel, output: Int, pixel: Int) -> list[Any]:
            return _values(Scope(code, {}), terms, totals[0].element(output)._replace(pixel=pixel))

        reduce(self._tape, totals, first.pixels, term)
        means = tuple(self.map(_divide, total, first.pixels) for total in totals)
        return means if isinstance(results, tuple) else means[0]

    def mean_groups(self, group: int, *tensors: Node) -> list[Node]:
        group = min(group, self.samples)

        def means(x: Node, total: Node) -> Node:
            def compute(scope: Scope, at: Element) -> Any:
                length, samples = scope.code.integer(group), scope.code.integer(self.samples)
                run = length.like(at.sample) // length
                size = (samples - run * length).at_most(length)
                return scope.value(total, at._replace(sample=run)) / as_float(size)

            return self._tape.lazy(Node(x.shape, compute, (total,), is_elementwise=False))

        totals = [Node((-(-self.samples // group), 1, 1, x.channels)) for x in tensors]

        def term(code: Kernel, output: Int, member: Int) -> list[Any]:
            at, terms = totals[0].element(output), code.variables([0.0] * len(tensors))
            sample = at.sample * code.integer(group) + member
            with code.when(sample < code.integer(self.samples)):
                terms.set(_values(Scope(code, {}), tensors, at._replace(sample=sample)))
            return terms.get()

        reduce(self._tape, totals, group, term)
        return [means(x, total) for x, total in zip(tensors, totals, strict=True)]

    def _over_channels(self, x: Node, fold: Fold, term: Callable[..., list[Any]]) -> list[Node]:
        """`term` takes a channel's number, as a float, and its value."""
        shape = (x.shape[0], 1, 1, 1)
        if x.channels > FEW_CHANNELS:
            outputs = [Node(shape) for _ in fold.start]

            def one(code: Kernel, sample: Int, channel: Int) -> list[Any]:
                return term(as_float(channel), code.value(x, Element(sample, 0, channel)))

            reduce(self._tape, outputs, x.channels, one, fold, side_by_side=1)
            return outputs

        def compute(scope: Scope, at: Element) -> Any:
            terms = [
                term(scope.code.constant(i), scope.value(x, Element(at.sample, 0, i)))
                for i in range(x.channels)
            ]
            return fold_left(fold.combine, terms)

        whole = Node(shape, compute, (x,))

        def pick(which: int) -> Node:
            return self._lazy(shape, lambda scope, at: scope.value(whole, at)[which], whole)

        return [pick(which) for which in range(len(fold.start))]

    def sum_channels(self, x: Node) -> Node:
        return self._over_channels(x, sums(1), lambda channel, value: [value])[0]

    def argmax(self, x: Node) -> tuple[Node, Node]:
        place, top = self._over_channels(x, FIRST_LARGEST, lambda *pair: list(pair))
        return place, top

    def count_equal(self, a: Node, b: Node, counter: DeviceArray) -> None:
        def term(code: Kernel, output: Int, sample: Int) -> list[Any]:
            left, right = _values(Scope(code, {}), (a, b), Element(sample, 0, 0))
            return [np.where(left == right, 1, 0)]

        def add(code: Kernel, emit: Emit) -> None:
            code.start(1, 1)
            found = code.builder.fptoui(code.value(count, ORIGIN).raw, Long.kind)
            code.pointer(counter)[0] += Long(code.builder, found)

        count = Node(SCALAR)
        reduce(self._tape, [count], self.samples, term)
        self._tape.step("count", add)

    def column_sums(self, x: Node, gradient: Matrix) -> None:
        def term(code: Kernel, channel: Int, row: Int) -> list[Any]:
            return [code.value(x, Element(row // x.pixels, row % x.pixels, channel))]

        reduce(self._tape, [self._gradient(gradient)], x.size // x.channels, term)

    # Windows

    def conv(self, x: Node, weight: Matrix, bias: Matrix | None, window: Window) -> Node:
        y = Node((self.samples, window.height, window.width, weight.columns))
        weights = windows.matrix(_in_memory(weight), weight.columns)
        multiply(self._tape, windows.patches(x, window), weights.transposed(), y)
        return self.map(_add, y, self.vector(bias)) if bias else y

    def conv_gradients(
        self,
        x: Node,
        dy: Node,
        weight: Matrix,
        window: Window,
        gradient: Matrix | None,
        of_input: bool,
    ) -> Node | None:
        assert gradient
        factors = windows.patches(x, window), windows.matrix(dy, weight.columns)
        a, b = (factor.transposed() for factor in factors)
        multiply(self._tape, a, b, self._gradient(gradient))
        if not of_input:
            return None
        dx, (_, height, width, channels) = Node(x.shape), x.shape
        returning = windows.returning_patches(dy, window, (height, width, channels))
        multiply(self._tape, returning, windows.by_input_channel(_in_memory(weight), window), dx)
        return dx

    def max_pool(self, x: Node, window: Window) -> tuple[Node, Node]:
        y, choice = (Node((self.samples, window.height, window.width, x.channels)) for _ in "yc")
        self._tape.step("max_pool", windows.pool(x, y, window, takes_max=True), choice, y)
        return y, choice

    def avg_pool(self, x: Node, window: Window) -> Node:
        y = Node((self.samples, window.height, window.width, x.channels))
        self._tape.step("avg_pool", windows.pool(x, y, window, takes_max=False), y)
        return y

    def pool_gradient(self, dy: Node, choice: Node | None, window: Window, shape: Shape) -> Node:
        dx = Node((self.samples, *shape))
        dy.kept()  # several threads read each element
        self._tape.step("unpool", windows.unpool(dy, choice, dx, window), dx)
        return dx

    # Flat arrays

    def squared_norm(self, values: DeviceArray) -> Node:
        def term(code: Kernel, output: Int, index: Int) -> list[Any]:
            value = code.pointer(values)[index]
            return [value * value]

        total = Node(SCALAR)
        reduce(self._tape, [total], len(values), term)
        return total

    def update(
        self,
        rule: Formula,
        gradient: DeviceArray,
        state: Sequence[DeviceArray],
        *numbers: Node | float,
    ) -> None:
        def body(code: Kernel, emit: Emit) -> None:
            for index in code.each(len(gradient)):
                old = [code.pointer(array)[index] for array in (gradient, *state)]
                new = rule(*old, *_values(Scope(code, {}), numbers, ORIGIN))
                for array, value in zip(state, new, strict=True):
                    code.pointer(array)[index] = value

        self._tape.step("update", body)


def _in_memory(matrix: Matrix) -> Node:
    memory = matrix.memory[matrix.offset : matrix.offset + matrix.rows * matrix.columns]
    return Node((matrix.rows, 1, 1, matrix.columns), memory=memory)


def _values(scope: Scope, operands: Sequence[Node | float], at: Element) -> list[Any]:
    return [scope.value(x, at) if isinstance(x, Node) else scope.code.real(x) for x in operands]


def _add(a: Any, b: Any) -> Any:
    return a + b


def _divide(a: Any, b: Any) -> Any:
    return a / b
