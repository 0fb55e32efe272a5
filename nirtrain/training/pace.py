"""How an epoch is cut into calls of the trainer.

A call cannot be interrupted, so it should be short; each costs some Python, so it should not be
too short. The cuts never change a result.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

CALL_SECONDS = 0.1


class Pace:
    """Learns, for each batch size, how many steps fit into a call."""

    def __init__(self) -> None:
        self._steps: dict[int, int] = {}

    def calls(self, sizes: NDArray[np.int64], first: int, stops: list[int]) -> Iterator[slice]:
        """Yield runs of equal steps that cover `sizes[first:]`, and that cross none of `stops`."""
        size_changes = (np.flatnonzero(np.diff(sizes)) + 1).tolist()
        for end in sorted([*size_changes, *stops, len(sizes)]):
            while first < min(end, len(sizes)):
                last = min(end, len(sizes), first + self._steps.get(int(sizes[first]), 1))
                yield slice(first, last)
                first = last

    def observe(self, batch_size: int, steps: int, seconds: float) -> None:
        self._steps[batch_size] = max(1, int(steps * CALL_SECONDS / max(seconds, 1e-6)))
