"""The values of a graph. Arithmetic on them computes nothing: it adds operations."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nirtrain.backends.window import Shape, Window
from nirtrain.graph import ops
from nirtrain.graph.functions import COMPARISONS, FORMULAS
from nirtrain.graph.parameter import Parameter

Axis = Literal["pixels", "channels"]
ONE: Shape = (1, 1, 1)


class Varies(IntEnum):
    """What a value changes with."""

    NEVER = 0
    """Numbers, and the parameters that this graph does not learn: the host can work it out."""

    BY_STEP = 1
    BY_SAMPLE = 2


def _operator(function: str, reflected: bool = False) -> "Callable[[Value, Value | float], Value]":
    return lambda a, b: apply(function, b, a) if reflected else apply(function, a, b)


def _function(function: str) -> "Callable[[Value], Value]":
    return lambda x: apply(function, x)


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    op: ops.Op
    inputs: tuple["Value", ...] = ()
    shape: Shape = ONE
    """Of one sample. A graph serves passes of any number of samples."""

    varies: Varies = Varies.BY_SAMPLE
    result: int = 0
    """Which of the operation's results this is."""

    serial: int = field(default_factory=count().__next__, init=False)
    """Values are computed in the order in which they were written."""

    @property
    def pixels(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def channels(self) -> int:
        return self.shape[2]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def function(self) -> str | None:
        return self.op.function if isinstance(self.op, ops.Map) else None

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("multiply")
    __sub__ = _operator("subtract")
    __rsub__ = _operator("subtract", reflected=True)
    __truediv__ = _operator("divide")
    __rtruediv__ = _operator("divide", reflected=True)
    __lt__ = _operator("less")
    __gt__ = _operator("less", reflected=True)
    equals = _operator("equal")
    __neg__ = _function("negative")
    abs = _function("abs")
    sqrt = _function("sqrt")
    round = _function("round")
    exp = _function("exp")
    log = _function("log")
    relu = _function("relu")
    sigmoid = _function("sigmoid")
    tanh = _function("tanh")
    normal_cdf = _function("normal_cdf")

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a value; use `where`")

    def leaky_relu(self, slope: float) -> "Value":
        assert slope >= 0, "its gradient and the rewrites rely on that"
        return apply("leaky_relu", self, slope)

    def clip(self, low: float, high: float) -> "Value":
        return apply("clip", self, low, high)

    def broadcast(self, shape: Shape) -> "Value":
        """With a copy for every sample, as all but the element-wise operations need."""
        if self.shape == shape and self.varies == Varies.BY_SAMPLE:
            return self
        return Value(ops.Map("identity"), (self,), shape)

    def then(self, op: ops.Op, shape: Shape = ONE, *others: "Value", result: int = 0) -> "Value":
        return Value(op, (self.broadcast(self.shape), *others), shape, result=result)

    def reshape(self, shape: Shape) -> "Value":
        """The values keep their order: by row, column, then channel."""
        return self if shape == self.shape else self.then(ops.Reshape(), shape)

    def pick(self, channels: Iterable[int]) -> "Value":
        """To pick a channel twice, it must not follow from anything that is learned."""
        chosen = tuple(channels)
        is_all = chosen == tuple(range(self.channels))
        return self if is_all else self.then(ops.Pick(chosen), (1, 1, len(chosen)))

    def lookup(self, table: "Value") -> "Value":
        return self.then(ops.Lookup(), (1, self.channels, table.channels), table)

    def sum(self, axis: Axis) -> "Value":
        if axis == "pixels":
            return self.mean(axis) * self.pixels
        return self.then(ops.SumChannels(), (*self.shape[:2], 1)) if self.channels > 1 else self

    def mean(self, axis: Axis) -> "Value":
        if axis == "channels":
            return self.sum(axis) * (1 / self.channels)
        return self.then(ops.MeanPixels(), (1, 1, self.channels)) if self.pixels > 1 else self

    def largest(self) -> "list[Value]":
        """The first largest channel's index, and its value."""
        return results(ops.Largest(), [self], [(*self.shape[:2], 1)] * 2)

    def moments(self, group: int) -> "list[Value]":
        """Each channel's mean and variance, over the pixels of each run of `group` samples."""
        return results(ops.Moments(group), [self], [(1, 1, self.channels)] * 2)

    def swap(self, axis: Literal["height", "channels"]) -> "Value":
        """Exchange the width with that axis."""
        height, width, channels = self.shape
        if axis == "height":
            return self.then(ops.Swap(0), (width, height, channels))
        return self.then(ops.Swap(2), (height, channels, width))

    def __matmul__(self, other: "Value") -> "Value":
        """Each sample's own: (rows, m, k) @ (rows, k, n) is (rows, m, n)."""
        assert other.shape[:2] == (self.shape[0], self.channels)
        shape = *self.shape[:2], other.channels
        return self.then(ops.MatMul(), shape, other.broadcast(other.shape))

    def conv(self, weight: "Value", window: Window, *bias: "Value") -> "Value":
        shape = window.height, window.width, weight.channels
        return self.then(ops.Conv(window), shape, weight, *bias)

    def pool(self, window: Window, takes_max: bool) -> "Value":
        return self.then(ops.Pool(window, takes_max), (window.height, window.width, self.channels))


def apply(function: str, *operands: Value | float) -> Value:
    inputs = tuple(x if isinstance(x, Value) else number(x) for x in operands)
    numbers = [x.op.value for x in inputs if isinstance(x.op, ops.Number)]
    if len(numbers) == len(inputs) and function not in COMPARISONS:
        return number(FORMULAS[function](*np.array(numbers)))
    if function == "multiply" and numbers == [1]:
        return next(x for x in inputs if not isinstance(x.op, ops.Number))
    height, width, channels = map(max, ONE, *(x.shape for x in inputs))
    if any(
        x.shape[:2] not in ((1, 1), (height, width)) or 1 < x.channels < channels for x in inputs
    ):
        raise ValueError(f"cannot broadcast {[x.shape for x in inputs]} in {function}")
    return Value(
        ops.Map(function), inputs, (height, width, channels), max(x.varies for x in inputs)
    )


def where(condition: Value, yes: Value | float, no: Value | float) -> Value:
    return apply("where", condition, yes, no)


def joined(parts: Sequence[Value]) -> Value:
    """The channels of values of one pixel, end to end."""
    total = sum(x.channels for x in parts)
    if len(parts) == 1:
        return parts[0]
    return results(ops.Pick(tuple(range(total))), parts, [(1, 1, total)])[0]


def results(op: ops.Op, inputs: Sequence[Value], shapes: Sequence[Shape]) -> list[Value]:
    """Of an operation that has several."""
    given = tuple(x.broadcast(x.shape) for x in inputs)
    return [Value(op, given, shape, result=index) for index, shape in enumerate(shapes)]


def number(value: float) -> Value:
    return Value(ops.Number(float(value)), varies=Varies.NEVER)


def constant(values: NDArray[Any]) -> Value:
    return Value(ops.Constant(values), (), (1, 1, len(values)), Varies.NEVER)


def field_of(name: str, shape: Shape = ONE) -> Value:
    return Value(ops.Input(name), (), shape)


def matrix_of(parameter: Parameter, learned: bool) -> Value:
    """Its rows stand where pixels would, so that it broadcasts with a value for each column."""
    shape = 1, parameter.rows, parameter.columns
    return Value(parameter, (), shape, Varies.BY_STEP if learned else Varies.NEVER)


def ordered(outputs: Iterable[Value], stop: Callable[[Value], bool] | None = None) -> list[Value]:
    """The outputs and all that they need, inputs first. It does not look behind `stop`."""
    found = set(outputs)
    waiting = list(found)
    while waiting:
        value = waiting.pop()
        if not (stop and stop(value)):
            waiting += (new := set(value.inputs) - found)
            found |= new
    return sorted(found, key=lambda value: value.serial)


def evaluate(
    value: Value, matrix: Callable[[Parameter], NDArray[Any]], dtype: DTypeLike
) -> NDArray[Any]:
    """A value that never varies, as a matrix. It is worked out in float64, and rounded once."""
    known: dict[Value, Any] = {}
    with np.errstate(all="ignore"):  # what is not finite here shows in the model's outputs
        for each in ordered([value]):
            match each.op:
                case ops.Number(given) | ops.Constant(given):
                    known[each] = np.asarray(given, np.float64)
                case Parameter():
                    known[each] = matrix(each.op).astype(np.float64)
                case ops.Map(function):
                    known[each] = FORMULAS[function](*(known[x] for x in each.inputs))
        return np.broadcast_to(known[value], value.shape[1:]).astype(dtype)
