"""Arithmetic that gives the same bits on every CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def ordered_sum(values: NDArray[Any], start: float = 0.0) -> float:
    """Add the values one after another, so that a sum made in pieces equals the sum made whole."""
    return float(np.cumsum(np.concatenate(([start], values), dtype=np.float64))[-1])


def squares(values: NDArray[Any]) -> NDArray[np.float64]:
    return np.square(values.astype(np.float64))


def rounded(values: Any) -> Any:
    """Round to float32's precision, because the last bits of `log` and `exp` vary with the CPU."""
    return values.astype(np.float32).astype(np.float64)
