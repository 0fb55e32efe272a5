"""The recipe for forecasting series."""

from nirtrain.data.kinds.history import History
from nirtrain.data.read.dates import DAY
from nirtrain.jobs.init.recipe import Line, Recipe

FEW_SAMPLES = 40_000
"""With fewer samples, a network soon learns them by heart. It gets dropout and more members, and no
bins, with which it would take the chance events of each date for a season."""
EPOCHS = 3
HOLIDAY_YEARS = 4
"""With fewer years of days, fine bins of the calendar learn chance events and not holidays."""


def forecast_members(samples: int) -> int:
    return 6 if samples < FEW_SAMPLES else 2


def _bins(history: History, samples: int) -> int:
    if samples < FEW_SAMPLES:
        return 0
    learns_holidays = history.steps.length == DAY and history.shape.cycles >= HOLIDAY_YEARS
    return 48 if learns_holidays else 8


def for_forecasts(history: History, samples: int) -> Recipe:
    bins = _bins(history, samples)
    batch = 256 if samples > 100_000 else 128 if samples > 20_000 else 64
    layers = [
        f"{{type: embedding, bins: {bins}, waves: 0, size: 4, target_means: false}}",
        "{type: dense, units: 128}",
        "relu",
        "{type: dense, units: 96}",
        "relu",
    ]
    if samples < FEW_SAMPLES:
        layers.insert(1, "{type: dropout, rate: 0.2}")
    training: list[Line] = [
        ("loss: {type: quantile, levels: [0.05, 0.95]}", "the median, and a 90% interval"),
        ("optimizer: {type: adamw, weight_decay: 0.1}", ""),
        ("lr: {base: 0.004, schedule: {type: wsd, decay: 0.7}}", ""),
        (f"minibatch: {batch}", ""),
    ]
    return Recipe(EPOCHS, [], layers, training, [("init: lecun", "")])
