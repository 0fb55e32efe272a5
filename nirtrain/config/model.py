"""The `model` section: layers and initial weights."""

from math import lcm
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from nirtrain.config.formulas import BY_TYPE_WITH_FORMULAS, LayerFormula
from nirtrain.config.section import (
    BARE_NAME,
    BY_TYPE,
    ConfigPath,
    ConflictError,
    Count,
    CountOrZero,
    Positive,
    Section,
)


class ConvConfig(Section):
    """A two-dimensional convolution."""

    type: Literal["conv"] = "conv"
    filters: Count = Field(description="The number of output channels.")
    kernel: Count = Field(description="The height and width of the window.")
    stride: Count = Field(default=1, description="How far the window moves.")
    padding: CountOrZero | Literal["same"] = Field(
        default=0,
        description="The number of zeros added on each side. `same` pads so that the output's "
        "size is the input's divided by `stride`, rounded up.",
    )
    dilation: Count = Field(
        default=1, description="The spacing between the pixels that the window reads."
    )
    groups: Count = Field(
        default=1,
        description="The channels and filters are split into this many groups, and each filter "
        "reads only its own group's channels. One group for each channel gives a depthwise "
        "convolution.",
    )
    bias: bool = Field(default=True, description="Whether each filter has a bias.")


class DenseConfig(Section):
    """A fully connected layer. It flattens its input."""

    type: Literal["dense"] = "dense"
    units: Count | None = Field(
        default=None,
        description="The number of outputs. Leave it out in the last layer, whose size comes "
        "from the data.",
    )
    bias: bool = Field(default=True, description="Whether each unit has a bias.")


class EmbeddingConfig(Section):
    """A first layer for tables. It turns each number or large category into several features."""

    type: Literal["embedding"] = "embedding"
    bins: int = Field(
        default=16,
        ge=0,
        le=256,
        description="The largest number of bins for each numeric column. The column's range is "
        "cut at quantiles, and each bin gives one feature.",
    )
    waves: int = Field(
        default=2,
        ge=0,
        le=256,
        description="The number of learnt periodic features for each numeric column.",
    )
    frequency: Positive = Field(
        default=0.2,
        description="The waves' typical starting frequency, in cycles per interquartile range.",
    )
    size: int = Field(
        default=8,
        ge=0,
        le=1024,
        description="The length of the learnt vector for each value of a category that has over "
        "12 values.",
    )
    target_means: bool = Field(
        default=True,
        description="Whether a category of over 12 values also gets target encoding: the mean "
        "target of the other training rows with the same value.",
    )
    relevance: bool = Field(
        default=False,
        description="Whether to scale down the features of columns that say little about the "
        "target on their own. This helps on small tables.",
    )
    linear: float = Field(
        default=0,
        ge=0,
        le=1,
        description="The weight of a linear model that is fitted first and added to the "
        "network's output. The layers then learn only what it misses.",
    )
    text_scores: bool = Field(
        default=False,
        description="Whether a text column's score for each class is added directly to that "
        "class's output. This helps with many classes or tags.",
    )


class WhitenConfig(Section):
    """A first layer for pictures: a fixed 3x3 convolution that whitens patches by PCA."""

    type: Literal["whiten"] = "whiten"
    filters: Count = Field(default=16, description="The number of output channels.")


class BatchNormConfig(Section):
    """Batch normalization. It uses groups of a fixed size, whatever the batch size is."""

    type: Literal["batch_norm"] = "batch_norm"
    group: Count = Field(
        default=128, description="The number of consecutive samples that are normalized together."
    )
    eps: Positive = Field(default=1e-5, description="Added to the variance.")
    momentum: float = Field(
        default=0.1, ge=0, le=1, description="How far each step moves the running statistics."
    )


class ActivationConfig(Section):
    """An activation function."""

    type: Literal["relu", "sigmoid", "tanh", "gelu", "silu", "hardswish"]


class PoolConfig(Section):
    """The maximum or the mean of each window."""

    type: Literal["max_pool", "avg_pool"]
    size: Count = Field(default=2, description="The height and width of the window.")
    stride: Count | None = Field(
        default=None, description="How far the window moves; by default, its size."
    )
    padding: CountOrZero = Field(
        default=0,
        description="The padding on each side, up to half of `size`. `max_pool` ignores it, and "
        "`avg_pool` counts it as zeros.",
    )

    @model_validator(mode="after")
    def _every_window_meets_the_image(self) -> Self:
        if self.padding > self.size // 2:
            raise ConflictError(("padding",), f"can be half the size at most: {self.size // 2}")
        return self


class ResidualConfig(Section):
    """A residual block: x + layers(x). If the shapes differ, x gets a 1x1 projection first."""

    type: Literal["residual"] = "residual"
    layers: "list[LayerConfig]" = Field(min_length=1, description="The layers of the branch.")


LayerConfig = Annotated[
    ConvConfig
    | DenseConfig
    | EmbeddingConfig
    | WhitenConfig
    | BatchNormConfig
    | ActivationConfig
    | PoolConfig
    | ResidualConfig
    | LayerFormula,
    BY_TYPE_WITH_FORMULAS,
    BARE_NAME,
]


class ScaledInitConfig(Section):
    """Uniform weights, whose variance follows from the layer's shape.

    The variance is 2 / fan-in for `he`, 2 / (fan-in + fan-out) for `xavier`, 1 / fan-in for
    `lecun`, and 1 / (3 fan-in) for `pytorch`.
    """

    type: Literal["he", "xavier", "lecun", "pytorch"]


class NormalInitConfig(Section):
    """Initial weights from one normal distribution."""

    type: Literal["normal"] = "normal"
    std: Positive = Field(default=0.01, description="The standard deviation.")


InitConfig = Annotated[ScaledInitConfig | NormalInitConfig, BY_TYPE, BARE_NAME]


class ModelConfig(Section):
    """The network."""

    pretrained: str | ConfigPath | None = Field(
        default=None,
        description="A pretrained backbone, whose features become the input of `layers`. Give "
        "its name on Hugging Face, optionally with `@revision`, or a folder with `config.json` "
        "and `model.safetensors`.",
    )
    freeze: bool = Field(
        default=True,
        description="Whether the backbone's weights are frozen. `false` fine-tunes it.",
    )
    freeze_statistics: bool = Field(
        default=True,
        description="Whether the backbone's batch norms keep their published statistics in "
        "fine-tuning, as in PyTorch's `eval()` mode.",
    )
    backbone_lr_factor: Positive | None = Field(
        default=None,
        description="Multiplies the backbone's learning rate: by default 0.01 for DINOv2 and ViT, "
        "and 0.1 for the others.",
    )
    layers: list[LayerConfig] = Field(
        min_length=1,
        description="The layers, from input to output. In a regression the last layer must be "
        "able to give negative values too, because the target is standardized. So do not end "
        "with an activation such as `relu`.",
    )
    init: InitConfig = Field(
        default=ScaledInitConfig.model_construct(type="he"),
        description="How the initial weights are drawn.",
    )
    weights: ConfigPath | None = Field(
        default=None, description="A `model.safetensors` file or a run folder to start from."
    )


def batch_norm_group(layers: list[LayerConfig]) -> int:
    """Return the fewest samples that make whole groups for every batch norm among `layers`."""
    groups = [layer.group for layer in layers if isinstance(layer, BatchNormConfig)]
    groups += [
        batch_norm_group(layer.layers) for layer in layers if isinstance(layer, ResidualConfig)
    ]
    return lcm(*groups)
