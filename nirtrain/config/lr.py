"""The `lr` section: the learning rate and how it anneals."""

from math import inf
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from nirtrain.config.formulas import BY_TYPE_WITH_FORMULAS, RateFormula
from nirtrain.config.section import (
    BARE_NAME,
    LARGEST_COUNT,
    LARGEST_NUMBER,
    ConflictError,
    Count,
    Epochs,
    NonNegative,
    Positive,
    Section,
)


def _divides(factor: float) -> float:
    if factor < 1:
        raise ValueError(
            f"the rate is divided by this, so it must be at least 1; did you mean {1 / factor:.4g}?"
        )
    return factor


Divisor = Annotated[
    float,
    Field(gt=0, le=LARGEST_NUMBER, json_schema_extra={"minimum": 1}),
    AfterValidator(_divides),
]
TargetFactor = Annotated[
    Divisor, Field(description="The final learning rate is the starting rate divided by this.")
]
FinalFactor = Annotated[
    Divisor | None,
    Field(
        description="The final learning rate is the starting rate divided by this. If you leave "
        "it out, the rate falls to 0."
    ),
]
DropFactor = Annotated[Divisor, Field(description="Each drop divides the rate by this.")]


class ConstantConfig(Section):
    """The learning rate stays the same."""

    type: Literal["constant"] = "constant"


class SmoothDecayConfig(Section):
    """The rate falls in a straight line, exponentially, or along an S-shaped curve."""

    type: Literal["linear", "exp", "tanh"]
    target_factor: TargetFactor


class StairsConfig(Section):
    """The rate falls exponentially, in stairs. `jdexp` also jumps partway back up in each."""

    type: Literal["dexp", "jdexp"]
    target_factor: TargetFactor
    steps: int = Field(ge=2, le=LARGEST_COUNT, description="The number of stairs.")


class CosineConfig(Section):
    """The rate falls along half a cosine wave."""

    type: Literal["cosine"] = "cosine"
    target_factor: FinalFactor = None


class OneCycleConfig(Section):
    """The rate rises from a 25th of `lr.base` to all of it, and then falls to almost 0."""

    type: Literal["one_cycle"] = "one_cycle"
    peak: float = Field(
        default=0.3, gt=0, lt=1, description="The share of the run at which the rate peaks."
    )


class WsdConfig(Section):
    """Warm-up, stable, decay: the rate rises, stays the same, and falls in a straight line."""

    type: Literal["wsd"] = "wsd"
    decay: float = Field(
        default=0.2, gt=0, le=1, description="The share of the run over which the rate falls."
    )
    target_factor: FinalFactor = None


class DropConfig(Section):
    """The rate is divided by `factor` at regular intervals, or after each listed epoch."""

    type: Literal["drop"] = "drop"
    every: Epochs | None = Field(
        default=None, description="The number of epochs between drops. It may be a fraction."
    )
    after_epochs: Annotated[list[Epochs], Field(min_length=1)] | None = Field(
        default=None,
        description="The epochs after which the rate drops. Give either this or `every`.",
    )
    factor: DropFactor = 10.0

    @property
    def listed_epochs(self) -> list[float]:
        """The epochs that the config names. Under `every`, that is the first drop's."""
        return [self.every] if self.every else self.after_epochs or []

    @field_validator("after_epochs")
    @classmethod
    def _distinct(cls, epochs: list[float] | None) -> list[float] | None:
        if epochs and len(set(epochs)) < len(epochs):
            raise ValueError("lists an epoch twice; list each once")
        return epochs

    @model_validator(mode="after")
    def _says_when(self) -> Self:
        if self.every and self.after_epochs:
            raise ConflictError(("every",), "cannot be used with `after_epochs`; remove one")
        if not self.listed_epochs:
            problem = "does not say when to drop; add `every: 3` or `after_epochs: [3, 6]`"
            raise ConflictError((), problem)
        return self


class PlateauConfig(Section):
    """The rate is divided by `factor` whenever the validation loss stops improving."""

    type: Literal["plateau"] = "plateau"
    factor: DropFactor = 10.0
    patience: Count = Field(
        default=10,
        description="How many epochs without a better validation loss to wait before a drop. "
        "With `validate_every`, it counts validations.",
    )


AnnealingConfig = Annotated[
    ConstantConfig
    | SmoothDecayConfig
    | StairsConfig
    | CosineConfig
    | OneCycleConfig
    | WsdConfig
    | DropConfig
    | PlateauConfig
    | RateFormula,
    BY_TYPE_WITH_FORMULAS,
    BARE_NAME,
]


class LrConfig(Section):
    """The learning rate."""

    base: Positive = Field(
        default=0.001, description="The learning rate before any schedule changes it."
    )
    schedule: AnnealingConfig = Field(
        default=ConstantConfig.model_construct(),
        description="How the learning rate changes over the run.",
    )
    warmup: NonNegative = Field(
        default=0.0,
        description="The number of epochs over which the rate rises from 0. If it is 0, `wsd` "
        "still warms up, for a twentieth of the run.",
    )
    noise: NonNegative = Field(
        default=0.0,
        description="Random noise on the rate. Each update's rate is multiplied by 1 + noise * "
        "abs(z), where z is standard normal.",
    )


def falls(schedule: AnnealingConfig, epochs: int | None) -> bool:
    """Return whether the schedule can lower the rate within the run."""
    match schedule:
        case ConstantConfig():
            return False
        case OneCycleConfig() | RateFormula():
            return True
        case DropConfig():
            return schedule.factor > 1 and min(schedule.listed_epochs) < (epochs or inf)
        case PlateauConfig():
            return schedule.factor > 1
        case _:
            return schedule.target_factor != 1
