"""Reads what a published model's JSON files say, and refuses what the formulas would not obey."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nirtrain.config.backbone import Family
from nirtrain.errors import InputError
from nirtrain.files import read_limited
from nirtrain.model.backbone.hub import CONFIG, PROCESSOR, Files

Settings = dict[str, Any]
"""Some fields of a `Backbone`."""

USUAL_SIDE = 224
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
HALVES = {"mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5)}

TIMM_FAMILIES: dict[str, Family] = {
    r"resnet\d+": "resnet",
    r"mobilenetv3_large_\d+": "mobilenetv3_large",
    r"mobilenetv3_small_\d+": "mobilenetv3_small",
    r"efficientnet_b\d": "efficientnet",
    r"vit_(tiny|small|base|large)_patch\d+_\d+": "vit",
}
TIMM_VIT_HEADS = {"tiny": 3, "small": 6, "base": 12, "large": 16}
TIMM_HARMLESS = re.compile(
    r"layers|channels|depth_multiplier|depth|embed_dim|patch_size|img_size"
    r"|num_classes|drop_\w*rate|zero_init_last"
)
"""The keys of timm's `model_args` that show in the tensors' shapes, or only act in training."""

PROCESSOR_STEPS = {"do_convert_rgb", "do_resize", "do_center_crop", "do_rescale", "do_normalize"}


@dataclass(frozen=True)
class ModelType:
    """One of transformers' architectures, with the defaults of its config and its processor."""

    family: Family
    required: dict[str, Any]
    """The keys of its config that must have their default values."""

    pixels: dict[str, Any]
    eps: float
    crops: bool = False


MODEL_TYPES = {
    "dinov2": ModelType(
        "dinov2", {"hidden_act": "gelu", "use_swiglu_ffn": False}, IMAGENET, eps=1e-6, crops=True
    ),
    "vit": ModelType("vit", {"hidden_act": "gelu"}, HALVES, eps=1e-12),
    "resnet": ModelType(
        "transformers_resnet",
        {
            "hidden_act": "relu",
            "downsample_in_first_stage": False,
            "downsample_in_bottleneck": False,
        },
        IMAGENET,
        eps=1e-5,
    ),
}


def read_settings(files: Files) -> Settings:
    config = files.read(CONFIG, _json)
    return _of_timm(config) if "architecture" in config else _of_transformers(config, files)


def _json(path: Path) -> dict[str, Any]:
    return dict(json.loads(read_limited(path, 2**24)))


def _of_timm(config: dict[str, Any]) -> Settings:
    architecture = config["architecture"]
    matching = (found for name, found in TIMM_FAMILIES.items() if re.fullmatch(name, architecture))
    family = next(matching, None)
    if not family:
        raise InputError(f'timm\'s architecture "{architecture}" is not one that nirtrain has')

    usual = {"in_chans": 3, "global_pool": "avg", "output_stride": 32}
    arguments = config.get("model_args") or {}
    if family == "vit":
        usual["global_pool"] = "token"
        arguments = {"global_pool": config.get("global_pool")} | arguments
    for key, value in arguments.items():
        if not TIMM_HARMLESS.fullmatch(key) and value not in (None, usual.get(key)):
            raise InputError(f'its {CONFIG} changes "{key}" of {architecture}')

    given = config.get("pretrained_cfg", config)
    settings = {"family": family, "side": given.get("input_size", [USUAL_SIDE])[-1]}
    for key, default in (HALVES if family == "vit" else IMAGENET).items():
        settings[key] = given.get(key, default)
    if family == "vit":
        settings["heads"] = TIMM_VIT_HEADS[architecture.split("_")[1]]
        settings["eps"] = 1e-6
    return settings


def _of_transformers(config: dict[str, Any], files: Files) -> Settings:
    name = config.get("model_type")
    if name not in MODEL_TYPES:
        raise InputError(f'the architecture "{name}" of {files.name} is not one that nirtrain has')
    kind = MODEL_TYPES[name]
    for key, value in kind.required.items():
        if config.get(key, value) != value:
            raise InputError(f'its {CONFIG} changes "{key}" of {name}')

    settings = {"family": kind.family, "eps": config.get("layer_norm_eps", kind.eps)}
    if name != "resnet":
        heads = config.get("num_attention_heads", 12)
        if heads < 1 or config.get("hidden_size", 768) % heads:
            raise ValueError("the heads do not divide the width")
        settings["heads"] = heads
    settings |= _of_processor(files, kind)
    settings["side"] = settings["side"] or min(config.get("image_size", USUAL_SIDE), USUAL_SIDE)
    return settings


def _of_processor(files: Files, kind: ModelType) -> Settings:
    """Return the pictures' side, if it is stated, and their mean and deviation."""
    stated = files.read(PROCESSOR, _json) if files.find(PROCESSOR) else {}
    processor = {key: value for key, value in stated.items() if value is not None}
    for key, value in processor.items():
        if key.startswith("do_") and key not in PROCESSOR_STEPS and value:
            raise InputError(f'its {PROCESSOR} sets "{key}", which nirtrain does not do')

    crops = processor.get("do_center_crop", kind.crops)
    size = processor.get("crop_size" if crops else "size", {})
    side = size if isinstance(size, int) else size.get("height") or size.get("shortest_edge")
    mean = 0
    std = 1
    if processor.get("do_normalize", True):
        mean = processor.get("image_mean", kind.pixels["mean"])
        std = processor.get("image_std", kind.pixels["std"])
    rescale = processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1
    white = [255 * rescale] * 3
    return {
        "side": side,
        "mean": np.divide(mean, white).tolist(),
        "std": np.divide(std, white).tolist(),
    }
