"""The calibration: settings that are fitted to held-out samples once a model is trained."""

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
"""The rise in total log likelihood that a temperature must give. If the probabilities are already
true, chance gives this much about 1 time in 70."""

PRIOR_PRECISION = 4.0
"""The precision of the prior on the temperature's logarithm. Without a prior, samples that are all
predicted correctly would drive the temperature to 0."""

MOST_NEWTON_STEPS = 20
LONGEST_STEP = 0.5
SHORTEST_STEP = 1e-3


class Calibration(Stored):
    """The settings that turn one head's outputs into predictions. The defaults change nothing."""

    temperature: Annotated[float, Field(gt=0)] = 1.0
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    positive: Literal[0, 1] = 1
    """The class that is predicted if its probability is at least `threshold`."""

    quantile_shifts: tuple[float, ...] = ()
    """The amount that is added to each quantile, in standardized units."""

    stretch: Annotated[float, Field(gt=0)] = 1.0
    """A forecast's factor on each quantile's distance from the median."""

    trend: float = 0.0
    """The value for `Head.trend`. The network applies it, so `outputs` does not."""

    def outputs(self, raw: Any, head: Head) -> Any:
        """Return each sample's probabilities, scores, quantiles or value.

        `raw` is an array, or a symbol of an ONNX file.
        """
        if not head.classes:
            return head.units.predicted(self._quantiles(raw, head) if head.levels else raw)
        if self.temperature == 1:
            return raw
        return _softmax(log_of(raw) / self.temperature).astype(raw.dtype)

    @property
    def adjusts_quantiles(self) -> bool:
        return any(self.quantile_shifts) or self.stretch != 1

    def classes(self, outputs: Any) -> Any:
        """Return each sample's class index, as the threshold decides it."""
        assert self.threshold is not None
        return classes_at(outputs.take(self.positive, 1), self.positive, self.threshold)

    def _quantiles(self, raw: Any, head: Head) -> Any:
        """Return the shifted quantiles. Outward from the median, none crosses the one before it."""
        shifted = raw.astype(np.float64) + np.array(self.quantile_shifts or 0.0)
        if self.stretch != 1:
            median = shifted.take([head.median], 1)
            shifted = median + (shifted - median) * self.stretch
        columns = [shifted.take([at], 1) for at in range(len(head.levels))]
        lower = list(accumulate(columns[head.median :: -1], np.minimum))
        upper = accumulate(columns[head.median :], np.maximum)
        return np.concatenate([*lower[:0:-1], *upper], axis=1)


def best_temperature(
    probabilities: NDArray[Any], true: NDArray[Any], weights: NDArray[np.float64]
) -> float:
    """Return the temperature (Guo et al. 2017). It is 1 unless another is clearly better."""
    count = _effective_count(weights)
    if count < FEWEST_SAMPLES:
        return 1.0
    weights = weights * (count / weights.sum())
    logs = log_of(probabilities)
    leads = logs - logs[np.arange(len(logs)), true, None]

    def cost(log_power: float) -> float:
        scaled = math.exp(log_power) * leads
        top = scaled.max(axis=1)
        losses = top + np.log(np.exp(scaled - top[:, None]).sum(axis=1))
        return float((weights * losses).sum()) + PRIOR_PRECISION * log_power**2 / 2

    log_power = 0.0
    # This is Newton's method, with only the positive part of the curvature.
    for _ in range(MOST_NEWTON_STEPS):
        scaled = math.exp(log_power) * leads
        chances = _softmax(scaled)
        expected = (chances * scaled).sum(axis=1)
        spread = (chances * scaled * scaled).sum(axis=1) - expected**2
        slope = float((weights * expected).sum()) + PRIOR_PRECISION * log_power
        curvature = float((weights * spread).sum()) + max(slope, 0) + PRIOR_PRECISION
        step = min(max(slope / curvature, -LONGEST_STEP), LONGEST_STEP)
        log_power -= step
        if abs(step) < SHORTEST_STEP:
            break
    is_clearly_better = cost(0) - cost(log_power) > CLEAR_GAIN
    if not is_clearly_better:
        return 1.0
    # Keep three digits, because the last bits of `exp` vary with the CPU.
    return float(f"{math.exp(-log_power):.3g}")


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
    """Return Kish's effective sample size, in which a few heavy samples count as only a few."""
    return float(weights.sum() ** 2 / (np.square(weights).sum() or 1))


def _softmax(logits: Any) -> Any:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
