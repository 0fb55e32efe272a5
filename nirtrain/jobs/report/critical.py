"""The updates that each batch size needs to reach one score (Shallue et al. 2019).

They follow S = S_min (1 + B_crit / B). Up to the critical batch size B_crit, a larger batch saves
updates nearly in proportion; beyond it, it mostly wastes samples (McCandlish et al. 2018).
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nirtrain.errors import InputError
from nirtrain.jobs.report.facts import RunFacts, differing_settings
from nirtrain.jobs.sweep.ranking import critical_value, rises

FEWEST_SIZES = 3
DRAWS = 400
FITTED_REACH = 100
"""The critical size is sought this many times beyond the smallest and the largest size."""

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Critical:
    value: float
    low: float
    high: float
    fewest_updates: float

    def updates(self, sizes: Floats) -> Floats:
        return self.fewest_updates * (1 + self.value / sizes)

    def __str__(self) -> str:
        return "{:,.0f} ({:,.0f} to {:,.0f})".format(
            *(float(f"{size:.2g}") for size in (self.value, self.low, self.high))
        )


@dataclass(frozen=True)
class Scaling:
    metric: str
    """The score's key in metrics.jsonl, such as `val_accuracy`."""

    score: float
    updates: dict[int, float]
    """The updates that each measurable batch size needs, at its quickest setting."""

    critical: Critical | None
    """The critical batch size. It is None unless it lies among the measured sizes."""

    advice: list[str]


@dataclass(frozen=True)
class Setting:
    """Runs that differ only in their seed. A curve's scores are signed so that they rise."""

    rate: float
    curves: list[tuple[Floats, Floats]]

    @property
    def best(self) -> float:
        """The highest score that every seed reaches."""
        return min(float(scores.max()) for _, scores in self.curves)


def batch_scaling(runs: Sequence[RunFacts], score: float | None = None) -> Scaling | None:
    """Measure the updates that each batch size needs to reach a score.

    Return None unless the runs are of one model and data set, at several fixed sizes.
    """
    names = runs[0].config.metric, "accuracy", "rmse", "mase"
    scored = {key for run in runs for line in run.history[:1] for key in line}
    key = next((f"val_{name}" for name in names if f"val_{name}" in scored), "val_loss")
    sign = 1 if rises(key) else -1
    if score is not None and not 0 < score <= (1 if rises(key) else 1e300):
        wanted = "a share, such as 0.84" if rises(key) else "a number above 0"
        raise InputError(f"--target-score is a value of {key}; give {wanted}")
    sizes = _settings_by_size(runs, key, sign)
    if len(sizes) < (FEWEST_SIZES if score is None else 1):
        return None
    level = _chosen_level(sizes) if score is None else sign * score
    generator = np.random.default_rng(0)
    draws = {}
    by_seed = {}
    remarks = defaultdict(list)
    for size, settings in sizes.items():
        remark = _obstacle(settings, level)
        if not remark:
            reaching = [setting for setting in settings if setting.best >= level]
            measured = [_log_updates(setting, level, generator) for setting in reaching]
            each = np.array([_resampled_mean(seeds, generator) for seeds in measured])
            quickest = each.mean(axis=1).argmin()
            draws[size] = each.min(axis=0)
            by_seed[size] = measured[quickest].mean(axis=1)
            rate = reaching[quickest].rate
            rates = [setting.rate for setting in settings]
            if rate in (min(rates), max(rates)):
                side = "above" if rate == max(rates) else "below"
                remark = f"Add a rate {side} {rate:g}, since that was the quickest one tried"
        remarks[remark].append(str(size))
    advice = [f"{text} at batch {', '.join(some)}." for text, some in remarks.items() if text]
    critical = None
    found = _estimate(draws, by_seed) if len(draws) >= FEWEST_SIZES else None
    if found is None:
        advice.insert(0, f"At least {FEWEST_SIZES} batch sizes must be measurable; add sizes.")
    elif found.value > max(draws):
        advice.insert(0, f"It is above the sizes tried; add sizes such as {4 * max(draws)}.")
    elif found.value < min(draws):
        advice.insert(0, f"It is below the sizes tried; add sizes such as {-(-min(draws) // 4)}.")
    else:
        critical = found
    updates = {size: float(np.exp(each.mean())) for size, each in draws.items()}
    return Scaling(key, sign * level, updates, critical, advice)


def _settings_by_size(runs: Sequence[RunFacts], key: str, sign: int) -> dict[int, list[Setting]]:
    differing = differing_settings([run.config for run in runs])
    if any(name.startswith(("model", "data")) and name != "data.split_seed" for name in differing):
        return {}
    seeds: dict[str, list[RunFacts]] = defaultdict(list)
    for run in runs:
        if run.config.minibatch.schedule.type == "constant":
            seeds[run.config.model_dump_json(exclude={"seed": True, "data": True})].append(run)
    sizes = defaultdict(list)
    for same in seeds.values():
        curves = [(run.column("step"), sign * run.column(key)) for run in same]
        if all(len(scores) and np.isfinite(scores).all() for _, scores in curves):
            sizes[same[0].history[0]["batch_size"]].append(Setting(same[0].config.lr.base, curves))
    return dict(sorted(sizes.items()))


def _obstacle(settings: list[Setting], level: float) -> str:
    """Return advice if a size's updates to `level` cannot be measured, or else ""."""
    reaching = [setting for setting in settings if setting.best >= level]
    if not reaching:
        return "Train longer, or add rates: the score is never reached"
    if any(scores[0] >= level for setting in reaching for _, scores in setting.curves):
        return "Set a lower validate_every: the first validation already has the score"
    return ""


def _chosen_level(sizes: dict[int, list[Setting]]) -> float:
    """Choose the score at which to compare the batch sizes.

    The candidates are each size's median score, which that size passes with room to spare. The one
    at which the most sizes can be measured wins, and the lowest breaks a tie.
    """

    def median(setting: Setting) -> float:
        return min(float(np.median(scores)) for _, scores in setting.curves)

    levels = sorted(float(f"{max(map(median, settings)):.3g}") for settings in sizes.values())
    return min(levels, key=lambda level: sum(bool(_obstacle(s, level)) for s in sizes.values()))


def _log_updates(setting: Setting, level: float, generator: np.random.Generator) -> Floats:
    """Return the logarithm of the updates to `level`, for each seed (row) and draw (column)."""
    return np.log([_crossings(*curve, level, generator) for curve in setting.curves])


def _resampled_mean(seeds: Floats, generator: np.random.Generator) -> Floats:
    """Return, for each draw, the mean over a resampling of the seeds."""
    drawn = np.take_along_axis(seeds, generator.integers(len(seeds), size=seeds.shape), 0)
    return np.asarray(drawn.mean(axis=0))


def _crossings(
    steps: Floats, scores: Floats, level: float, generator: np.random.Generator
) -> Floats:
    """Return `DRAWS` bootstrap estimates of the step at which a curve crosses `level`.

    Each is the cut that best separates the scores below the level from those above, under random
    weights. The first score to reach the level would be a lucky one, and would come earlier with
    more validations. Scores after the last one to reach it are a collapse or overfitting, and are
    ignored.
    """
    below = level - scores[: np.flatnonzero(scores >= level)[-1] + 1]
    votes = np.sign(below) * generator.exponential(size=(DRAWS, len(below)))
    last = votes[:, :-1].cumsum(axis=1).argmax(axis=1)
    share = below[last] / (below[last] - below[last + 1])
    crossings: Floats = steps[last] + share * np.diff(steps)[last]
    return crossings


def _estimate(draws_by_size: dict[int, Floats], by_seed: dict[int, Floats]) -> Critical:
    """Fit the critical size to the log updates, and give it the wider of two 95% intervals.

    The bootstrap shows the noise within each curve. Only the fit's residuals show how much one
    run differs from the next, and as there are few of them, that interval needs Student's t.
    """
    sizes = np.array([*draws_by_size])
    draws = np.array([*draws_by_size.values()])
    [value], [floor] = _fit(sizes, draws.mean(axis=1, keepdims=True))
    resampled, _ = _fit(sizes, draws)
    low, high = np.quantile(resampled, [0.025, 0.975])
    margin = min(_student_margin(by_seed, value, floor), 2 * np.log(FITTED_REACH))
    low = min(low, value * np.exp(-margin))
    high = max(high, value * np.exp(margin))
    return Critical(float(value), float(low), float(high), float(np.exp(floor)))


def _student_margin(by_seed: dict[int, Floats], value: float, floor: float) -> float:
    """Return half the width of a 95% interval for log B_crit, with the fit taken as linear."""
    sizes = np.array([*by_seed])
    seeds = np.array([len(runs) for runs in by_seed.values()])
    fitted = floor + np.log1p(value / sizes)
    residuals = np.concatenate([*by_seed.values()]) - fitted.repeat(seeds)
    freedom = len(residuals) - 2
    variance = np.square(residuals).sum() / freedom
    slopes = value / (value + sizes)  # of each fitted value, by log B_crit
    leverage = np.square(slopes - slopes.mean())
    error = np.sqrt(variance * (leverage / seeds).sum()) / leverage.sum()
    return float(critical_value(freedom) * error)


def _fit(sizes: Floats, draws: Floats) -> tuple[Floats, Floats]:
    """Fit B_crit and the logarithm of S_min to each column of `draws`, by least squares."""
    guesses = np.geomspace(sizes.min() / FITTED_REACH, sizes.max() * FITTED_REACH, 2001)
    shapes = np.log1p(guesses[:, None] / sizes)
    centred = shapes - shapes.mean(axis=1, keepdims=True)
    best = ((centred**2).sum(axis=1, keepdims=True) - 2 * centred @ draws).argmin(axis=0)
    return guesses[best], draws.mean(axis=0) - shapes[best].mean(axis=1)
