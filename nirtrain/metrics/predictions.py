"""The few numbers for each sample that metrics need from a model's outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.costs import Costs
from nirtrain.exact import rounded

RARE_RATIO = 5

LEAST_PROBABILITY = 1e-26
"""The engine's `exp` may give 0 below this."""

FORECAST = np.dtype(
    [(name, np.int64) for name in ("series", "origin")]
    + [(name, float) for name in ("date", "lead", "true", "scale", "last_season", "last_value")]
)
"""The facts of one forecast. The forecasts of one series from one date share their origin.

The scale is the unit of the series' MASE, or 0 if it has none.
"""


@dataclass(frozen=True)
class Predictions:
    """One head's predictions beside the true labels. Each array has a row for each sample."""

    true: NDArray[Any]
    predicted: NDArray[Any]
    """A class index, or a value in the target's units."""

    weights: NDArray[np.float64]
    """A sample that has no label has a weight of 0."""

    losses: NDArray[Any]
    groups: NDArray[Any] | None = None
    """Each sample's `data.group`. The samples of one group are not independent."""

    out_of_reach: NDArray[np.bool_] | None = None
    """The samples whose label the model cannot predict, such as a class that training lacked.
    They count as errors, but have no loss and no probability."""

    of_true: NDArray[Any] | None = None
    of_predicted: NDArray[Any] | None = None
    """The outputs for the true and the predicted class: probabilities, under cross-entropy."""

    positive: int | None = None
    """The index of the positive class, if there are two classes."""

    of_positive: NDArray[Any] | None = None
    margins: NDArray[np.float64] | None = None
    """The lead of the positive class's output over the other's."""

    costs: Costs | None = None
    skew: float = 1.0
    """The factor by which the loss's class weights multiply the odds of the positive class."""

    quantiles: NDArray[np.float64] | None = None
    """A column for each level."""

    forecasts: NDArray[np.void] | None = None
    """Each sample's `FORECAST`."""

    def __len__(self) -> int:
        return len(self.true)

    def take(self, rows: NDArray[Any]) -> "Predictions":
        return replace(self, **{name: array[rows] for name, array in self._arrays().items()})

    def within_reach(self) -> "Predictions":
        """Return a copy in which the samples that are out of reach have a weight of 0."""
        if self.out_of_reach is None:
            return self
        return replace(self, weights=self.weights * ~self.out_of_reach)

    @staticmethod
    def joined(pieces: Sequence["Predictions"]) -> "Predictions":
        whole: dict[str, Any] = {}
        for name in pieces[0]._arrays():
            whole[name] = np.concatenate([getattr(piece, name) for piece in pieces])
        return replace(pieces[0], **whole)

    def _arrays(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if isinstance(part, np.ndarray)}


def log_of(probabilities: Any) -> Any:
    return rounded(np.log(np.maximum(probabilities, LEAST_PROBABILITY, dtype=np.float64)))


def has_rare_class(counts: Sequence[float]) -> bool:
    """Return whether some class that occurs is at most a fifth as common as another."""
    return RARE_RATIO * min(count for count in counts if count) <= max(counts)
