"""Calls a schedule that a plug-in defines, and refuses a factor that no run could use."""

import hashlib
import math
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.formulas import RateFormula, SizeFormula
from nirtrain.errors import FormulaError
from nirtrain.plugins.blame import blaming

Schedule = RateFormula | SizeFormula

EVEN_POINTS = 10_000
EARLY_POINTS = 0.5 ** np.arange(14, 30)
"""A warm-up may be over before the first of the even points."""


def factors(schedule: Schedule, progress: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the schedule's factor at each share of the run."""
    is_rate = isinstance(schedule, RateFormula)
    function = type(schedule).function
    keys = schedule.keyword_values
    points = progress.tolist()
    with blaming(schedule, ("lr" if is_rate else "minibatch", "schedule")):
        with np.errstate(all="ignore"):  # what is not finite gets a message of its own
            found = [function(point, **keys) for point in points]
        for point, factor in zip(points, found, strict=True):
            if not (type(factor) is float and 0 < factor < math.inf):
                _check(factor, point, allows_zero=is_rate)
    return np.array(found, np.float64)


def survey(schedule: Schedule) -> NDArray[np.float64]:
    """Return the factors all through a run, so that a bad one is found before training."""
    even_points = np.arange(EVEN_POINTS) / EVEN_POINTS
    return factors(schedule, np.sort(np.append(even_points, EARLY_POINTS)))


def digest(schedule: Schedule) -> str:
    """Return a checksum of the factors, without the last bits, which vary with the platform."""
    with np.errstate(over="ignore"):
        rounded = survey(schedule).round(9).astype("<f4")
    return hashlib.sha256(rounded.tobytes()).hexdigest()


def _check(factor: object, progress: float, *, allows_zero: bool) -> None:
    if isinstance(factor, np.ndarray | np.generic) and factor.shape == ():
        factor = factor.item()
    if isinstance(factor, Real) and (0 < float(factor) < math.inf or (allows_zero and factor == 0)):
        return
    least = "0 or more" if allows_zero else "above 0"
    raise FormulaError(
        f"the schedule gives {factor!r} at a progress of {progress:.6g}; "
        f"it must give a finite number, {least}, for every progress from 0 to just under 1"
    )
