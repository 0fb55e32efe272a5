"""Tiny models of each family. Their weights follow from their names, so only shapes are stored."""

import json
import math
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from nirtrain.random import Stream

RECORDED = Path(__file__).with_name("recorded.json")
PUBLISHED = "timm/resnet18.a1_in1k"
PIXELS = {"mean": [0.5, 0.4, 0.45], "std": [0.2, 0.3, 0.25]}
SIZE, SAMPLES, CLASSES = (64, 45), 8, 2
STEPS, RATE, MOMENTUM, BACKBONE_FACTOR = 3, 0.0005, 0.9, 0.5


def _timm(architecture, **arguments):
    published = PIXELS | {"input_size": [3, 32, 32]}
    return {"architecture": architecture, "model_args": arguments, "pretrained_cfg": published}


CONFIGS = {
    "resnet18": _timm("resnet18", layers=[2, 1, 2, 1], channels=[8, 12, 20, 24]),
    "resnet50": _timm("resnet50", layers=[1, 2, 1, 1], channels=[4, 6, 8, 10]),
    "mobilenetv3_large": _timm("mobilenetv3_large_075"),
    "mobilenetv3_small": _timm("mobilenetv3_small_050"),
    "dinov2": {
        **{"model_type": "dinov2", "hidden_size": 24, "num_attention_heads": 2},
        **{"num_hidden_layers": 2, "patch_size": 8, "image_size": 48},
    },
    "efficientnet": _timm("efficientnet_b0"),
    "vit": {
        **{"model_type": "vit", "hidden_size": 24, "num_attention_heads": 2},
        **{"num_hidden_layers": 2, "intermediate_size": 40, "patch_size": 8, "image_size": 32},
    },
    "transformers_resnet": {
        **{"model_type": "resnet", "layer_type": "bottleneck", "embedding_size": 8},
        **{"depths": [1, 2, 1], "hidden_sizes": [16, 24, 40]},
    },
}
TIMM_VIT = _timm("vit_tiny_patch16_224", embed_dim=24, depth=2, patch_size=8, img_size=32)
"""It stands apart, as timm runs it at one size only, and nirtrain renames its tensors."""


def draws(name, shape):
    return Stream(0).child(name).normal(math.prod(shape)).reshape(shape)


def tensor(name, shape):
    values = draws(name, shape)
    if len(shape) > 1 and name.endswith("weight"):
        values *= math.sqrt(1.5 / math.prod(shape[1:]))
    elif name.endswith(("weight", "running_var", "lambda1")):
        values = np.exp(0.2 * values)
    else:
        values *= 0.3
    return values.astype(np.float32)


def head(features):
    shapes = {"layers.0.weight": (CLASSES, features), "layers.0.bias": (CLASSES,)}
    return {name: tensor(name, shape) for name, shape in shapes.items()}


def pictures(count=SAMPLES, size=SIZE):
    """Noise on a level that differs between them."""
    values = 40 * draws("pictures", (count, *size, 3)) + 40 * draws("levels", (count, 1, 1, 3))
    return (values + 128).clip(0, 255).astype(np.uint8), np.arange(count) % CLASSES


def summary(features):
    """Mixtures of all the features, to keep the record small."""
    return features @ draws("mixtures", (features.shape[1], 12))


def movement(name, before, after):
    """How far a tensor moved, in all and along a fixed direction."""
    change = np.asarray(after, np.float64) - before
    return [float(np.linalg.norm(change)), float((change * draws("along", change.shape)).sum())]


@cache
def recorded():
    return json.loads(RECORDED.read_text())


def save(family, folder, shapes=None):
    """As the hub has a model."""
    folder.mkdir(parents=True)
    shapes = shapes or recorded()[family]["shapes"]
    weights = {name: tensor(name, shape) for name, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    config = TIMM_VIT if family == "timm_vit" else CONFIGS[family]
    (folder / "config.json").write_text(json.dumps(config))
    if "model_type" in config:
        processor = {f"image_{key}": value for key, value in PIXELS.items()}
        (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return weights
