"""MobileNetV3 (Howard et al. 2019), as timm has it."""

from collections.abc import Callable, Sequence

from nirtrain.graph.value import Value
from nirtrain.nn.activation import ACTIVATIONS
from nirtrain.nn.pretrained.part import Part

Activation = Callable[[Value], Value]
relu, hardswish = ACTIVATIONS["relu"], ACTIVATIONS["hardswish"]

# Each stage's first stride, and its activation.
LARGE = (1, relu), (2, relu), (2, relu), (2, hardswish), (1, hardswish), (2, hardswish)
SMALL = (2, relu), (2, relu), (2, hardswish), (1, hardswish), (2, hardswish)


def mobilenetv3(stages: Sequence[tuple[int, Activation]], model: Part, x: Value) -> Value:
    x = hardswish(model["bn1"].batch_norm(model["conv_stem"].conv(x, stride=2)))
    for stage, (stride, activation) in enumerate(stages):
        for index, block in enumerate(model["blocks"][stage]):
            x = _block(block, x, 1 if index else stride, activation)
    last = model["blocks"][len(stages)][0]
    x = hardswish(last["bn1"].batch_norm(last["conv"].conv(x)))
    return hardswish(model["conv_head"].conv(x.mean("pixels")))


def _block(block: Part, x: Value, stride: int, activation: Activation) -> Value:
    """An inverted residual. The first stage's does not widen its input."""
    y, norms, widens = x, iter(("bn1", "bn2", "bn3")), "conv_pwl" in block
    if widens:
        y = activation(block[next(norms)].batch_norm(block["conv_pw"].conv(y)))
    y = activation(block[next(norms)].batch_norm(block["conv_dw"].conv(y, stride)))
    if "se" in block:
        squeezed = block["se.conv_reduce"].conv(y.mean("pixels")).relu()
        y = y * ((block["se.conv_expand"].conv(squeezed) + 3).clip(0, 6) * (1 / 6))
    y = block[next(norms)].batch_norm(block["conv_pwl" if widens else "conv_pw"].conv(y))
    return y + x if stride == 1 and y.shape == x.shape else y
