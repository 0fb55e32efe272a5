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
    """The backbone's name on Hugging Face, or a folder's path."""

    revision: str | None
    """The commit that was downloaded from Hugging Face."""

    sha256: str
    """The checksum of the tensors as they were published."""

    family: Family
    side: Count
    """The height and width of the pictures that the backbone was made for."""

    mean: tuple[float, float, float]
    std: tuple[Positive, Positive, Positive]
    """The backbone's mean and standard deviation, for pixels that run from 0 to 1."""

    heads: Count = 1
    eps: Positive = 1e-5
    shapes: dict[str, Annotated[tuple[Count, ...], Field(min_length=1, max_length=4)]]
    """The shape of each tensor. Every width and depth is read from these."""
