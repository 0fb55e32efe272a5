"""The element-wise functions. Each lets a NaN through, so that a divergence reaches the loss."""

import operator
from typing import Any

import numpy as np

from nirtrain.backends.base import Formula
from nirtrain.backends.special import exp, identity, log, normal_cdf, tanh


def logarithm(x: Any) -> Any:
    # A back end's `log` takes only positive numbers.
    return np.where(x > 0, log(x), np.where(x == 0, -np.inf, np.nan))


def power(x: Any, exponent: Any) -> Any:
    """Raise a number that is not negative to any power."""
    return np.where(exponent == 0, 1, exp(exponent * logarithm(x)))


FORMULAS: dict[str, Formula] = {
    "identity": identity,
    "detach": identity,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "where": np.where,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "round": np.rint,
    "exp": exp,
    "log": logarithm,
    "power": power,
    "clip": lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    "relu": lambda x: np.where(x < 0, 0, x),
    "leaky_relu": lambda x, slope: np.where(x < 0, slope * x, x),
    "sigmoid": lambda x: 1 / (1 + exp(-x)),
    "tanh": tanh,
    "normal_cdf": normal_cdf,
}

COMPARISONS = {"less", "less_equal", "equal"}
"""Comparisons give truth values, which only `where` reads, and which are never stored."""

NEVER_FALL = {"relu", "leaky_relu", "sigmoid", "tanh", "normal_cdf"}
"""The functions that never decrease."""

COSTLY = {"divide", "sqrt", "exp", "log", "power", "sigmoid", "tanh", "normal_cdf"}
