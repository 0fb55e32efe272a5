"""What a run settles on held-out samples once it is trained, to turn outputs into predictions."""

import math
from itertools import accumulate
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from nirtrain.config.loss import MEDIAN
from nirtrain.data.kinds.base import Stored
from nirtrain.data.samples import Head
from nirtrain.metrics.predictions import log_of
from nirtrain.metrics.thresholds import classes_at

FEWEST_SAMPLES = 50
CLEAR_GAIN = 3.0
"""In total log likelihood. Chance alone gives true probabilities this much about 1 time in 70."""

PRIOR_PRECISION = 4.0
"""Of the temperature's logarithm: without it, samples that are all right would drive it to 0."""


class Calibration(Stored):
    """The default leaves the outputs as they are."""

    temperature: Annotated[float, Field(gt=0)] = 1.0
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    positive: Literal[0, 1] = 1
    """The class that is predicted if its probability is at least `threshold`."""

    quantile_shifts: tuple[float, ...] = ()
    """In standardized units, for each level."""

    trend: float = 0.0
    """As in `Head`: the network applies it."""

    def outputs(self, raw: Any, head: Head) -> Any:
        """Rows of probabilities, scores, quantiles or one value: arrays, or an ONNX file's."""
        if not head.classes:
            return head.units.predicted(self._quantiles(raw, head) if head.levels else raw)
        if self.temperature == 1:
            return raw
        return _softmax(log_of(raw) / self.temperature).astype(raw.dtype)

    def classes(self, outputs: Any) -> Any:
        """By the threshold."""
        assert self.threshold is not None
        return classes_at(outputs.take(self.positive, 1), self.positive, self.threshold)

    def _quantiles(self, raw: Any, head: Head) -> Any:
        """Outward from the median, none may cross the one before it."""
        shifted = raw.astype(np.float64) + np.array(self.quantile_shifts or 0.0)
        columns = [shifted.take([at], 1) for at in range(len(head.levels))]
        lower = list(accumulate(columns[head.median :: -1], np.minimum))
        upper = accumulate(columns[head.median :], np.maximum)
        return np.concatenate([*lower[:0:-1], *upper], axis=1)


def best_temperature(
    probabilities: NDArray[Any], true: NDArray[Any], weights: NDArray[np.float64]
) -> float:
    """Temperature scaling (Guo et al. 2017), or 1 unless the samples clearly call for another."""
    if (count := _effective_count(weights)) < FEWEST_SAMPLES:
        return 1.0
    logs, weights = log_of(probabilities), weights * (count / weights.sum())
    leads = logs - logs[np.arange(len(logs)), true, None]

    def cost(log_power: float) -> float:
        scaled = math.exp(log_power) * leads
        top = scaled.max(axis=1)
        losses = top + np.log(np.exp(scaled - top[:, None]).sum(axis=1))
        return float((weights * losses).sum()) + PRIOR_PRECISION * log_power**2 / 2

    log_power = 0.0
    for _ in range(20):  # Newton's method, with the part of the curvature that is positive
        scaled = math.exp(log_power) * leads
        chances = _softmax(scaled)
        expected = (chances * scaled).sum(axis=1)
        spread = (chances * scaled * scaled).sum(axis=1) - expected**2
        slope = float((weights * expected).sum()) + PRIOR_PRECISION * log_power
        curvature = float((weights * spread).sum()) + max(slope, 0) + PRIOR_PRECISION
        log_power -= (step := min(max(slope / curvature, -0.5), 0.5))
        if abs(step) < 1e-3:
            break
    # Three digits, as the last bits of `exp` vary with the CPU.
    return float(f"{math.exp(-log_power):.3g}") if cost(0) - cost(log_power) > CLEAR_GAIN else 1.0


def best_shift(excess: NDArray[Any], level: float, weights: NDArray[np.float64]) -> float:
    """Return what to add to a quantile so that `level` of new samples fall below it.

    `excess` is how far each held-out sample lies above the quantile. This is conformalized
    quantile regression (Romano et al. 2019), applied to each tail: of n samples, the shift covers
    a share that is (n + 1) / n times the level.
    """
    if level < MEDIAN:
        return -best_shift(-excess, 1 - level, weights)
    count = _effective_count(weights)
    if not count:
        return 0.0
    # The tolerance keeps an exact rank, such as 19 of 19, from being rounded up to the next.
    needed = level * (count + 1) / count - 1e-9
    if needed > 1:
        # Too few samples to vouch for this level: the quantile may move outward, but not inward.
        return max(float(excess[weights > 0].max()), 0.0)
    return float(np.quantile(excess, needed, weights=weights, method="inverted_cdf"))


def _effective_count(weights: NDArray[np.float64]) -> float:
    """Kish's: a few heavy samples say no more than a few samples."""
    return float(weights.sum() ** 2 / (np.square(weights).sum() or 1))


def _softmax(logits: Any) -> Any:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
