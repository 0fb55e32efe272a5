"""The `loss` section."""

from typing import Annotated, Literal

from pydantic import Field

from nirtrain.config.section import BARE_NAME, BY_TYPE, Fraction, Positive, Section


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


LossConfig = Annotated[CrossEntropyConfig | DistanceConfig | HuberConfig, BY_TYPE, BARE_NAME]
