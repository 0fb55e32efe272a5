"""The whole config."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator, model_validator
from pydantic_core import PydanticKnownError

from nirtrain.config.costs import Costs
from nirtrain.config.data import Augment, DataConfig
from nirtrain.config.loss import LossConfig
from nirtrain.config.lr import LrConfig, PlateauConfig, falls
from nirtrain.config.minibatch import MinibatchConfig, ReplaceDecayConfig
from nirtrain.config.model import ModelConfig, batch_norm_group
from nirtrain.config.optimizer import AdamConfig, OptimizerConfig
from nirtrain.config.section import (
    ConflictError,
    Count,
    Fraction,
    NonNegative,
    Section,
    Seed,
    Shorthand,
)

MOST_EPOCHS = 1_000_000

Precision = Literal["float32", "bfloat16", "int8"]
MetricName = Literal[
    "log_loss",
    "accuracy",
    "balanced_accuracy",
    "f1",
    "auc",
    "average_precision",
    "cost",
    "rmse",
    "mae",
    "mase",
    "wape",
]


def _require_validation(info: ValidationInfo, *key: str) -> None:
    data = info.data.get("data")
    if data and data.validation == 0 and not info.data.get("folds"):
        problem = "needs validation data, but data.validation is 0; set that to a share such as 0.1"
        raise ConflictError(key, problem)


class EarlyStoppingConfig(Section):
    """Stop training when the validation score stops improving. It needs validation data."""

    patience: Count = Field(
        description="How many epochs without a better score to wait before stopping. With "
        "`validate_every`, it counts validations."
    )


class AverageConfig(Section):
    """An exponential moving average of the weights. Training goes on with the raw weights."""

    decay: Fraction = Field(
        default=0.999,
        description="The share of the old average that each update keeps. It is lower early in "
        "the run, so that the random first weights are soon forgotten.",
    )


class Config(Section):
    """A nirtrain training run."""

    seed: Seed = Field(
        default=0,
        description="The random seed for the initial weights, shuffling, dropout, augmentation "
        "and rate noise. The validation split has its own, `data.split_seed`.",
    )
    steps: Count | None = Field(
        default=None,
        description="The length of the run in updates of the weights. Give either this or "
        "`epochs`.",
    )
    epochs: Annotated[int, Field(ge=1, le=MOST_EPOCHS)] | None = Field(
        default=None,
        validate_default=True,
        description="The number of passes over the training data. Give either this or `steps`.",
    )
    validate_every: Count | None = Field(
        default=None,
        description="Score the model after every so many updates, rather than after each epoch. "
        "It is always scored at the end too.",
    )
    folds: int | None = Field(
        default=None,
        ge=2,
        le=64,
        description="Train this many networks by k-fold cross-validation, and average their "
        "predictions. Every row is then used for both training and validation, except with "
        "`data.time`, which still holds out the latest rows.",
    )
    data: DataConfig = Field(description="Where the samples are, and how to prepare them.")
    refit: bool | None = Field(
        default=None,
        description="Whether to also train a copy of the model on all rows, including the "
        "validation rows, and save that copy. With `data.time` it is on by default, unless a "
        "target has classes or tags.",
    )
    model: ModelConfig = Field(description="The layers and their initial weights.")
    loss: LossConfig | None = Field(
        default=None,
        description="The loss function. By default it is `cross_entropy` for classification and "
        "`mse` for regression.",
    )
    optimizer: OptimizerConfig = Field(
        default=AdamConfig.model_construct(), description="The optimizer and its options."
    )
    lr: Annotated[LrConfig, Shorthand("base")] = Field(
        default=LrConfig.model_construct(), description="The learning rate and its schedule."
    )
    minibatch: Annotated[MinibatchConfig, Shorthand("size")] = Field(
        default=MinibatchConfig.model_construct(), description="The batch size and its schedule."
    )
    average: Annotated[AverageConfig, Shorthand("decay")] | None = Field(
        default=None,
        description="Validate and save a moving average of the weights, as in `average: 0.999`.",
    )
    threshold: Annotated[float, Field(ge=0, le=1)] | None = Field(
        default=None,
        description="For two classes or tags: predict the positive class when its probability is "
        "at least this. It takes the place of the threshold that `metric` would choose.",
    )
    costs: Costs | None = Field(
        default=None,
        description="For two classes or tags: what each kind of mistake costs. `eval` then shows "
        "the mean cost of a sample, and `metric: cost` chooses the threshold by it.",
    )
    metric: MetricName | None = Field(
        default=None,
        description="The validation score to optimize. It chooses the saved epoch, when to stop "
        "early, the threshold between two classes, and a sweep's winner. By default the "
        "validation loss is used.",
    )
    early_stopping: EarlyStoppingConfig | None = Field(
        default=None,
        description="Stop training when `metric`, or else the validation loss, stops improving.",
    )
    keep: Literal["last", "best"] = Field(
        default_factory=lambda given: (
            "best" if given.get("early_stopping") or given.get("metric") else "last"
        ),
        description="Which epoch's weights are saved: the `last`, or the `best` on the "
        "validation data. The default is `best` if you set `early_stopping` or `metric`, and "
        "otherwise `last`.",
    )
    precision: Precision = Field(
        default="float32",
        description="The arithmetic: `float32`, `int8` or `bfloat16`. `int8` computes a frozen "
        "backbone's training features about twice as fast, and the saved model is still float32. "
        "`bfloat16` rounds the factors of large matrix products, which is faster on AMD's Zen 4 "
        "and later.",
    )
    measure_norms: bool = Field(
        default=False,
        description="Whether to record the norm of every parameter's weight, gradient and "
        "update, in each epoch. It does not change the trained weights.",
    )
    checkpoint_seconds: NonNegative = Field(
        default=30.0,
        description="The seconds between checkpoints, from which `resume` continues a run that "
        "was killed.",
    )

    @model_validator(mode="before")
    @classmethod
    def _fine_tuning_crops(cls, given: Any) -> Any:
        """Crop pictures at random in fine-tuning, unless the config says otherwise.

        A regression gets no crops, since it may be about where something is, or how large.
        """
        match given:
            case {"model": {"pretrained": str() | Path(), "freeze": False}, "data": {**data}}:
                if "augment" not in data and data.get("task") != "regression":
                    return {**given, "data": {**data, "augment": {"crop": 0.5}}}
        return given

    # These check one field each, so that they run even when an unrelated field is wrong.

    @field_validator("epochs")
    @classmethod
    def _one_budget(cls, epochs: int | None, info: ValidationInfo) -> int | None:
        if epochs and info.data.get("steps"):
            raise ValueError("`steps` takes its place; remove one, or set it to null")
        if not epochs and info.data.get("steps", 1) is None:
            raise PydanticKnownError("missing")
        return epochs

    @field_validator("model")
    @classmethod
    def _backbone_normalizes(cls, model: ModelConfig, info: ValidationInfo) -> ModelConfig:
        data = info.data.get("data")
        if model.pretrained and data and data.normalize not in (None, "scale"):
            raise ConflictError(
                ("pretrained",), "has its own mean and deviation; remove data.normalize"
            )
        return model

    @field_validator("precision")
    @classmethod
    def _int8_has_a_backbone(cls, precision: Precision, info: ValidationInfo) -> Precision:
        model = info.data.get("model")
        if precision == "int8" and model and not model.pretrained:
            raise ValueError(
                "int8 is only for a pretrained backbone; remove this, or set model.pretrained"
            )
        return precision

    @field_validator("lr")
    @classmethod
    def _plateau_is_measurable(cls, lr: LrConfig, info: ValidationInfo) -> LrConfig:
        if isinstance(lr.schedule, PlateauConfig):
            _require_validation(info, "schedule")
        return lr

    @field_validator("metric")
    @classmethod
    def _cost_is_known(cls, metric: str | None, info: ValidationInfo) -> str | None:
        # Costs that are wrong are absent from `info.data`, and have their own error.
        if metric == "cost" and "costs" in info.data and info.data["costs"] is None:
            raise ValueError("needs `costs`, as in costs: {false_positive: 1, false_negative: 20}")
        return metric

    @field_validator("metric", "early_stopping", "keep")
    @classmethod
    def _best_is_measurable(cls, value: object, info: ValidationInfo) -> object:
        if value not in (None, "last"):
            _require_validation(info)
        return value

    @field_validator("minibatch")
    @classmethod
    def _fits_the_run(cls, minibatch: MinibatchConfig, info: ValidationInfo) -> MinibatchConfig:
        model = info.data.get("model")
        lr = info.data.get("lr")
        epochs = info.data.get("epochs")
        group = batch_norm_group(model.layers) if model else 1
        if minibatch.micro and minibatch.micro < group:
            problem = f"cannot hold a batch_norm group of {group}; raise it, or lower `group`"
            raise ConflictError(("micro",), problem)
        replaces = isinstance(minibatch.schedule, ReplaceDecayConfig)
        if replaces and lr and not falls(lr.schedule, epochs):
            problem = "has no decay to replace, as the rate never falls; set lr.schedule to one "
            raise ConflictError(("schedule",), f"{problem}that does, such as cosine")
        return minibatch


def saved_precision(config: Config) -> Precision:
    """Return the arithmetic of a run's saved model. int8 only makes the training features."""
    return "float32" if config.precision == "int8" else config.precision


def runs_once(config: Config) -> bool:
    """Return whether the backbone's features can be computed once, before training.

    Any augmentation but a flip makes new pictures in each epoch, so the backbone must then run
    in every step.
    """
    changes = config.data.augment.model_copy(update={"flip": False})
    return bool(config.model.pretrained) and config.model.freeze and changes == Augment()
