"""ResNet (He et al. 2016). timm and transformers differ only in the names of its parts."""

from collections.abc import Sequence
from typing import NamedTuple

from nirtrain.backends.window import Window
from nirtrain.graph.value import Value
from nirtrain.nn.pretrained.part import Part


class NormedConv(NamedTuple):
    """A convolution and its batch norm."""

    conv: Part
    norm: Part

    def __call__(self, x: Value, stride: int) -> Value:
        return self.norm.batch_norm(self.conv.conv(x, stride))


class Block(NamedTuple):
    layers: Sequence[NormedConv]
    shortcut: NormedConv | None


def timm_resnet(model: Part, x: Value) -> Value:
    def block_of(part: Part) -> Block:
        numbers = (1, 2, 3) if "conv3" in part else (1, 2)
        layers = [NormedConv(part[f"conv{number}"], part[f"bn{number}"]) for number in numbers]
        shortcut = NormedConv(part["downsample.0"], part["downsample.1"])
        return Block(layers, shortcut if "downsample" in part else None)

    stages = [[block_of(part) for part in model[f"layer{number}"]] for number in (1, 2, 3, 4)]
    return _resnet(NormedConv(model["conv1"], model["bn1"]), stages, x)


def transformers_resnet(model: Part, x: Value) -> Value:
    def normed_conv(part: Part) -> NormedConv:
        return NormedConv(part["convolution"], part["normalization"])

    def block_of(part: Part) -> Block:
        shortcut = normed_conv(part["shortcut"]) if "shortcut" in part else None
        return Block([normed_conv(layer) for layer in part["layer"]], shortcut)

    stages = [[block_of(part) for part in stage["layers"]] for stage in model["encoder.stages"]]
    return _resnet(normed_conv(model["embedder.embedder"]), stages, x)


def _resnet(stem: NormedConv, stages: Sequence[Sequence[Block]], x: Value) -> Value:
    x = stem(x, stride=2).relu()
    height, width = ((length + 1) // 2 for length in x.shape[:2])
    x = x.pool(Window(3, 2, height, width, top=1, left=1), takes_max=True)
    for number, blocks in enumerate(stages):
        for index, block in enumerate(blocks):
            x = _residual(block, x, stride=2 if number > 0 and index == 0 else 1)
    return x.mean("pixels")


def _residual(block: Block, x: Value, stride: int) -> Value:
    """A bottleneck has its stride in its 3x3 convolution, which is the second of three."""
    strides = (1, stride, 1) if len(block.layers) == 3 else (stride, 1)
    y = block.layers[0](x, strides[0])
    for layer, step in zip(block.layers[1:], strides[1:], strict=True):
        y = layer(y.relu(), step)
    if block.shortcut:
        x = block.shortcut(x, stride)
    return (y + x).relu()
