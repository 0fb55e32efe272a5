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
TargetFactor = Annotated[Divisor, Field(description="The run ends at the rate divided by this.")]
FinalFactor = Annotated[
    Divisor | None, Field(description="The run ends at the rate divided by this; by default, at 0.")
]
DropFactor = Annotated[Divisor, Field(description="Each drop divides the rate by this.")]


class ConstantConfig(Section):
    """No annealing."""

    type: Literal["constant"] = "constant"


class SmoothDecayConfig(Section):
    """A linear, exponential or S-shaped fall."""

    type: Literal["linear", "exp", "tanh"]
    target_factor: TargetFactor


class StairsConfig(Section):
    """An exponential fall in equal stairs. `jdexp` goes half-way back up in the middle ones."""

    type: Literal["dexp", "jdexp"]
    target_factor: TargetFactor
    steps: int = Field(ge=2, le=LARGEST_COUNT, description="The number of stairs.")


class CosineConfig(Section):
    """Half a cosine."""

    type: Literal["cosine"] = "cosine"
    target_factor: FinalFactor = None


class OneCycleConfig(Section):
    """Up from a 25th of the rate to all of it, then down to almost nothing."""

    type: Literal["one_cycle"] = "one_cycle"
    peak: float = Field(
        default=0.3, gt=0, lt=1, description="The share of the run at which the rate peaks."
    )


class WsdConfig(Section):
    """Warm up, hold, then fall in a straight line."""

    type: Literal["wsd"] = "wsd"
    decay: float = Field(
        default=0.2, gt=0, le=1, description="The share of the run over which the rate falls."
    )
    target_factor: FinalFactor = None


class DropConfig(Section):
    """Divides the rate at regular intervals, or after each listed epoch."""

    type: Literal["drop"] = "drop"
    every: Epochs | None = Field(
        default=None, description="Epochs between drops; it may be a fraction."
    )
    after_epochs: Annotated[list[Epochs], Field(min_length=1)] | None = Field(
        default=None,
        description="In place of `every`: the epochs, or fractions of them, that end in a drop.",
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
    """A drop whenever the validation loss stops improving. It needs validation data."""

    type: Literal["plateau"] = "plateau"
    factor: DropFactor = 10.0
    patience: Count = Field(
        default=10, description="Validations without a better loss before a drop."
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

    base: Positive = Field(default=0.001, description="The rate before any schedule applies.")
    schedule: AnnealingConfig = Field(
        default=ConstantConfig.model_construct(), description="How the rate anneals over the run."
    )
    warmup: NonNegative = Field(
        default=0.0,
        description="Epochs over which the rate rises from 0. Under `wsd`, 0 stands for a "
        "twentieth of the run.",
    )
    noise: NonNegative = Field(
        default=0.0,
        description="Multiplies each step's rate by 1 + |z| * noise, z standard normal.",
    )


def falls(schedule: AnnealingConfig, epochs: int | None) -> bool:
    """Whether the schedule can lower the rate within the run."""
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
