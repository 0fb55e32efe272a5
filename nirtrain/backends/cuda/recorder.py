"""Records each operation of a pass, as a kernel or as a formula that its readers compute."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce as fold_left
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Formula, Images, Matrix, Program, Recorder
from nirtrain.backends.cuda import direct, windows
from nirtrain.backends.cuda.driver import Driver
from nirtrain.backends.cuda.feeding import Cursor, Stage, gather
from nirtrain.backends.cuda.memory import DeviceArray
from nirtrain.backends.cuda.product import multiply
from nirtrain.backends.cuda.program import GraphProgram, Loader
from nirtrain.backends.cuda.reduction import reduce
from nirtrain.backends.cuda.tape import Emit, Tape
from nirtrain.backends.cuda.tensors import Element, Kernel, Node, Scope
from nirtrain.backends.llvm.functions import FIRST_LARGEST, SUM, Fold, row_number
from nirtrain.backends.llvm.values import I64, Unsigned
from nirtrain.backends.special import as_float, bfloat16, chance
from nirtrain.backends.trace import trace
from nirtrain.backends.window import Shape, Window

FEW_CHANNELS = 16
"""With at most this many channels, each thread reduces them itself, which saves a launch."""

LONGEST_CHAIN = 16
"""A value that takes more formulas than this is stored, so that work stays linear in depth."""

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

    # Inputs and outputs

    def gather(self, images: Images) -> Node:
        if not isinstance(images.inputs, DeviceArray):
            self._stage = Stage(self._driver, images, self.samples)
        x = Node((self.samples, *images.inputs.shape[1:]))
        self._tape.step("gather", gather(self._driver, images, x, self._cursor, self._stage), x)
        return x

    def take(self, values: DeviceArray) -> Node:
        width = math.prod(values.shape[1:])

        def compute(scope: Scope, at: Element) -> Any:
            row = self._cursor.position(scope.code) + at.sample
            return scope.code.pointer(values)[row * width + at.channel]

        return self._lazy((self.samples, 1, 1, width), compute)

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
        memory = DeviceArray.copy_of(self._driver, values.astype(np.float32))
        return Node((len(values), 1, 1, values.shape[1]), memory=memory)

    def vector(self, row: Matrix) -> Node:
        return _in_memory(row)

    def uniform(self, keys: DeviceArray, salt: int, shape: Shape) -> Node:
        key = self.take(keys)

        def compute(scope: Scope, at: Element) -> Any:
            sample_key = scope.value(key, at)
            index = sample_key.like(at.pixel * shape[2] + at.channel)
            return chance(index, scope.code.integer(salt), sample_key)

        return self._lazy((self.samples, *shape), compute)

    def reshape(self, x: Node, shape: Shape) -> Node:
        if x.shape[1:] == shape:
            return x
        layout = Node((x.shape[0], *shape))
        y = self._lazy(layout.shape, lambda s, at: s.value(x, x.element(layout.index(at))), x)
        y.reshapes = x
        return y

    # Indexing

    def pick(self, tensors: Sequence[Node], channels: Sequence[int]) -> Node:
        chosen = DeviceArray.copy_of(self._driver, np.array(channels, np.int32))

        def compute(scope: Scope, at: Element) -> Any:
            channel = scope.code.pointer(chosen)[at.channel]
            value = scope.code.constant(0)
            for x in tensors:
                candidate = scope.value(x, at._replace(channel=channel.at_most(x.channels - 1)))
                value = (channel < x.channels).choose(candidate, value)
                channel = channel - x.channels
            return value

        shape = (self.samples, 1, 1, len(channels))
        return self._tape.lazy(Node(shape, compute, tuple(tensors), is_elementwise=False)).kept()

    def lookup(self, indices: Node, table: Matrix) -> Node:
        rows = _in_memory(table)

        def compute(scope: Scope, at: Element) -> Any:
            index = scope.value(indices, Element(at.sample, 0, at.pixel))
            row = row_number(index, scope.code.integer(table.rows - 1))
            return scope.value(rows, Element(row, 0, at.channel))

        shape = (self.samples, 1, indices.channels, table.columns)
        return self._tape.lazy(Node(shape, compute, (indices,), is_elementwise=False))

    def lookup_gradient(self, indices: Node, dy: Node, gradient: Matrix) -> None:
        def term(code: Kernel, output: Unsigned, turn: Unsigned) -> list[Any]:
            at = indices.element(turn)
            found = code.variables([0.0])
            row = row_number(code.value(indices, at), code.integer(gradient.rows - 1))
            with code.when(row == output // dy.channels):
                found.set([code.value(dy, Element(at.sample, at.channel, output % dy.channels))])
            return found.get()

        indices.kept()
        reduce(self._tape, [self._gradient(gradient)], indices.size, term)

    # Element-wise formulas and reductions

    def map(self, formula: Formula, *operands: Node | float, shape: Shape | None = None) -> Any:
        traced = trace(formula, len(operands))
        full = self.broadcast(operands, shape)

        def compute(scope: Scope, at: Element) -> Any:
            return traced(_values(scope, operands, at), scope.code.constant)

        nodes = tuple(x for x in operands if isinstance(x, Node))
        return traced.returned(self._several(full, len(traced.results), compute, nodes))

    def _several(
        self,
        shape: tuple[int, ...],
        count: int,
        compute: Callable[[Scope, Element], Any],
        operands: tuple[Node, ...],
    ) -> list[Node]:
        """Return a node for each of the `count` values that `compute` returns."""
        whole = Node(shape, compute, operands)

        def pick(which: int) -> Node:
            node = self._lazy(shape, lambda scope, at: scope.value(whole, at)[which], whole)
            node.is_kept = node.cost > LONGEST_CHAIN
            return node

        return [pick(which) for which in range(count)]

    def mean_pixels(self, formula: Formula, *operands: Node | float) -> Any:
        results = self.map(formula, *operands)
        terms = results if isinstance(results, tuple) else (results,)
        first = terms[0]
        if first.pixels == 1:
            return results
        totals = [Node((first.shape[0], 1, 1, first.channels)) for _ in terms]

        def term(code: Kernel, output: Unsigned, pixel: Unsigned) -> list[Any]:
            return _values(Scope(code, {}), terms, totals[0].element(output)._replace(pixel=pixel))

        reduce(self._tape, totals, first.pixels, term)
        means = tuple(self.map(operator.truediv, total, first.pixels) for total in totals)
        return means if isinstance(results, tuple) else means[0]

    def mean_groups(self, group: int, *tensors: Node) -> list[Node]:
        group = min(group, self.samples)

        def means(x: Node, total: Node) -> Node:
            def compute(scope: Scope, at: Element) -> Any:
                length = scope.code.integer(group)
                samples = scope.code.integer(self.samples)
                run = length.like(at.sample) // length
                size = (samples - run * length).at_most(length)
                return scope.value(total, at._replace(sample=run)) / as_float(size)

            return self._tape.lazy(Node(x.shape, compute, (total,), is_elementwise=False))

        totals = [Node((-(-self.samples // group), 1, 1, x.channels)) for x in tensors]

        def term(code: Kernel, output: Unsigned, member: Unsigned) -> list[Any]:
            at = totals[0].element(output)
            terms = code.variables([0.0] * len(tensors))
            sample = at.sample * code.integer(group) + member
            with code.when(sample < code.integer(self.samples)):
                terms.set(_values(Scope(code, {}), tensors, at._replace(sample=sample)))
            return terms.get()

        reduce(self._tape, totals, group, term)
        return [means(x, total) for x, total in zip(tensors, totals, strict=True)]

    def _over_channels(self, x: Node, fold: Fold) -> list[Node]:
        shape = (*x.shape[:3], 1)
        if x.channels > FEW_CHANNELS:
            outputs = [Node(shape) for _ in fold.start]

            def one(code: Kernel, output: Unsigned, channel: Unsigned) -> list[Any]:
                at = outputs[0].element(output)._replace(channel=channel)
                return fold.term(as_float(channel), code.value(x, at))

            reduce(self._tape, outputs, x.channels, one, fold, side_by_side=1)
            return outputs

        def compute(scope: Scope, at: Element) -> Any:
            terms = [
                fold.term(scope.code.constant(i), scope.value(x, at._replace(channel=i)))
                for i in range(x.channels)
            ]
            return fold_left(fold.combine, terms)

        return self._several(shape, len(fold.start), compute, (x,))

    def sum_channels(self, x: Node) -> Node:
        return self._over_channels(x, SUM)[0]

    def argmax(self, x: Node) -> tuple[Node, Node]:
        place, top = self._over_channels(x, FIRST_LARGEST)
        return place, top

    def count_equal(self, a: Node, b: Node, counter: DeviceArray) -> None:
        def term(code: Kernel, output: Unsigned, sample: Unsigned) -> list[Any]:
            left, right = _values(Scope(code, {}), (a, b), Element(sample, 0, 0))
            return [np.where(left == right, 1, 0)]

        def add(code: Kernel, emit: Emit) -> None:
            code.start(1, 1)
            found = code.builder.fptoui(code.value(count, ORIGIN).raw, I64)
            code.pointer(counter)[0] += Unsigned(code.builder, found)

        count = Node(SCALAR)
        reduce(self._tape, [count], self.samples, term)
        self._tape.step("count", add)

    def column_sums(self, x: Node, gradient: Matrix) -> None:
        def term(code: Kernel, channel: Unsigned, row: Unsigned) -> list[Any]:
            return [code.value(x, Element(row // x.pixels, row % x.pixels, channel))]

        reduce(self._tape, [self._gradient(gradient)], x.size // x.channels, term)

    # Convolution and pooling

    def _factors(self, is_rounded: bool, *factors: Node) -> list[Node]:
        if not is_rounded:
            return list(factors)
        return [self.map(bfloat16, x).kept() for x in factors]

    def conv(self, x: Node, weight: Matrix, bias: Matrix | None, window: Window) -> Node:
        y = Node((self.samples, window.height, window.width, weight.columns))
        x, w = self._factors(weight.is_rounded, x, _in_memory(weight))
        if window.groups > 1:
            direct.convolve(self._tape, x, w, window, y)
        else:
            weights = windows.matrix(w, weight.columns)
            multiply(self._tape, windows.patches(x, window), weights.transposed(), y)
        return self.map(operator.add, y, self.vector(bias)) if bias else y

    def conv_gradients(
        self,
        x: Node,
        dy: Node,
        weight: Matrix,
        window: Window,
        gradient: Matrix | None,
        of_input: bool,
    ) -> Node | None:
        x, dy, weights = self._factors(weight.is_rounded, x, dy, _in_memory(weight))
        if gradient and window.groups > 1:
            direct.weight_gradient(self._tape, x, dy, window, self._gradient(gradient))
        elif gradient:
            factors = windows.patches(x, window), windows.matrix(dy, weight.columns)
            a, b = (factor.transposed() for factor in factors)
            multiply(self._tape, a, b, self._gradient(gradient))
        if not of_input:
            return None
        dx = Node(x.shape)
        if window.groups > 1:
            direct.convolve(self._tape, dy, weights, window, dx, backwards=True)
        else:
            returning = windows.returning_patches(dy, window, dx)
            multiply(self._tape, returning, windows.by_input_channel(weights, window), dx)
        return dx

    def max_pool(self, x: Node, window: Window) -> tuple[Node, Node]:
        choice, y = direct.pool(self._tape, x, window, FIRST_LARGEST)
        return y, choice

    def avg_pool(self, x: Node, window: Window) -> Any:
        return self.map(operator.truediv, *direct.pool(self._tape, x, window, SUM), window.area)

    def pool_gradient(self, dy: Node, choice: Node | None, window: Window, shape: Shape) -> Node:
        dx = Node((self.samples, *shape))
        direct.unpool(self._tape, dy, choice, window, dx)
        return dx

    def swap(self, x: Node, axis: int) -> Node:
        return direct.swap(self._tape, x, axis)

    def matmul(self, a: Node, b: Node) -> Node:
        return direct.matmul(self._tape, a, b)

    # Flat arrays

    def squared_norm(self, values: DeviceArray) -> Node:
        def term(code: Kernel, output: Unsigned, index: Unsigned) -> list[Any]:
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
        traced = trace(rule, 1 + len(state) + len(numbers))

        def body(code: Kernel, emit: Emit) -> None:
            for index in code.each(len(gradient)):
                old = [code.pointer(array)[index] for array in (gradient, *state)]
                new = traced([*old, *_values(Scope(code, {}), numbers, ORIGIN)], code.constant)
                for array, value in zip(state, new, strict=True):
                    code.pointer(array)[index] = value

        self._tape.step("update", body)


def _in_memory(matrix: Matrix) -> Node:
    memory = matrix.memory[matrix.offset : matrix.offset + matrix.rows * matrix.columns]
    return Node((matrix.rows, 1, 1, matrix.columns), memory=memory)


def _values(scope: Scope, operands: Sequence[Node | float], at: Element) -> list[Any]:
    return [scope.value(x, at) if isinstance(x, Node) else scope.code.real(x) for x in operands]
