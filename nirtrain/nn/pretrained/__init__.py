"""Published backbones, each as the formulas that give its features."""

from collections.abc import Callable
from functools import partial

import numpy as np

from nirtrain.config.backbone import Backbone, Family
from nirtrain.graph.value import Value, constant
from nirtrain.nn.layer import Layer, Trace
from nirtrain.nn.pretrained.mobile import LARGE, SMALL, efficientnet, mobilenetv3
from nirtrain.nn.pretrained.part import Part
from nirtrain.nn.pretrained.resnet import timm_resnet, transformers_resnet
from nirtrain.nn.pretrained.transformer import DINOV2, VIT, vision_transformer

FAMILIES: dict[Family, Callable[[Part, Value], Value]] = {
    "resnet": timm_resnet,
    "transformers_resnet": transformers_resnet,
    "mobilenetv3_large": partial(mobilenetv3, LARGE),
    "mobilenetv3_small": partial(mobilenetv3, SMALL),
    "efficientnet": efficientnet,
    "dinov2": partial(vision_transformer, DINOV2),
    "vit": partial(vision_transformer, VIT),
}

NEVER_IN_INTEGERS: dict[Family, tuple[str, ...]] = {
    "dinov2": ("backbone.encoder.layer.0.mlp.",),
    "resnet": ("backbone.layer1.0.downsample.",),
    "transformers_resnet": ("backbone.encoder.stages.0.layers.0.shortcut.",),
}
"""The prefixes of the weights that stay in float32 under `precision: int8`.

On a flat patch, DINOv2's first MLP cancels most of its input, and rounding would swamp the rest.
On a blurred picture, rounding ResNet-50's first shortcut nearly doubles the error in the features.
"""


def features(trace: Trace, backbone: Backbone, x: Value) -> Value:
    """Return the backbone's features of `x`, and add it to the trace as one layer.

    Colour pixels arrive normalized, and gray ones on a scale from 0 to 1.
    """
    layer = Layer(trace, ("backbone",), backbone.name)
    if x.channels == 1:
        x = (x - constant(np.array(backbone.mean))) * constant(1 / np.array(backbone.std))
    y = FAMILIES[backbone.family](Part(layer, backbone), x)
    layer.output = y.shape
    trace.layers.append(layer)
    return y
