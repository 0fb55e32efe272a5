"""The `loss` section."""

from typing import Annotated, Literal

from pydantic import Field

from nirtrain.config.formulas import BY_TYPE_WITH_FORMULAS, LossFormula
from nirtrain.config.section import BARE_NAME, Fraction, Positive, Section

MEDIAN = 0.5
MOST_LEVELS = 99


class CrossEntropyConfig(Section):
    """The usual loss for classification. It includes the softmax, so the model needs none."""

    type: Literal["cross_entropy"] = "cross_entropy"
    label_smoothing: Fraction = Field(
        default=0.0,
        description="The share of each label's probability that is spread evenly over all classes.",
    )
    class_weight: Literal["balanced"] | None = Field(
        default=None,
        description="With `balanced`, each class is weighted by the inverse of its frequency.",
    )


class DistanceConfig(Section):
    """The mean squared error, or the mean absolute error. Classes become one-hot targets."""

    type: Literal["mse", "mae"]


class HuberConfig(Section):
    """Squared error near the target, absolute error far from it."""

    type: Literal["huber"] = "huber"
    delta: Positive = Field(
        default=1.0,
        description="The error at which the loss changes from squared to absolute. In a "
        "regression it is in standard deviations of the target.",
    )


class PoissonConfig(Section):
    """A loss for counts and amounts that are never negative. The model outputs a log mean."""

    type: Literal["poisson"] = "poisson"


class QuantileConfig(Section):
    """The pinball loss, which gives prediction intervals. The median is the prediction."""

    type: Literal["quantile"] = "quantile"
    levels: list[Annotated[float, Field(gt=0, lt=1)]] = Field(
        default=[0.1, 0.9],
        min_length=1,
        max_length=MOST_LEVELS,
        description="The quantiles to predict, in addition to the median. The default gives an "
        "80% interval.",
    )


LossConfig = Annotated[
    CrossEntropyConfig
    | DistanceConfig
    | HuberConfig
    | PoissonConfig
    | QuantileConfig
    | LossFormula,
    BY_TYPE_WITH_FORMULAS,
    BARE_NAME,
]


def takes_logits(loss: LossConfig | None) -> bool:
    """Return whether the model's outputs are logits, whose softmax gives probabilities."""
    if isinstance(loss, LossFormula):
        return loss.task == "classification"
    return isinstance(loss, CrossEntropyConfig)
