"""Published backbones in their publishers' own code, which needs timm and transformers."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file


class Features(torch.nn.Module):
    """From a folder with config.json and model.safetensors."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        config = json.loads((folder / "config.json").read_text())
        if "architecture" in config:
            self.model = from_timm(config)
            saved = load_file(folder / "model.safetensors")
            kept = {k: v for k, v in saved.items() if not k.startswith(("fc.", "classifier."))}
            self.model.load_state_dict(kept)
            mean, std = (config["pretrained_cfg"][key] for key in ("mean", "std"))
        else:
            from transformers import Dinov2Model

            self.model = Dinov2Model.from_pretrained(folder)
            processor = json.loads((folder / "preprocessor_config.json").read_text())
            mean, std = processor["image_mean"], processor["image_std"]
        self._mean, self._std = (torch.tensor(x, dtype=torch.float64) for x in (mean, std))
        self.eval()

    def forward(self, pixels: np.ndarray | torch.Tensor) -> torch.Tensor:
        """The pixels are 8-bit and channels-last, and stay in that layout."""
        dtype = next(self.parameters()).dtype
        x = (torch.as_tensor(pixels).to(dtype) / 255 - self._mean.to(dtype)) / self._std.to(dtype)
        y = self.model(x.permute(0, 3, 1, 2))
        return getattr(y, "pooler_output", y)


def in_pytorch(model: Features, precision: str) -> list[Callable[[np.ndarray], np.ndarray]]:
    """At two batch sizes. Weights in bfloat16 are faster than autocast."""
    model = model.to(getattr(torch, precision), memory_format=torch.channels_last)

    @torch.inference_mode()
    def features(batch: int, x: np.ndarray) -> np.ndarray:
        return np.concatenate([model(part).float() for part in np.split(x, len(x) // batch)])

    return [partial(features, batch) for batch in (4, 16)]


def from_timm(config: dict[str, Any]) -> torch.nn.Module:
    import timm

    return timm.create_model(config["architecture"], num_classes=0, **config.get("model_args", {}))


def downloaded(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    for file in ["preprocessor_config.json"] * ("dinov2" in name) + ["model.safetensors"]:
        hf_hub_download(name, file)
    return Path(hf_hub_download(name, "config.json")).parent


def fine_tune(
    backbone: Features,
    head: dict[str, np.ndarray],
    data: tuple[np.ndarray, np.ndarray],
    steps: int,
    rates: tuple[float, float],
    momentum: float,
) -> None:
    """Whole-batch SGD in the backbone's precision. `rates` are the backbone's and the head's."""
    dtype = next(backbone.parameters()).dtype
    last = [torch.tensor(x, dtype=dtype, requires_grad=True) for x in head.values()]
    groups = zip((backbone.parameters(), last), rates, strict=True)
    optimizer = torch.optim.SGD([{"params": p, "lr": lr} for p, lr in groups], momentum=momentum)
    backbone.train()
    for _ in range(steps):
        optimizer.zero_grad()
        outputs = torch.nn.functional.linear(backbone(data[0]), *last)
        torch.nn.functional.cross_entropy(outputs, torch.from_numpy(data[1])).backward()
        optimizer.step()
    backbone.eval()
