"""The `optimizer` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, Strict, model_validator

from nirtrain.config.section import (
    BARE_NAME,
    BY_TYPE,
    ConflictError,
    Fraction,
    NonNegative,
    Positive,
    Section,
)

ClipNorm = Annotated[
    Positive | None,
    Field(
        description="Gradient clipping. A gradient with a larger norm is scaled down to this norm."
    ),
]


class GroupConfig(Section):
    """A group of parameters that is frozen, or has its own learning rate or weight decay."""

    match: str = Field(
        description="The parameters in the group. Give a layer, such as `layers.2`, or a pattern "
        "of names, such as `*.shortcut.weight`."
    )
    frozen: bool = Field(
        default=False,
        description="Whether these parameters are frozen. A frozen batch norm uses its running "
        "statistics in training too.",
    )
    lr_factor: Positive = Field(default=1.0, description="Multiplies the learning rate.")
    weight_decay: NonNegative | None = Field(
        default=None, description="The weight decay for this group, in place of the optimizer's."
    )


Groups = Annotated[
    list[GroupConfig],
    Field(
        description="Groups of parameters with their own settings. A parameter belongs to the "
        "first group that matches it."
    ),
]


class MomentumRampConfig(Section):
    """The momentum moves in a straight line to another value, and then stays there."""

    type: Literal["linear"] = "linear"
    to: Fraction = Field(description="The final momentum.")
    over: float = Field(
        default=1.0, gt=0, le=1, description="The share of the run that the change takes."
    )


class MomentumCycleConfig(Section):
    """The momentum moves to another value and back, like the learning rate's `one_cycle`."""

    type: Literal["one_cycle"] = "one_cycle"
    to: Fraction = Field(description="The momentum at the turning point.")
    peak: float = Field(
        default=0.3, gt=0, lt=1, description="The share of the run before the turning point."
    )


MomentumScheduleConfig = Annotated[MomentumRampConfig | MomentumCycleConfig, BY_TYPE, BARE_NAME]
MomentumSchedule = Annotated[
    MomentumScheduleConfig | None,
    Field(description="How `momentum`, or Adam's first beta, changes over the run."),
]
Betas = Annotated[tuple[Fraction, Fraction], Strict(False)]


class SgdConfig(Section):
    """Stochastic gradient descent, with or without momentum."""

    type: Literal["sgd"] = "sgd"
    momentum: Fraction = Field(default=0.0, description="The momentum. 0.9 is a common choice.")
    momentum_schedule: MomentumSchedule = None
    form: Literal["classic", "pytorch"] = Field(
        default="classic",
        description="`classic` keeps the rate inside the velocity, `v = momentum * v - lr * g`, "
        "and `pytorch` outside it. They differ only when the rate changes.",
    )
    nesterov: bool = Field(default=False, description="Whether to use Nesterov's momentum.")
    weight_decay: NonNegative = Field(
        default=0.0,
        description="An L2 penalty on the weights. Biases and normalization layers get none.",
    )
    clip_norm: ClipNorm = None
    groups: Groups = Field(default=[])

    @property
    def first_momentum(self) -> float:
        return self.momentum

    @property
    def has_momentum(self) -> bool:
        return bool(self.momentum or self.momentum_schedule)

    @model_validator(mode="after")
    def _nesterov_has_momentum(self) -> Self:
        if self.nesterov and not self.has_momentum:
            raise ConflictError(("nesterov",), "needs momentum; add `momentum: 0.9`")
        return self


class AdamConfig(Section):
    """Adam, or AdamW, which is Adam with decoupled weight decay."""

    type: Literal["adam", "adamw"] = "adam"
    betas: Betas = Field(
        default=(0.9, 0.999), description="The decay rates of the first and second moments."
    )
    momentum_schedule: MomentumSchedule = None
    eps: Positive = Field(
        default=1e-8, description="Added to the square root of the second moment."
    )
    weight_decay: NonNegative = Field(
        default_factory=lambda given: 0.01 if given.get("type") == "adamw" else 0.0,
        description="The weight decay: by default 0 for `adam`, and 0.01 for `adamw`. Biases and "
        "normalization layers get none.",
    )
    clip_norm: ClipNorm = None
    groups: Groups = Field(default=[])

    @property
    def first_momentum(self) -> float:
        return self.betas[0]


class MuonConfig(Section):
    """Muon for the hidden layers' matrices, and AdamW for the rest, with one learning rate."""

    type: Literal["muon"] = "muon"
    momentum: Fraction = Field(default=0.95, description="Muon's momentum.")
    momentum_schedule: MomentumSchedule = None
    betas: Betas = Field(default=(0.9, 0.999), description="The betas of the AdamW part.")
    eps: Positive = Field(default=1e-8, description="The epsilon of the AdamW part.")
    weight_decay: NonNegative = Field(
        default=0.01,
        description="Decoupled weight decay, for both parts. Biases and normalization layers get "
        "none.",
    )
    clip_norm: ClipNorm = None
    groups: Groups = Field(default=[])

    @property
    def first_momentum(self) -> float:
        return self.momentum


OptimizerConfig = Annotated[SgdConfig | AdamConfig | MuonConfig, BY_TYPE, BARE_NAME]
