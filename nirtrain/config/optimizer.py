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
    Positive | None, Field(description="Scales the whole gradient down to this norm at most.")
]


class GroupConfig(Section):
    """Parameters that are trained in their own way."""

    match: str = Field(
        description="A layer, such as `layers.2`, or saved names, such as `*.shortcut.weight`."
    )
    frozen: bool = Field(
        default=False,
        description="Whether they stay as they are. A frozen batch norm uses its running "
        "statistics in training too.",
    )
    lr_factor: Positive = Field(default=1.0, description="Multiplies the learning rate.")
    weight_decay: NonNegative | None = Field(
        default=None, description="In place of the optimizer's. It skips the same parameters."
    )


Groups = Annotated[
    list[GroupConfig], Field(description="Each parameter belongs to the first group that matches.")
]


class MomentumRampConfig(Section):
    """A straight line to another momentum, which then holds."""

    type: Literal["linear"] = "linear"
    to: Fraction = Field(description="The momentum at the end of the line.")
    over: float = Field(default=1.0, gt=0, le=1, description="The share of the run that it takes.")


class MomentumCycleConfig(Section):
    """To another momentum and back, in step with the rate's `one_cycle`."""

    type: Literal["one_cycle"] = "one_cycle"
    to: Fraction = Field(description="The momentum at the turn.")
    peak: float = Field(
        default=0.3, gt=0, lt=1, description="The share of the run before the turn."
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
    momentum: Fraction = Field(default=0.0, description="The share of velocity that a step keeps.")
    momentum_schedule: MomentumSchedule = None
    form: Literal["classic", "pytorch"] = Field(
        default="classic",
        description="`classic` keeps the rate inside the velocity, `v = momentum * v - lr * g`, "
        "and `pytorch` outside it. They differ only when the rate changes.",
    )
    nesterov: bool = Field(default=False, description="Whether to use Nesterov's momentum.")
    weight_decay: NonNegative = Field(
        default=0.0, description="An L2 penalty. It skips biases and the norms' parameters."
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
    """Adam, or AdamW, whose weight decay bypasses the moments."""

    type: Literal["adam", "adamw"] = "adam"
    betas: Betas = Field(
        default=(0.9, 0.999), description="The share of each moment that a step keeps."
    )
    momentum_schedule: MomentumSchedule = None
    eps: Positive = Field(default=1e-8, description="Added to the root of the second moment.")
    weight_decay: NonNegative = Field(
        default_factory=lambda given: 0.01 if given.get("type") == "adamw" else 0.0,
        description="0 for adam, 0.01 for adamw. It skips biases and the norms' parameters.",
    )
    clip_norm: ClipNorm = None
    groups: Groups = Field(default=[])

    @property
    def first_momentum(self) -> float:
        return self.betas[0]


class MuonConfig(Section):
    """Muon for the matrices of hidden layers, and AdamW for the rest. One rate serves both."""

    type: Literal["muon"] = "muon"
    momentum: Fraction = Field(default=0.95, description="The share of velocity that Muon keeps.")
    momentum_schedule: MomentumSchedule = None
    betas: Betas = Field(default=(0.9, 0.999), description="AdamW's.")
    eps: Positive = Field(default=1e-8, description="AdamW's.")
    weight_decay: NonNegative = Field(
        default=0.01, description="As AdamW's, for both. It skips biases and the norms' parameters."
    )
    clip_norm: ClipNorm = None
    groups: Groups = Field(default=[])

    @property
    def first_momentum(self) -> float:
        return self.momentum


OptimizerConfig = Annotated[SgdConfig | AdamConfig | MuonConfig, BY_TYPE, BARE_NAME]
