"""What each kind of mistake between two classes costs."""

from pydantic import Field

from nirtrain.config.section import Positive, Section


class Costs(Section):
    """What each kind of mistake costs, in any unit. A right prediction costs nothing."""

    false_positive: Positive = Field(
        description="The cost of predicting the positive class for a sample that is not of it."
    )
    false_negative: Positive = Field(
        description="The cost of missing a sample of the positive class."
    )
