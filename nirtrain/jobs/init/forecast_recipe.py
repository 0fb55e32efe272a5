"""The recipe for forecasting series."""

from nirtrain.data.samples import Problem
from nirtrain.jobs.init.recipe import Line, Recipe

RATE = 0.004


def members_of_forecast(samples: int) -> int | None:
    return None


def for_forecasts(problem: Problem, samples: int) -> Recipe:
    batch = 256 if samples > 100_000 else 128 if samples > 20_000 else 64
    layers = [
        "{type: embedding, bins: 12, waves: 0, size: 4, target_means: false}",
        "{type: dense, units: 128}",
        "relu",
        "{type: dense, units: 96}",
        "relu",
    ]
    training: list[Line] = [
        ("loss: {type: quantile, levels: [0.05, 0.95]}", "the median, and a 90% interval"),
        ("optimizer: {type: adamw, weight_decay: 0.1}", ""),
        (f"lr: {{base: {RATE}, schedule: {{type: wsd, decay: 0.7}}}}", ""),
        (f"minibatch: {batch}", ""),
    ]
    return Recipe(4, [], layers, training, [("init: lecun", "")])
