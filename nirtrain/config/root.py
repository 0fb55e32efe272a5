"""The whole config."""

from typing import Annotated, Literal

from pydantic import Field

from nirtrain.config.data import DataConfig
from nirtrain.config.loss import LossConfig
from nirtrain.config.lr import LrConfig
from nirtrain.config.minibatch import MinibatchConfig
from nirtrain.config.model import ModelConfig
from nirtrain.config.optimizer import AdamConfig, OptimizerConfig
from nirtrain.config.section import Count, NonNegative, Section, Seed, Shorthand

MOST_EPOCHS = 1_000_000


class EarlyStoppingConfig(Section):
    """Ends the run once the validation loss stops improving."""

    patience: Count = Field(description="Epochs without a better validation loss before the end.")


class Config(Section):
    """A nirtrain training run."""

    seed: Seed = Field(default=0, description="Seeds everything but the validation split.")
    epochs: int = Field(ge=1, le=MOST_EPOCHS, description="Passes over the training data.")
    data: DataConfig = Field(description="Where the samples are, and how to prepare them.")
    model: ModelConfig = Field(description="The network.")
    loss: LossConfig | None = Field(
        default=None, description="By default cross_entropy for classes and mse for regression."
    )
    optimizer: OptimizerConfig = Field(
        default=AdamConfig.model_construct(), description="The update rule."
    )
    lr: Annotated[LrConfig, Shorthand("base")] = Field(
        default=LrConfig.model_construct(), description="The learning rate and its annealing."
    )
    minibatch: Annotated[MinibatchConfig, Shorthand("size")] = Field(
        default=MinibatchConfig.model_construct(), description="The batch size and its schedule."
    )
    early_stopping: EarlyStoppingConfig | None = Field(
        default=None, description="Ends the run once the validation loss stops improving."
    )
    keep: Literal["last", "best"] = Field(
        default_factory=lambda given: "best" if given.get("early_stopping") else "last",
        description="Whose weights are saved: the last epoch's, or those with the best validation "
        "loss, which is the default under `early_stopping`.",
    )
    checkpoint_seconds: NonNegative = Field(default=30.0, description="Time between checkpoints.")
