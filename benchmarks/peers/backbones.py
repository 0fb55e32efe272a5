"""Published backbones in their publishers' own code, which needs timm and transformers."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

CLASSIFIERS = "fc.", "classifier.", "head."


class Features(torch.nn.Module):
    """A backbone, loaded from a folder with config.json and model.safetensors."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        config = json.loads((folder / "config.json").read_text())
        if "architecture" in config:
            self.model = from_timm(config)
            saved = load_file(folder / "model.safetensors")
            kept = {k: v for k, v in saved.items() if not k.startswith(CLASSIFIERS)}
            self.model.load_state_dict(kept)
            mean, std = (config["pretrained_cfg"][key] for key in ("mean", "std"))
        else:
            from transformers import AutoModel

            self.model = AutoModel.from_pretrained(folder)
            processor = json.loads((folder / "preprocessor_config.json").read_text())
            mean = processor["image_mean"]
            std = processor["image_std"]
        self._model_type = config.get("model_type")
        self._mean, self._std = (torch.tensor(x, dtype=torch.float64) for x in (mean, std))
        self.eval()

    def forward(self, pixels: np.ndarray | torch.Tensor) -> torch.Tensor:
        """Return the features of 8-bit pixels, which are kept in their channels-last layout."""
        dtype = next(self.parameters()).dtype
        x = (torch.as_tensor(pixels).to(dtype) / 255 - self._mean.to(dtype)) / self._std.to(dtype)
        x = x.permute(0, 3, 1, 2)
        if self._model_type == "vit":  # its classifier reads the class token, and not the pooler
            return self.model(x, interpolate_pos_encoding=True).last_hidden_state[:, 0]
        y = self.model(x)
        return y.pooler_output.flatten(1) if self._model_type else y


def from_timm(config: dict[str, Any]) -> torch.nn.Module:
    import timm

    return timm.create_model(config["architecture"], num_classes=0, **config.get("model_args", {}))


def downloaded(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    hf_hub_download(name, "model.safetensors")
    if not name.startswith("timm/"):
        hf_hub_download(name, "preprocessor_config.json")
    return Path(hf_hub_download(name, "config.json")).parent


def fine_tune(
    backbone: Features,
    head: dict[str, np.ndarray],
    data: tuple[np.ndarray, np.ndarray],
    steps: int,
    rates: tuple[float, float],
    momentum: float,
) -> None:
    """Run full-batch SGD in the backbone's precision. `rates` are the backbone's and the head's."""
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
