"""The NumPy functions that work on a value. Each one calls a method of its first argument."""

from collections.abc import Mapping, Sequence
from typing import Any

from nirtrain.errors import FormulaError

SAME_NAMES = (
    *("sqrt", "exp", "log", "tanh", "round", "maximum", "minimum", "clip", "where"),
    *("sum", "mean", "var", "max", "min", "reshape"),
)
METHODS = {name: name for name in SAME_NAMES} | {
    "absolute": "abs",
    "add": "__add__",
    "subtract": "__sub__",
    "multiply": "__mul__",
    "divide": "__truediv__",
    "power": "__pow__",
    "negative": "__neg__",
    "less": "__lt__",
    "less_equal": "__le__",
    "greater": "__gt__",
    "greater_equal": "__ge__",
    "equal": "__eq__",
    "not_equal": "__ne__",
}


def require_supported(name: str) -> None:
    if name not in METHODS:
        raise FormulaError(
            f"a formula cannot use np.{name}; docs/reference/formulas.md lists what it can use"
        )


def call(name: str, first: object, others: Sequence[object], options: Mapping[str, object]) -> Any:
    """Return `np.name(first, *others, **options)`."""
    require_supported(name)
    return getattr(first, METHODS[name])(*others, **options)
