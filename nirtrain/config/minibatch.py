"""The `minibatch` section: the batch size and how it changes."""

from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from nirtrain.config.formulas import BY_TYPE_WITH_FORMULAS, SizeFormula
from nirtrain.config.section import (
    BARE_NAME,
    ConflictError,
    Count,
    Epochs,
    NonNegative,
    Positive,
    Section,
)

Ramp = Annotated[
    NonNegative,
    Field(
        description="Epochs that the rate takes to get there: a stair for each, or if this is a "
        "fraction, a straight line. 0 or 1 is at once."
    ),
]
LrScaling = Annotated[
    Literal["linear", "sqrt", "none"] | None,
    Field(description="How the rate follows the size: by default linear under SGD, else sqrt."),
]


class FixedSizeConfig(Section):
    """One size for the whole run."""

    type: Literal["constant"] = "constant"


class StepConfig(Section):
    """Multiplies the size at regular intervals."""

    type: Literal["step"] = "step"
    every: Epochs = Field(description="Epochs between changes; it may be a fraction.")
    factor: Positive = Field(default=2.0, description="Each change multiplies the size by this.")
    ramp: Ramp = 0
    lr_scaling: LrScaling = None


class ChangeConfig(Section):
    """A new size, a new rate, or both."""

    after_epoch: Epochs = Field(description="Epochs before the change; it may be a fraction.")
    size: Count | None = Field(default=None, description="The new batch size.")
    lr: Positive | None = Field(default=None, description="The rate that replaces `lr.base`.")
    ramp: Ramp = 0

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.lr is None and self.ramp:
            raise ConflictError(("ramp",), "only the rate ramps; add `lr`, or remove `ramp`")
        if self.lr is None and self.size is None:
            raise ConflictError((), "changes nothing; add `size` or `lr`")
        return self


class ExplicitConfig(Section):
    """Changes listed one by one."""

    type: Literal["explicit"] = "explicit"
    steps: list[ChangeConfig] = Field(min_length=1, description="The changes, in any order.")

    @field_validator("steps")
    @classmethod
    def _one_per_epoch(cls, steps: list[ChangeConfig]) -> list[ChangeConfig]:
        seen = set()
        for index, step in enumerate(steps):
            if step.after_epoch in seen:
                problem = f"a second change after epoch {step.after_epoch:.10g}; merge the two"
                raise ConflictError((index, "after_epoch"), problem)
            seen.add(step.after_epoch)
        return steps


class ReplaceDecayConfig(Section):
    """Grows the batch where `lr.schedule` would have lowered the rate."""

    type: Literal["replace_decay"] = "replace_decay"


class AdaptiveConfig(Section):
    """Grows the batch with the gradient noise scale, which is measured while training. It saves
    updates over its first size, and seldom over the best fixed one."""

    type: Literal["adaptive"] = "adaptive"
    lr_scaling: LrScaling = None


SizeScheduleConfig = Annotated[
    FixedSizeConfig
    | StepConfig
    | ExplicitConfig
    | ReplaceDecayConfig
    | AdaptiveConfig
    | SizeFormula,
    BY_TYPE_WITH_FORMULAS,
    BARE_NAME,
]


class MinibatchConfig(Section):
    """The batch size."""

    size: Count = Field(default=64, description="Samples per step, at the start of the run.")
    max: Count | None = Field(
        default=None,
        description="The size that no schedule goes beyond. Under `replace_decay` and `adaptive` "
        "it defaults to a tenth of the training set.",
    )
    micro: Count | None = Field(
        default=None, description="The most samples in memory at once; gradients accumulate."
    )
    drop_last: bool = Field(default=False, description="Whether to skip a short last batch.")
    schedule: SizeScheduleConfig = Field(
        default=FixedSizeConfig.model_construct(), description="How the size changes over the run."
    )
    measure_noise: bool = Field(
        default=False,
        description="Whether each epoch reports the gradient noise scale, as it always does under "
        "`adaptive`. It changes no weight.",
    )

    @property
    def measures_noise(self) -> bool:
        return self.measure_noise or isinstance(self.schedule, AdaptiveConfig)

    @field_validator("max")
    @classmethod
    def _holds_size(cls, largest: int | None, info: ValidationInfo) -> int | None:
        size = info.data.get("size", 1)
        if largest is not None and size > largest:
            raise ValueError(f"is below the starting size, {size}; raise `max` or lower `size`")
        return largest
