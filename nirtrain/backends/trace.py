"""A formula as data: its operations, recorded by calling it on symbols.

A trace is all that a back end knows of a formula. So any callable will do, and two callables with
the same trace share a kernel.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nirtrain.backends import special
from nirtrain.backends.base import Formula

_ARITHMETIC = "add", "sub", "mul", "truediv"
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_LOGIC = ("and", "or", "invert")
_OPERATORS = *_ARITHMETIC, "neg", *_COMPARISONS, *_LOGIC
_SPECIAL: tuple[Any, ...] = (
    special.exp,
    special.log,
    special.tanh,
    special.normal_cdf,
    special.bfloat16,
)
_NUMPY: tuple[Any, ...] = np.where, np.absolute, np.sqrt, np.rint, np.maximum, np.minimum

OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, f"__{name}__") for name in _OPERATORS},
    **{f.__name__: f for f in (*_NUMPY, *_SPECIAL)},
}
"""Everything that a formula may use, besides numbers.

`&`, `|` and `~` combine comparisons. In any other operation, a comparison counts as 0 or 1.
"""

Step = tuple[Any, ...]
"""An operation's name and the numbers of its operands, or "number" and a float in hexadecimal."""


@dataclass(frozen=True)
class Trace:
    """A formula's steps. Values are numbered: first the operands, then each step's result."""

    operands: int
    steps: tuple[Step, ...]
    results: tuple[int, ...]
    gives_tuple: bool

    def __call__(self, operands: Sequence[Any], number: Callable[[float], Any]) -> list[Any]:
        """Compute the results. `number` makes a value of the operands' kind from a float."""
        values = [number(x) if isinstance(x, int | float) else x for x in operands]
        for name, *given in self.steps:
            if name == "number":
                values.append(number(float.fromhex(*given)))
            else:
                values.append(OPERATIONS[name](*(values[i] for i in given)))
        return [values[i] for i in self.results]

    def returned(self, results: Sequence[Any]) -> Any:
        """Return the results as the formula would: in a tuple, or one on its own."""
        return tuple(results) if self.gives_tuple else results[0]


def trace(formula: Formula, operands: int) -> Trace:
    origin = Symbol({}, operands, 0)
    returned = formula(*(Symbol(origin.steps, operands, i) for i in range(operands)))
    gives_tuple = isinstance(returned, tuple)
    results = tuple(map(origin.number_of, returned if gives_tuple else (returned,)))
    return Trace(operands, tuple(origin.steps), results, gives_tuple)


class Symbol:
    """A placeholder for a value. Using it records a step, unless that step is already recorded."""

    def __init__(
        self, steps: dict[Step, int], operands: int, number: int, is_truth: bool = False
    ) -> None:
        self.steps = steps
        self._operands = operands
        self._number = number
        self._is_truth = is_truth

    def number_of(self, value: Any, as_truth: bool = False) -> int:
        if as_truth != (isinstance(value, Symbol) and value._is_truth):
            value = self.apply("ne", value, 0) if as_truth else self.apply("where", value, 1, 0)
        if isinstance(value, Symbol):
            return value._number
        return self._take(("number", float(value).hex()))

    def _take(self, step: Step) -> int:
        return self.steps.setdefault(step, self._operands + len(self.steps))

    def apply(self, name: str, *operands: Any) -> "Symbol":
        name = _UFUNC_NAMES.get(name, name)
        if name not in OPERATIONS:
            raise TypeError(f"a formula cannot use {name}")
        # The number of leading operands that are conditions.
        truths = len(operands) if name in _LOGIC else int(name == "where")
        step = name, *(self.number_of(x, as_truth=i < truths) for i, x in enumerate(operands))
        is_truth = name in _COMPARISONS + _LOGIC
        return Symbol(self.steps, self._operands, self._take(step), is_truth=is_truth)

    def __array_ufunc__(self, function: Any, method: str, *operands: Any) -> "Symbol":
        return self.apply(function.__name__, *operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        return self.apply(function.__name__, *operands)

    def __abs__(self) -> "Symbol":
        return self.apply("absolute", self)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on its operands; use np.where")


_UFUNC_NAMES = {
    **{"subtract": "sub", "multiply": "mul", "divide": "truediv", "negative": "neg"},
    **{"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"},
    **{"equal": "eq", "not_equal": "ne"},
}
"""The ufuncs that NumPy calls when one of its scalars is on the left of an operator."""


def _method(name: str, order: int = 1) -> Callable[..., Symbol]:
    return lambda *operands: operands[0].apply(name, *operands[::order])


for _name in _OPERATORS:
    setattr(Symbol, f"__{_name}__", _method(_name))
for _name in _ARITHMETIC:
    setattr(Symbol, f"__r{_name}__", _method(_name, -1))
for _function in _SPECIAL:
    _function.register(Symbol, _method(_function.__name__))
