"""The values of a graph. Arithmetic on them computes nothing: it adds operations."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count
from numbers import Real
from typing import Any, Literal, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nirtrain.backends.window import Shape, Window
from nirtrain.errors import FormulaError
from nirtrain.graph import derived, numpy_names, ops
from nirtrain.graph.derived import Axis
from nirtrain.graph.functions import COMPARISONS, FORMULAS
from nirtrain.graph.parameter import Parameter

ONE: Shape = (1, 1, 1)


class Varies(IntEnum):
    """What a value changes with."""

    NEVER = 0
    """Numbers, frozen parameters, and formulas of those. The host works them out in advance."""

    BY_STEP = 1
    BY_SAMPLE = 2


def _operator(
    function: str, *, reflected: bool = False
) -> "Callable[[Value, Value | float | list[int]], Value]":
    return lambda a, b: apply(function, b, a) if reflected else apply(function, a, b)


def _function(function: str) -> "Callable[[Value], Value]":
    return lambda x: apply(function, x)


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """An array of height x width x channels numbers for each sample.

    docs/reference/formulas.md lists what a user's formula may do with one.
    """

    op: ops.Op
    inputs: tuple["Value", ...] = ()
    shape: Shape = ONE
    """The shape of one sample. A graph serves passes of any number of samples."""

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

    @property
    def is_truth(self) -> bool:
        """Whether the value is a comparison. In arithmetic, true counts as 1 and false as 0."""
        return self.function in COMPARISONS

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("multiply")
    __sub__ = _operator("subtract")
    __rsub__ = _operator("subtract", reflected=True)
    __truediv__ = _operator("divide")
    __rtruediv__ = _operator("divide", reflected=True)
    __lt__ = _operator("less")
    __gt__ = _operator("less", reflected=True)
    __le__ = _operator("less_equal")
    __ge__ = _operator("less_equal", reflected=True)
    __rpow__ = _operator("power", reflected=True)
    equals = _operator("equal")
    __neg__ = _function("negative")
    abs = __abs__ = _function("abs")
    sqrt = _function("sqrt")
    round = _function("round")
    exp = _function("exp")
    log = _function("log")
    relu = _function("relu")
    sigmoid = _function("sigmoid")
    tanh = _function("tanh")
    normal_cdf = _function("normal_cdf")
    detach = _function("detach")

    __getitem__ = derived.some_channels
    maximum = derived.maximum
    minimum = derived.minimum
    var = derived.variance
    max = derived.largest_element
    min = derived.smallest_element
    softmax = derived.softmax
    log_softmax = derived.log_softmax

    # As `==` compares elements, look for a value in a set or a dict, and never in a list.
    __hash__ = object.__hash__

    def __eq__(self, other: "Value | float") -> "Value":  # type: ignore[override]
        return self.equals(other)

    def __ne__(self, other: "Value | float") -> "Value":  # type: ignore[override]
        return ~self.equals(other)

    def __invert__(self) -> "Value":
        return self.equals(0)

    def __and__(self, other: "Value") -> "Value":
        return self.where(other, 0) != 0

    def __or__(self, other: "Value") -> "Value":
        return self.where(1, other) != 0

    def __pow__(self, exponent: "Value | float") -> "Value":
        power = as_value(exponent).op
        if not isinstance(power, ops.Number):
            return apply("power", self, exponent)
        if power.value < 0:
            return 1 / self**-power.value
        if power.value == 0.5:
            return self.sqrt()
        if not power.value.is_integer():
            return apply("power", self, exponent)
        return derived.whole_power(self, int(power.value)) if power.value else number(1)

    def __repr__(self) -> str:
        return f"Value(shape={self.shape})"

    def __bool__(self) -> bool:
        raise FormulaError("a formula cannot branch on a value; use np.where(condition, a, b)")

    def __float__(self) -> NoReturn:
        raise FormulaError("a value is not one number; write x.exp(), not math.exp(x)")

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        raise FormulaError("a value holds no numbers yet, so it cannot become an array")

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        name = function.__name__ if method == "__call__" else f"{function.__name__}.{method}"
        return numpy_names.call(name, as_value(operands[0]), operands[1:], options)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        numpy_names.require_supported(function.__name__)
        return numpy_names.call(function.__name__, as_value(operands[0]), operands[1:], options)

    def where(self, yes: "Value | float", no: "Value | float") -> "Value":
        """Return `yes` where this value is true, and `no` elsewhere."""
        return where(self, yes, no)

    def leaky_relu(self, slope: float) -> "Value":
        # Its gradient, its ONNX node and the rewrites rely on a fixed slope that is not negative.
        if isinstance(slope, Value) or slope < 0:
            return (self < 0).where(slope * self, self)
        return apply("leaky_relu", self, slope)

    def clip(self, low: "Value | float | None", high: "Value | float | None") -> "Value":
        if isinstance(low, int | float) and isinstance(high, int | float):
            return apply("clip", self, low, high)
        raised = self if low is None else self.maximum(low)
        return raised if high is None else raised.minimum(high)

    def broadcast(self, shape: Shape) -> "Value":
        """Return the value in that shape, with a copy for every sample.

        All operations but the element-wise ones need such copies.
        """
        if self.is_truth:
            return self.where(1, 0).broadcast(shape)
        if self.shape == shape and self.varies == Varies.BY_SAMPLE:
            return self
        return Value(ops.Map("identity"), (self,), shape)

    def then(self, op: ops.Op, shape: Shape = ONE, *others: "Value", result: int = 0) -> "Value":
        return Value(op, (self.broadcast(self.shape), *others), shape, result=result)

    def reshape(self, shape: Shape) -> "Value":
        """Return the same numbers in another shape. They go by row, column, then channel."""
        shape = checked_shape(shape)
        if math.prod(shape) != self.size:
            raise FormulaError(f"cannot reshape {self.shape} to {shape}, as their sizes differ")
        return self if shape == self.shape else self.then(ops.Reshape(), shape)

    def pick(self, channels: Iterable[int]) -> "Value":
        """Return those channels of one pixel.

        A channel may be picked twice only if it depends on nothing that is learned.
        """
        chosen = tuple(channels)
        is_all = chosen == tuple(range(self.channels))
        return self if is_all else self.then(ops.Pick(chosen), (1, 1, len(chosen)))

    def lookup(self, table: "Value") -> "Value":
        return self.then(ops.Lookup(), (1, self.channels, table.channels), table)

    def sum(self, axis: Axis) -> "Value":
        if derived.is_pixels(axis):
            return self.mean(axis) * self.pixels
        return self.then(ops.SumChannels(), (*self.shape[:2], 1)) if self.channels > 1 else self

    def mean(self, axis: Axis) -> "Value":
        if not derived.is_pixels(axis):
            return self.sum(axis) * (1 / self.channels)
        return self.then(ops.MeanPixels(), (1, 1, self.channels)) if self.pixels > 1 else self

    def largest(self) -> "list[Value]":
        """Return the index of the first largest channel, and its value."""
        return results(ops.Largest(), [self], [(*self.shape[:2], 1)] * 2)

    def moments(self, group: int) -> "list[Value]":
        """Return each channel's mean and variance, over the pixels of each `group` samples."""
        return results(ops.Moments(group), [self], [(1, 1, self.channels)] * 2)

    def swap(self, axis: Literal["height", "channels"]) -> "Value":
        """Exchange the width with that axis."""
        height, width, channels = self.shape
        if axis not in ("height", "channels"):
            raise FormulaError(f'swap takes "height" or "channels", not {axis!r}')
        if axis == "height":
            return self.then(ops.Swap(0), (width, height, channels))
        return self.then(ops.Swap(2), (height, channels, width))

    def __matmul__(self, other: "Value") -> "Value":
        """Multiply within each sample: (rows, m, k) @ (rows, k, n) is (rows, m, n)."""
        if not isinstance(other, Value) or other.shape[:2] != (self.shape[0], self.channels):
            raise FormulaError(
                f"cannot multiply {self.shape} @ {getattr(other, 'shape', other)}: it takes values "
                "of (rows, m, k) and (rows, k, n); for a learnt matrix, use layer.linear"
            )
        shape = *self.shape[:2], other.channels
        return self.then(ops.MatMul(), shape, other.broadcast(other.shape))

    def conv(self, weight: "Value", window: Window, *bias: "Value") -> "Value":
        shape = window.height, window.width, weight.channels
        return self.then(ops.Conv(window), shape, weight, *bias)

    def pool(self, window: Window, takes_max: bool) -> "Value":
        return self.then(ops.Pool(window, takes_max), (window.height, window.width, self.channels))


def apply(function: str, *operands: object) -> Value:
    """Return an element-wise function of the operands."""
    inputs = tuple(map(as_value, operands))
    conditions = 1 if function == "where" else 0
    inputs = *inputs[:conditions], *map(_as_number, inputs[conditions:])
    numbers = [x.op.value for x in inputs if isinstance(x.op, ops.Number)]
    if len(numbers) == len(inputs) and function not in COMPARISONS:
        return number(FORMULAS[function](*np.array(numbers)))
    if function == "multiply" and numbers == [1]:
        return next(x for x in inputs if not isinstance(x.op, ops.Number))
    height, width, channels = map(max, ONE, *(x.shape for x in inputs))
    for x in inputs:
        if x.shape[:2] not in ((1, 1), (height, width)) or 1 < x.channels < channels:
            shapes = " and ".join(str(each.shape) for each in inputs if each.shape != ONE)
            raise FormulaError(
                f"cannot broadcast {shapes} in {function}; "
                "only one pixel or one channel is repeated to fit"
            )
    varies = max(x.varies for x in inputs)
    return Value(ops.Map(function), inputs, (height, width, channels), varies)


def where(condition: Value, yes: Value | float, no: Value | float) -> Value:
    """Return `yes` where the condition is true or not 0, and `no` elsewhere."""
    if condition.is_truth:
        return apply("where", condition, yes, no)
    return apply("where", condition.equals(0), no, yes)


def as_value(operand: object) -> Value:
    """Return a value for a number, or for a list or an array with a number for each channel."""
    if isinstance(operand, Value):
        return operand
    if isinstance(operand, float | int | Real | np.bool_):
        return number(float(operand))
    if not isinstance(operand, np.ndarray | list | tuple):
        raise FormulaError(f"a formula computes with values and numbers, not with {operand!r:.40}")
    array = np.array(operand, np.float64)
    if array.ndim > 1 or not array.size:
        raise FormulaError(
            f"an array in a formula has one number for each channel, not the shape {array.shape}"
        )
    return constant(array) if array.ndim else number(array.item())


def checked_shape(shape: Any) -> Shape:
    """Return the height, width and channels that a formula gave, if they are valid."""
    match shape:
        case (height, width, channels) if all(map(is_count, (height, width, channels))):
            return int(height), int(width), int(channels)
    raise FormulaError(f"a shape is three whole numbers, (height, width, channels), not {shape!r}")


def is_count(length: object) -> bool:
    return isinstance(length, int | np.integer) and bool(length > 0)


def _as_number(x: Value) -> Value:
    return x.where(1, 0) if x.is_truth else x


def joined(parts: Sequence[Value]) -> Value:
    """Concatenate the channels of values that have one pixel."""
    total = sum(x.channels for x in parts)
    if len(parts) == 1:
        return parts[0]
    return results(ops.Pick(tuple(range(total))), parts, [(1, 1, total)])[0]


def results(op: ops.Op, inputs: Sequence[Value], shapes: Sequence[Shape]) -> list[Value]:
    """Return the results of an operation that has several."""
    given = tuple(x.broadcast(x.shape) for x in inputs)
    return [Value(op, given, shape, result=index) for index, shape in enumerate(shapes)]


def number(value: float) -> Value:
    return Value(ops.Number(float(value)), varies=Varies.NEVER)


def constant(values: NDArray[Any]) -> Value:
    return Value(ops.Constant(values), (), (1, 1, len(values)), Varies.NEVER)


def field_of(name: str, shape: Shape = ONE) -> Value:
    return Value(ops.Input(name), (), shape)


def matrix_of(parameter: Parameter, learned: bool) -> Value:
    """Return a parameter as a value.

    Its rows stand where pixels would, so that it broadcasts with a number for each column.
    """
    shape = 1, parameter.rows, parameter.columns
    return Value(parameter, (), shape, Varies.BY_STEP if learned else Varies.NEVER)


def ordered(outputs: Iterable[Value], stop: Callable[[Value], bool] | None = None) -> list[Value]:
    """Return the outputs and all that they need, inputs first. The search ends at any `stop`."""
    found = set(outputs)
    waiting = list(found)
    while waiting:
        value = waiting.pop()
        if not (stop and stop(value)):
            new = set(value.inputs) - found
            waiting += new
            found |= new
    return sorted(found, key=lambda value: value.serial)


def evaluate(
    value: Value, matrix: Callable[[Parameter], NDArray[Any]], dtype: DTypeLike
) -> NDArray[Any]:
    """Return a value that never varies, as a matrix. It is worked out in float64."""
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
                case ops.FixedProduct(rows):
                    known[each] = _product_in_order(rows, known[each.inputs[0]])
        return np.broadcast_to(known[value], value.shape[1:]).astype(dtype)


def _product_in_order(rows: NDArray[Any], matrix: NDArray[Any]) -> NDArray[Any]:
    """Return `rows @ matrix` without BLAS, whose last bits vary with the CPU."""
    sums = []
    for row in rows:
        terms = np.flatnonzero(row)
        sums.append((row[terms, None] * matrix[terms]).sum(axis=0))
    return np.array(sums)
