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
        description="The number of epochs that the learning rate takes to reach its new value. "
        "With 0 or 1 it jumps there."
    ),
]
LrScaling = Annotated[
    Literal["linear", "sqrt", "none"] | None,
    Field(
        description="How the learning rate grows with the batch size: `linear`, `sqrt` or "
        "`none`. The default is `linear` for SGD, and `sqrt` for the other optimizers."
    ),
]


class FixedSizeConfig(Section):
    """The batch size stays the same."""

    type: Literal["constant"] = "constant"


class StepConfig(Section):
    """The batch size is multiplied by `factor` at regular intervals."""

    type: Literal["step"] = "step"
    every: Epochs = Field(description="The number of epochs between changes. It may be a fraction.")
    factor: Positive = Field(default=2.0, description="Each change multiplies the size by this.")
    ramp: Ramp = 0
    lr_scaling: LrScaling = None


class ChangeConfig(Section):
    """One change in an `explicit` schedule: a new batch size, a new learning rate, or both."""

    after_epoch: Epochs = Field(
        description="The change is made after this many epochs. It may be a fraction."
    )
    size: Count | None = Field(default=None, description="The new batch size.")
    lr: Positive | None = Field(
        default=None, description="The new learning rate, in place of `lr.base`."
    )
    ramp: Ramp = 0

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.lr is None and self.ramp:
            raise ConflictError(("ramp",), "only the rate ramps; add `lr`, or remove `ramp`")
        if self.lr is None and self.size is None:
            raise ConflictError((), "changes nothing; add `size` or `lr`")
        return self


class ExplicitConfig(Section):
    """You list each change of the batch size and the learning rate."""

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
    """The batch grows wherever `lr.schedule` would have lowered the learning rate."""

    type: Literal["replace_decay"] = "replace_decay"


class AdaptiveConfig(Section):
    """The batch grows with the gradient noise scale, which is measured during training."""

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

    size: Count = Field(
        default=64, description="The number of samples in a batch, at the start of the run."
    )
    max: Count | None = Field(
        default=None,
        description="The largest batch size that a schedule may reach. For `replace_decay` and "
        "`adaptive`, the default is a tenth of the training set.",
    )
    micro: Count | None = Field(
        default=None,
        description="The most samples to compute at once, to save memory. The gradients of these "
        "micro-batches are accumulated into one update.",
    )
    drop_last: bool = Field(
        default=False, description="Whether to skip an epoch's last batch if it is short."
    )
    schedule: SizeScheduleConfig = Field(
        default=FixedSizeConfig.model_construct(),
        description="How the batch size changes over the run.",
    )
    measure_noise: bool = Field(
        default=False,
        description="Whether to measure the gradient noise scale in each epoch. `adaptive` "
        "always does. It does not change the trained weights.",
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
