"""Writes recorded.json from timm's and transformers' own code, in float64.

python -m tests.model.backbone.record
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from transformers import AutoConfig, AutoModel, PreTrainedModel

from benchmarks.peers.backbones import Features, downloaded, fine_tune, from_timm
from tests.model.backbone import tiny


def saved_tensors(model, folder):
    """By the names that they have in a published file."""
    if isinstance(model, PreTrainedModel):
        model.save_pretrained(folder)
        tensors = load_file(folder / "model.safetensors")
    else:
        tensors = {name: x.numpy() for name, x in model.state_dict().items()}
    return {name: x for name, x in tensors.items() if x.ndim and not name.startswith("pooler.")}


def rounded(values):
    return np.vectorize(lambda value: float(f"{value:.7g}"))(values).tolist()


def record(family, folder):
    config = tiny.CONFIGS[family]
    if "model_type" in config:
        blank = AutoModel.from_config(AutoConfig.for_model(**config))
    else:
        blank = from_timm(config)
    shapes = {name: x.shape for name, x in saved_tensors(blank, folder / "blank").items()}
    start = tiny.save(family, folder / "model", shapes)
    model, (pixels, labels) = Features(folder / "model").double(), tiny.pictures()
    before = model(pixels).detach().numpy()
    rates = tiny.RATE * tiny.BACKBONE_FACTOR, tiny.RATE
    fine_tune(model, tiny.head(before.shape[1]), (pixels, labels), tiny.STEPS, rates, tiny.MOMENTUM)
    end = saved_tensors(model.model, folder / "tuned")
    return {
        "shapes": shapes,
        "width": before.shape[1],
        "features": rounded(tiny.summary(before)),
        "tuned_features": rounded(tiny.summary(model(pixels).detach().numpy())),
        "movements": rounded([tiny.movement(name, start[name], end[name]) for name in shapes]),
    }


def record_timm_vit(folder):
    blank = saved_tensors(from_timm(tiny.TIMM_VIT), folder / "blank")
    shapes = {name: x.shape for name, x in blank.items()}
    tiny.save("timm_vit", folder / "model", shapes)
    features = Features(folder / "model").double()(tiny.pictures(size=(32, 32))[0])
    return {"shapes": shapes, "features": rounded(tiny.summary(features.detach().numpy()))}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        records = {family: record(family, Path(scratch, family)) for family in tiny.CONFIGS}
        records["timm_vit"] = record_timm_vit(Path(scratch, "timm_vit"))
    features = Features(downloaded(tiny.PUBLISHED)).double()(tiny.pictures()[0]).detach().numpy()
    records[tiny.PUBLISHED] = rounded(tiny.summary(features))
    lines = [f'"{name}":{json.dumps(x, separators=(",", ":"))}' for name, x in records.items()]
    tiny.RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
