"""Converting a regression target between its original units and the model's standardized ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.exact import rounded

LARGEST_LOG = 88.0
"""The bound on a predicted logarithm, which keeps every prediction a finite float32."""


@dataclass(frozen=True)
class Units:
    mean: float = 0.0
    std: float = 1.0
    log_shift: float | None = None
    """The shift of a log scale, if any. `mean` and `std` then describe `log(value + shift)`."""

    never_negative: bool = False

    def scaled(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Return the values on the log scale, if any. One that has no logarithm is not finite."""
        if self.log_shift is None:
            return values
        with np.errstate(all="ignore"):
            return np.asarray(rounded(np.log(values + self.log_shift)))

    def standardized(self, values: NDArray[Any]) -> NDArray[np.float32]:
        return np.asarray((self.scaled(values) - self.mean) / self.std, np.float32)

    def true(self, targets: NDArray[Any]) -> NDArray[np.float64]:
        """Undo `standardized`, to float32's precision. A target of 0 comes back as exactly 0."""
        return np.where(targets == self.standardized(np.zeros(1)), 0.0, self._values(targets))

    def shortest(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Round the results of `true` to the fewest decimals that give the same targets."""
        targets = self.standardized(values)
        for rough in [values.round(decimals) for decimals in range(12, -1, -1)]:
            values = np.where(self.standardized(rough) == targets, rough, values)
        return values

    def predicted(self, outputs: Any) -> Any:
        values = self._values(outputs)
        return np.maximum(values, 0.0) if self.never_negative else values

    def _values(self, standardized: Any) -> Any:
        values = standardized.astype(np.float64) * self.std + self.mean
        if self.log_shift is None:
            return values
        return rounded(np.exp(np.minimum(values, LARGEST_LOG))) - self.log_shift
