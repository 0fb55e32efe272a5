"""One step of dual coordinate descent. The formula runs on arrays, and inside a kernel."""

from typing import Any

import numpy as np


def next_duals(duals: Any, errors: Any, sides: Any, costs: Any, curvature: Any) -> Any:
    """Return the best dual variables of one sample, with those of all other samples fixed.

    With a squared error this is ridge regression. Where `sides` is 1 or -1, the dual is kept to
    that sign, which makes the loss a squared hinge.
    """
    moved = duals + (costs * errors - duals) / (costs * curvature + 1)
    return np.where(moved * sides < 0, 0, moved)
