"""The `loss` section."""

from typing import Annotated, Literal

from pydantic import Field

from nirtrain.config.formulas import BY_TYPE_WITH_FORMULAS, LossFormula
from nirtrain.config.section import BARE_NAME, Fraction, Positive, Section

MEDIAN = 0.5
MOST_LEVELS = 99


class CrossEntropyConfig(Section):
    """Log-softmax and negative log-likelihood in one, so a model has no softmax layer."""

    type: Literal["cross_entropy"] = "cross_entropy"
    label_smoothing: Fraction = Field(
        default=0.0, description="The share of each target that is spread over all classes."
    )
    class_weight: Literal["balanced"] | None = Field(
        default=None,
        description="`balanced` weights each class by the inverse of its frequency; "
        "the weights average 1 over the training set.",
    )


class DistanceConfig(Section):
    """The mean squared or absolute error over the outputs. Classes become one-hot targets."""

    type: Literal["mse", "mae"]


class HuberConfig(Section):
    """Squared error near the target, absolute error far from it."""

    type: Literal["huber"] = "huber"
    delta: Positive = Field(
        default=1.0,
        description="The error at which the loss turns linear; for a regression, "
        "in standard deviations of the target.",
    )


class PoissonConfig(Section):
    """For counts and amounts that are never negative. The model gives the mean's logarithm."""

    type: Literal["poisson"] = "poisson"


class QuantileConfig(Section):
    """The pinball loss, with an output for each level. The median is the prediction."""

    type: Literal["quantile"] = "quantile"
    levels: list[Annotated[float, Field(gt=0, lt=1)]] = Field(
        default=[0.1, 0.9],
        min_length=1,
        max_length=MOST_LEVELS,
        description="The quantiles to predict, beside 0.5. The default gives an 80% interval.",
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
