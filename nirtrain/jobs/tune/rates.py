"""The best rate for any batch size, and a config's schedules fitted to it."""

from dataclasses import dataclass
from typing import Any

from nirtrain.config.minibatch import ExplicitConfig, StepConfig
from nirtrain.config.root import Config
from nirtrain.schedules.plan import Plan

Settings = dict[str, Any]
MOST_EXCESS = 2
"""A `step` schedule stops growing the batch before its rate passes the best by this factor."""


@dataclass(frozen=True)
class BestRate:
    """The best learning rate as a function of the batch size (McCandlish et al. 2018).

    It grows with the size, and levels off as the size nears the gradient noise scale.
    """

    known_size: int
    known_rate: float
    noise_scale: float
    power: float

    def at(self, size: int, share: float = 1.0) -> float:
        growth = (1 + self.noise_scale / self.known_size) / (1 + self.noise_scale / size)
        return float(f"{share * self.known_rate * growth**self.power:.2g}")


def sets_its_sizes(config: Config) -> bool:
    """Return whether the batch schedule builds on its first size, so that only rates are tuned."""
    return isinstance(config.minibatch.schedule, StepConfig | ExplicitConfig)


def advised_settings(plan: Plan, size: int, best: BestRate) -> Settings:
    """Return the config's `lr` and `minibatch` sections, tuned for a run that starts at `size`."""
    config = plan.config
    lr = config.lr.model_dump(exclude_unset=True, exclude={"base"})
    minibatch = config.minibatch.model_dump(exclude_unset=True, exclude={"size"})
    base = best.at(size)
    if isinstance(config.minibatch.schedule, StepConfig):
        minibatch |= _limit(plan, base, best)
    elif plan.changes:
        base, changes = _stage_by_stage(plan, size, best)
        minibatch["schedule"] = {"type": "explicit", "steps": changes}
    return {"lr": {"base": base, **lr}, "minibatch": {"size": size, **minibatch}}


def _limit(plan: Plan, base: float, best: BestRate) -> Settings:
    """Return the `max`, if any, that stops a `step` schedule before its rate is far too high."""
    largest = plan.config.minibatch.size
    for change in plan.changes:
        assert change.size and change.lr
        if not plan.reaches(change.after_epoch):
            break
        if base * change.lr / plan.config.lr.base > MOST_EXCESS * best.at(change.size):
            return {"max": largest}
        largest = max(largest, change.size)
    return {}


def _stage_by_stage(plan: Plan, start: int, best: BestRate) -> tuple[float, list[Settings]]:
    """Return the base rate and the steps of an `explicit` schedule, with each stage's rate tuned.

    A stage's relative rate is its rate divided by the usual scaling for its batch size. The stage
    with the highest gets the best rate for its size, and the others keep their ratios to it. So a
    rate that follows the size becomes the best one throughout, and a rate that decays still does.
    """
    stages = [(start, plan.config.lr.base)]
    for change in plan.changes:
        size, rate = stages[-1]
        stages.append((min(change.size or size, plan.largest), change.lr or rate))
    relative_rates = [rate / size**best.power for size, rate in stages]
    highest = max(
        relative_rates[: 1 + sum(plan.reaches(change.after_epoch) for change in plan.changes)]
    )
    base, *rates = (
        best.at(size, min(relative / highest, 1))
        for (size, _), relative in zip(stages, relative_rates, strict=True)
    )
    changes = [
        {"after_epoch": _plain(change.after_epoch), "size": size, "lr": rate}
        | ({"ramp": _plain(change.ramp)} if change.ramp else {})
        for change, (size, _), rate in zip(plan.changes, stages[1:], rates, strict=True)
    ]
    return base, changes


def _plain(epochs: float) -> float:
    """Return a whole number as an int, so that 3 is not printed as 3.0."""
    return epochs if epochs % 1 else int(epochs)
