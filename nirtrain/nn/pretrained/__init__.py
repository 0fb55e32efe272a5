"""Published backbones, each as the formulas that give its features."""

from collections.abc import Callable
from functools import partial

import numpy as np

from nirtrain.config.backbone import Backbone, Family
from nirtrain.config.model import ModelConfig
from nirtrain.graph.value import Value, constant
from nirtrain.nn.layer import Layer, Trace
from nirtrain.nn.pretrained.dinov2 import dinov2
from nirtrain.nn.pretrained.mobilenetv3 import LARGE, SMALL, mobilenetv3
from nirtrain.nn.pretrained.part import Part
from nirtrain.nn.pretrained.resnet import resnet

FAMILIES: dict[Family, Callable[[Part, Value], Value]] = {
    "resnet": resnet,
    "mobilenetv3_large": partial(mobilenetv3, LARGE),
    "mobilenetv3_small": partial(mobilenetv3, SMALL),
    "dinov2": dinov2,
}


def features(trace: Trace, backbone: Backbone, x: Value) -> Value:
    """As one layer of the trace. Gray pixels come from 0 to 1, and colour ones normalized."""
    layer = Layer(trace, ("backbone",), backbone.name)
    if x.channels == 1:
        x = (x - constant(np.array(backbone.mean))) * constant(1 / np.array(backbone.std))
    y = FAMILIES[backbone.family](Part(layer, backbone), x)
    layer.output = y.shape
    trace.layers.append(layer)
    return y


def lr_factor(model: ModelConfig, backbone: Backbone | None) -> float:
    """0 if it is frozen. A transformer loses what it knows at a far lower rate than the others."""
    if not backbone or model.freeze:
        return 0
    return model.backbone_lr_factor or (0.01 if backbone.family == "dinov2" else 0.1)
