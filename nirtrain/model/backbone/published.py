"""Reads a published model, and refuses any that the formulas would not reproduce."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.backbone import PREFIX, Backbone
from nirtrain.errors import InputError, SettingError
from nirtrain.graph.value import field_of
from nirtrain.model.backbone.hub import CONFIG, WEIGHTS, Files
from nirtrain.model.backbone.settings import USUAL_SIDE, read_settings
from nirtrain.model.weights import Weights, check_fit, checksum, read_tensors
from nirtrain.nn.layer import Trace
from nirtrain.nn.pretrained import features
from nirtrain.progress import Progress

WHAT_WORKS = (
    "What works: DINOv2, such as facebook/dinov2-small; ViT, such as google/vit-base-patch16-224; "
    "ResNets, such as microsoft/resnet-50 and timm/resnet18.a1_in1k; timm's EfficientNet and "
    "MobileNetV3, such as timm/efficientnet_b0.ra_in1k and timm/mobilenetv3_large_100.ra_in1k; "
    f"or a folder with the {CONFIG} and {WEIGHTS} of one of them. "
    "`nirtrain init --from-scratch` writes a config that needs none"
)

UNUSED = re.compile(
    r"(fc|head|classifier|classifier\.1|pooler\.dense)\.(weight|bias)|.*\.num_batches_tracked"
)
"""The tensors that play no part in the features."""

UNDER_A_CLASSIFIER = re.compile(r"^(vit|resnet)\.")
"""transformers puts this before a backbone's names, in a model that also has a classifier."""

TIMM_VIT_NAMES = {
    r"^cls_token": "embeddings.cls_token",
    r"^pos_embed": "embeddings.position_embeddings",
    r"^patch_embed\.proj": "embeddings.patch_embeddings.projection",
    r"^norm\.": "layernorm.",
    r"^blocks": "encoder.layer",
    r"\.norm1": ".layernorm_before",
    r"\.norm2": ".layernorm_after",
    r"\.attn\.proj": ".attention.output.dense",
    r"\.mlp\.fc1": ".intermediate.dense",
    r"\.mlp\.fc2": ".output.dense",
}


def describe(name: str, progress: Progress) -> Backbone:
    """Read the model in that folder or on the hub, and check that its tensors fit its family."""
    files = Files(name, progress)
    try:
        settings = read_settings(files)
        weights = files.read(WEIGHTS, _weights)
        backbone = Backbone(
            name=name,
            revision=files.revision,
            sha256=checksum(weights),
            shapes={key.removeprefix(PREFIX): array.shape for key, array in weights.items()},
            **settings,
        )
        trace = Trace(training=False, has_images=True)
        features(trace, backbone, field_of("inputs", (USUAL_SIDE, USUAL_SIDE, 3)))
        check_fit(weights, {p.name: p.saved_shape for p in trace.layers[0].parameters}, Path(name))
        return backbone
    except InputError as error:
        problem = error.problem if isinstance(error, SettingError) else str(error)
    except (AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        reason = " ".join(str(error).split())[:200]
        problem = f"the files of {name} describe no model that is known ({reason})"
    raise SettingError(("model", "pretrained"), f"{problem}. {WHAT_WORKS}")


def published_weights(backbone: Backbone, progress: Progress) -> Weights:
    """Return the backbone's weights, which must be the ones that `describe` saw."""
    weights = Files(backbone.name, progress, backbone.revision).read(WEIGHTS, _weights)
    if checksum(weights) != backbone.sha256:
        problem = f"the weights of {backbone.name} have changed since this run began"
        raise SettingError(("model", "pretrained"), f"{problem}; put them back, or start a new run")
    return weights


def _weights(path: Path) -> Weights:
    tensors = {}
    for saved_name, array in read_tensors(path).items():
        name = UNDER_A_CLASSIFIER.sub("", saved_name)
        if not UNUSED.fullmatch(name):
            tensors[name] = (
                array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
            )
    if "pos_embed" in tensors:
        tensors = _in_transformers_layout(tensors)
    return {PREFIX + name: array for name, array in tensors.items()}


def _in_transformers_layout(timm_vit: Weights) -> dict[str, NDArray[Any]]:
    """Rename a ViT's tensors, and split the one that timm has for query, key and value."""
    tensors = {}
    for name, array in timm_vit.items():
        for pattern, replacement in TIMM_VIT_NAMES.items():
            name = re.sub(pattern, replacement, name)
        if ".attn.qkv." in name:
            for role, part in zip(("query", "key", "value"), np.split(array, 3), strict=True):
                tensors[name.replace("attn.qkv", f"attention.attention.{role}")] = part
        else:
            tensors[name] = array
    return tensors
