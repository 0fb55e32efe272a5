"""What a run records of its pretrained backbone: enough to build it again with no hub."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from nirtrain.config.section import Count, Positive

PREFIX = "backbone."
Family = Literal[
    "resnet",
    "transformers_resnet",
    "mobilenetv3_large",
    "mobilenetv3_small",
    "efficientnet",
    "dinov2",
    "vit",
]


class Backbone(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    name: str
    """On the hub, or a folder's path."""

    revision: str | None
    """The hub's commit."""

    sha256: str
    """Of the tensors as they were published."""

    family: Family
    side: Count
    """Of the pictures that it was made for."""

    mean: tuple[float, float, float]
    std: tuple[Positive, Positive, Positive]
    """Of pixels from 0 to 1."""

    heads: Count = 1
    eps: Positive = 1e-5
    shapes: dict[str, Annotated[tuple[Count, ...], Field(min_length=1, max_length=4)]]
    """Every width and depth is read from these."""
