"""MobileNetV3 (Howard et al. 2019) and EfficientNet (Tan and Le 2019), as timm has them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nirtrain.graph.value import Value
from nirtrain.nn.activation import ACTIVATIONS
from nirtrain.nn.pretrained.part import Part

Activation = Callable[[Value], Value]
relu = ACTIVATIONS["relu"]
hardswish = ACTIVATIONS["hardswish"]
silu = ACTIVATIONS["silu"]


def hard_sigmoid(x: Value) -> Value:
    return (x + 3).clip(0, 6) * (1 / 6)


@dataclass(frozen=True)
class Stage:
    """A run of blocks, of which only the first has the stride."""

    stride: int
    activation: Activation
    squeeze: Activation = relu
    gate: Activation = hard_sigmoid
    """`squeeze` and `gate` are the activations of squeeze-and-excitation (Hu et al. 2018)."""


LARGE = (
    *(Stage(stride, relu) for stride in (1, 2, 2)),
    *(Stage(stride, hardswish) for stride in (2, 1, 2)),
)
SMALL = (
    *(Stage(stride, relu) for stride in (2, 2)),
    *(Stage(stride, hardswish) for stride in (2, 1, 2)),
)
EFFICIENTNET = [Stage(stride, silu, silu, Value.sigmoid) for stride in (1, 2, 2, 2, 1, 2, 1)]


def mobilenetv3(stages: Sequence[Stage], model: Part, x: Value) -> Value:
    x = hardswish(model["bn1"].batch_norm(model["conv_stem"].conv(x, stride=2)))
    x = _stages(model["blocks"], stages, x)
    last = model["blocks"][len(stages)][0]
    x = hardswish(last["bn1"].batch_norm(last["conv"].conv(x)))
    return hardswish(model["conv_head"].conv(x.mean("pixels")))


def efficientnet(model: Part, x: Value) -> Value:
    x = silu(model["bn1"].batch_norm(model["conv_stem"].conv(x, stride=2)))
    x = _stages(model["blocks"], EFFICIENTNET, x)
    x = silu(model["bn2"].batch_norm(model["conv_head"].conv(x)))
    return x.mean("pixels")


def _stages(blocks: Part, stages: Sequence[Stage], x: Value) -> Value:
    for number, stage in enumerate(stages):
        for index, block in enumerate(blocks[number]):
            x = _inverted_residual(block, x, stage, stride=1 if index else stage.stride)
    return x


def _inverted_residual(block: Part, x: Value, stage: Stage, stride: int) -> Value:
    """Widen, filter each channel, and narrow again. The first stage's blocks do not widen."""
    widens = "conv_pwl" in block
    norms = (block[name] for name in ("bn1", "bn2", "bn3"))
    y = x
    if widens:
        y = stage.activation(next(norms).batch_norm(block["conv_pw"].conv(y)))
    y = stage.activation(next(norms).batch_norm(block["conv_dw"].conv(y, stride)))
    if "se" in block:
        squeezed = stage.squeeze(block["se.conv_reduce"].conv(y.mean("pixels")))
        y = y * stage.gate(block["se.conv_expand"].conv(squeezed))
    y = next(norms).batch_norm(block["conv_pwl" if widens else "conv_pw"].conv(y))
    return y + x if stride == 1 and y.shape == x.shape else y
