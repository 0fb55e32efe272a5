"""What the labels of forecasts are to the network, and what they are scored against."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.series.cells import Cells
from nirtrain.data.series.training import Forecasts
from nirtrain.metrics.predictions import FORECAST

MOST_SPREADS = 50
"""A label is held this near the first guess, so that a break in a quiet series cannot swamp all."""
SEASONS_TRIED = 3


def in_spreads(labels: NDArray[np.float64], features: NDArray[Any]) -> NDArray[np.float32]:
    """Return how far each label lies from its first guess, which the features end with."""
    guess, spread = features[:, 0, 0, -2:].astype(np.float64).T
    return np.asarray(np.clip((labels - guess) / spread, -MOST_SPREADS, MOST_SPREADS), np.float32)


def facts_of(forecasts: Forecasts, labels: NDArray[np.float64]) -> NDArray[np.void]:
    """Return a `FORECAST` for each sample."""
    windows, history = forecasts.windows, forecasts.history
    facts = np.zeros(len(labels), FORECAST)
    facts["true"] = labels
    facts["series"] = windows.series
    facts["origin"] = windows.panel.starts[windows.series] + windows.known
    facts["date"] = windows.dates
    facts["lead"] = windows.leads
    facts["scale"] = np.where(windows.series >= 0, forecasts.scales[windows.series], 0)

    last = Cells.of(windows.read(np.ones((1, 1)))[0]).filled(history.shape.typical_level)[0]
    facts["last_value"] = last
    season = history.baseline_season
    nearest = season - (windows.leads - 1) % season
    for back in reversed(range(SEASONS_TRIED)):
        [value] = windows.read((nearest + back * season)[None])[0]
        last = np.where(np.isnan(value), last, value)
    facts["last_season"] = last
    return facts
