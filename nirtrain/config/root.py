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
]


def _require_validation(info: ValidationInfo, *key: str) -> None:
    if (data := info.data.get("data")) and data.validation == 0 and not info.data.get("folds"):
        problem = "needs validation data, but data.validation is 0; set that to a share such as 0.1"
        raise ConflictError(key, problem)


class EarlyStoppingConfig(Section):
    """Ends the run once `metric` stops improving. It needs validation data."""

    patience: Count = Field(description="Validations without an improvement before the end.")


class AverageConfig(Section):
    """An exponential moving average of the weights. Training itself does not see it."""

    decay: Fraction = Field(
        default=0.999,
        description="The share of the average that a step keeps. Step t keeps at most "
        "(t - 1) / (t + 8), so that the first weights are soon forgotten.",
    )


class Config(Section):
    """A nirtrain training run."""

    seed: Seed = Field(
        default=0,
        description="Seeds the initial weights, order, dropout, augmentation and rate noise, "
        "but not the validation split.",
    )
    steps: Count | None = Field(
        default=None, description="A budget of updates, in place of `epochs`; annealing spans it."
    )
    epochs: Annotated[int, Field(ge=1, le=MOST_EPOCHS)] | None = Field(
        default=None,
        validate_default=True,
        description="Passes over the training data, unless `steps` is given.",
    )
    validate_every: Count | None = Field(
        default=None,
        description="Updates between lines of scores, in place of an epoch; the run's end has one "
        "too. `keep`, `early_stopping` and `plateau` follow them.",
    )
    folds: int | None = Field(
        default=None,
        ge=2,
        le=64,
        description="Train this many members, each validated on the rows that it does not train "
        "on, and average them. No share is then held out, except under `data.time`.",
    )
    data: DataConfig = Field(description="Where the samples are, and how to prepare them.")
    refit: bool | None = Field(
        default=None,
        description="Also train a copy of the model on all rows, held-out ones included, and save "
        "that copy. On by default under `data.time`, unless a target has classes or tags.",
    )
    model: ModelConfig = Field(description="The layers and their initial weights.")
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
    average: Annotated[AverageConfig, Shorthand("decay")] | None = Field(
        default=None, description="Validates and keeps a moving average of the weights."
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
        description="Measured on the validation data, it picks the kept epoch, the early stop, the "
        "threshold between two classes and a sweep's ranking. By default the loss picks the epoch.",
    )
    early_stopping: EarlyStoppingConfig | None = Field(
        default=None, description="Ends the run once `metric` stops improving."
    )
    keep: Literal["last", "best"] = Field(
        default_factory=lambda given: (
            "best" if given.get("early_stopping") or given.get("metric") else "last"
        ),
        description="Which epoch's weights are saved: `last` by default, `best` under "
        "`early_stopping` or `metric`. `best` needs validation data.",
    )
    precision: Precision = Field(
        default="float32",
        description="Faster, less exact arithmetic. `int8` computes a frozen backbone's training "
        "features in integers, and the saved model is float32. `bfloat16` rounds the factors of "
        "large matrix products, which is faster on AMD's Zen 4 and later.",
    )
    measure_norms: bool = Field(
        default=False,
        description="Whether each line of scores reports every parameter's weight, gradient and "
        "update norm. It changes no weight.",
    )
    checkpoint_seconds: NonNegative = Field(default=30.0, description="Time between checkpoints.")

    @model_validator(mode="before")
    @classmethod
    def _fine_tuning_crops(cls, given: Any) -> Any:
        """A regression may well be about where something is, or how large."""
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
        model, lr, epochs = map(info.data.get, ("model", "lr", "epochs"))
        if (
            model
            and minibatch.micro
            and minibatch.micro < (group := batch_norm_group(model.layers))
        ):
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
    """Any change but a flip makes a new picture in each epoch, so the backbone joins the step."""
    changes = config.data.augment.model_copy(update={"flip": False})
    return bool(config.model.pretrained) and config.model.freeze and changes == Augment()
