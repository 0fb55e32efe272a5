"""An exponential moving average of the weights, taken as they are updated."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Formula

WARMUP_STEPS = 9


@dataclass(frozen=True)
class Averaging:
    """An update rule that also moves the average.

    It takes the arguments of `rule`, with the average before the state and its gain at the end.
    """

    rule: Formula

    def __call__(self, total: Any, average: Any, *rest: Any) -> tuple[Any, ...]:
        *operands, gain = rest
        weight, *state = self.rule(total, *operands)
        return average + gain * (weight - average), weight, *state


def gains(decay: float, steps: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return the newest weights' share of the average at each step.

    Until `decay` takes over, the average is of about the last tenth of the steps so far.
    """
    return np.maximum(1 - decay, WARMUP_STEPS / (steps + WARMUP_STEPS - 1))
