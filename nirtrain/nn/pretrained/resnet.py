"""ResNet (He et al. 2016), as timm has it: a bottleneck's stride is in its 3x3 convolution."""

from nirtrain.backends.window import Window
from nirtrain.graph.value import Value
from nirtrain.nn.pretrained.part import Part


def resnet(model: Part, x: Value) -> Value:
    x = model["bn1"].batch_norm(model["conv1"].conv(x, stride=2)).relu()
    height, width = ((length + 1) // 2 for length in x.shape[:2])
    x = x.pool(Window(3, 2, height, width, top=1, left=1), takes_max=True)
    for stage in 1, 2, 3, 4:
        for index, block in enumerate(model[f"layer{stage}"]):
            x = _block(block, x, stride=2 if stage > 1 and index == 0 else 1)
    return x.mean("pixels")


def _block(block: Part, x: Value, stride: int) -> Value:
    y, strides = x, (1, stride, 1) if "conv3" in block else (stride, 1)
    for number, step in enumerate(strides, 1):
        y = block[f"conv{number}"].conv(y.relu() if number > 1 else y, step)
        y = block[f"bn{number}"].batch_norm(y)
    if "downsample" in block:
        x = block["downsample.1"].batch_norm(block["downsample.0"].conv(x, stride))
    return (y + x).relu()
