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
        description="Zeros added on each side; `same` gives ceil(input / stride) outputs, "
        "with any odd row or column after.",
    )
    dilation: Count = Field(default=1, description="The distance between the window's taps.")
    groups: Count = Field(
        default=1,
        description="Channels and filters are cut into this many groups, and each filter reads "
        "only its own. As many as there are channels makes it depthwise.",
    )
    bias: bool = Field(default=True, description="Whether each filter has a bias.")


class DenseConfig(Section):
    """A fully connected layer. It flattens its input."""

    type: Literal["dense"] = "dense"
    units: Count | None = Field(
        default=None, description="The number of outputs. The last layer's comes from the data."
    )
    bias: bool = Field(default=True, description="Whether each unit has a bias.")


class EmbeddingConfig(Section):
    """The first layer for a table or an array of features. It turns each number and each large
    category into several features."""

    type: Literal["embedding"] = "embedding"
    bins: int = Field(
        default=16,
        ge=0,
        le=256,
        description="Each number's range is cut at quantiles into at most this many bins, and a "
        "feature says how full each is.",
    )
    waves: int = Field(
        default=2, ge=0, le=256, description="Periodic features of each number, which are learnt."
    )
    frequency: Positive = Field(
        default=0.2,
        description="The waves' typical frequency at the start, in turns per interquartile range.",
    )
    size: int = Field(
        default=8,
        ge=0,
        le=1024,
        description="The length of the vector that is learnt for each value of a large category.",
    )
    target_means: bool = Field(
        default=True,
        description="Whether a large category also gives the mean target of its value's other "
        "training samples.",
    )
    relevance: bool = Field(
        default=False,
        description="Whether each column's features are scaled by how much the column alone says "
        "of the target. `weight_decay` then reaches the gains too.",
    )
    linear: float = Field(
        default=0,
        ge=0,
        le=1,
        description="A linear model is fitted first, and this share of it is added to the last "
        "layer's outputs, so that the layers learn the rest.",
    )
    text_scores: bool = Field(
        default=False,
        description="Whether a text column's score for each class, tag or quantity is added to "
        "that output, times a learnt gain. The scores then get no bins or waves.",
    )


class WhitenConfig(Section):
    """A first layer for pictures: a fixed 3x3 convolution whose outputs are the principal
    components of the training patches, at unit variance and with both signs."""

    type: Literal["whiten"] = "whiten"
    filters: Count = Field(default=16, description="The number of output channels.")


class BatchNormConfig(Section):
    """Batch normalization over fixed groups of samples, whatever the batch size."""

    type: Literal["batch_norm"] = "batch_norm"
    group: Count = Field(default=128, description="Consecutive samples that share statistics.")
    eps: Positive = Field(default=1e-5, description="Added to the variance.")
    momentum: float = Field(
        default=0.1, ge=0, le=1, description="How far each step moves the running statistics."
    )


class ActivationConfig(Section):
    """An element-wise function."""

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
        description="Added on each side, up to half the size. A maximum ignores it, and a mean "
        "counts it as zeros.",
    )

    @model_validator(mode="after")
    def _every_window_meets_the_image(self) -> Self:
        if self.padding > self.size // 2:
            raise ConflictError(("padding",), f"can be half the size at most: {self.size // 2}")
        return self


class ResidualConfig(Section):
    """shortcut(x) + layers(x). The shortcut is a 1x1 projection where the shapes differ."""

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
    """Uniform, with a variance of 2 / fan-in, 2 / (fan-in + fan-out), 1 / fan-in or
    1 / (3 fan-in)."""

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
        description="A backbone: its name on Hugging Face, perhaps with `@revision`, or a folder "
        "with `config.json` and `model.safetensors`. `layers` then start from its features.",
    )
    freeze: bool = Field(
        default=True, description="Whether the backbone stays as it is. `false` fine-tunes it."
    )
    freeze_statistics: bool = Field(
        default=True,
        description="Whether the backbone's batch norms keep their published statistics in "
        "fine-tuning, as in PyTorch's `eval()` mode.",
    )
    backbone_lr_factor: Positive | None = Field(
        default=None,
        description="Multiplies the backbone's learning rate: by default 0.01 for DINOv2, and 0.1 "
        "for the others.",
    )
    layers: list[LayerConfig] = Field(
        min_length=1,
        description="The layers, from input to output. A regression's target is standardized, "
        "so its last layer must be able to give any value.",
    )
    init: InitConfig = Field(
        default=ScaledInitConfig.model_construct(type="he"),
        description="How the initial weights are drawn.",
    )
    weights: ConfigPath | None = Field(
        default=None, description="A `model.safetensors` file or a run folder to start from."
    )


def batch_norm_group(layers: list[LayerConfig]) -> int:
    """The fewest samples that make whole groups for every batch norm among `layers`."""
    groups = [layer.group for layer in layers if isinstance(layer, BatchNormConfig)]
    groups += [
        batch_norm_group(layer.layers) for layer in layers if isinstance(layer, ResidualConfig)
    ]
    return lcm(*groups)
