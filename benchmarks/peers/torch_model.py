"""The PyTorch modules that match a layer list, under the names of `model.safetensors`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.layers import Layer, walk


class Model(nn.Module):
    """A network that takes (samples, channels, height, width), or rows if it starts with `dense`.

    `for_speed` gives up two details that cost PyTorch time: batch norm spans the whole batch
    instead of groups, and a dense layer flattens channels-last, which needs no copy. It also writes
    a transformer as its authors would: with linear layers, and one product for attention's inputs.
    """

    def __init__(self, layers: Sequence[Layer], for_speed: bool = False) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(_module(layer, for_speed) for layer in layers))
        if for_speed and any(layer.kind == "attention" for layer in walk(layers)):
            for name, module in list(self.named_modules()):
                if isinstance(module, Conv) and module.kernel_size == module.stride == (1, 1):
                    self.set_submodule(name, PixelLinear(module.in_channels, module.out_channels))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x).flatten(1)


class Residual(nn.Module):
    def __init__(self, layer: Layer, for_speed: bool) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(_module(inner, for_speed) for inner in layer.inner))
        self.shortcut = _module(layer.shortcut, for_speed) if layer.shortcut else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        inner = self.layers(x)
        skipped = self.shortcut(x)
        if skipped.shape[2:] > inner.shape[2:] > ():  # A pool dropped an odd row or column.
            skipped = skipped[:, :, : inner.shape[2], : inner.shape[3]]
        return skipped.reshape_as(inner) + inner


class Dense(nn.Linear):
    def __init__(self, layer: Layer, channels_last: bool) -> None:
        super().__init__(layer.fan_in, layer.output[2], **_given(layer, bias="bias"))
        self.channels_last = channels_last

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() == 4:
            x = (x.permute(0, 2, 3, 1) if self.channels_last else x).flatten(1)
        return super().forward(x)


class Conv(nn.Conv2d):
    def __init__(self, layer: Layer) -> None:
        (top, bottom), (left, right) = layer.padding
        sizes = layer.input[2], layer.output[2], layer.window, layer.stride, (top, left)
        super().__init__(*sizes, **_given(layer, bias="bias", dilation="dilation", groups="groups"))
        self.odd_padding = (0, right - left, 0, bottom - top)

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() == 2:
            x = x[:, :, None, None]
        return super().forward(functional.pad(x, self.odd_padding) if any(self.odd_padding) else x)


class PixelLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class BatchNorm(nn.BatchNorm2d):
    def _check_input_dim(self, input: Tensor) -> None:
        """Accept both rows and images."""


class GhostBatchNorm(BatchNorm):
    """PyTorch's batch norm on each group; the running statistics take the groups' weighted mean."""

    def __init__(self, layer: Layer) -> None:
        super().__init__(layer.input[2], **_given(layer, eps="eps", momentum="momentum"))
        self.group = layer.options.get("group", 128)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return super().forward(x)
        running = torch.stack([self.running_mean, self.running_var])
        outputs = []
        moved = torch.zeros_like(running)
        counted = 0
        for group in x.split(self.group):
            mean, variance = running[0].clone(), running[1].clone()
            # The form in `functional` refuses a group of one value per channel.
            settings = True, self.momentum, self.eps, False
            outputs.append(
                torch.batch_norm(group, self.weight, self.bias, mean, variance, *settings)
            )
            if group.numel() > self.num_features:
                moved += len(group) * torch.stack([mean, variance])
                counted += len(group)
        if counted:
            self.running_mean, self.running_var = moved / counted
        return torch.cat(outputs)


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class Positions(nn.Module):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.02 * torch.randn(layer.input))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.weight.movedim(-1, 0)


class Attention(nn.Module):
    def __init__(self, layer: Layer, joins_inputs: bool) -> None:
        super().__init__()
        self.heads = layer.options.get("heads", 1)
        channels = layer.input[2]
        self.joined = nn.Linear(channels, 3 * channels) if joins_inputs else None
        if not joins_inputs:
            self.query = nn.Linear(channels, channels)
            self.key = nn.Linear(channels, channels)
            self.value = nn.Linear(channels, channels)
        self.output = nn.Linear(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        pixels = x.movedim(1, -1)
        tokens = pixels.flatten(1, 2)
        if self.joined:
            inputs = self.joined(tokens).chunk(3, dim=2)
        else:
            inputs = self.query(tokens), self.key(tokens), self.value(tokens)
        by_head = [each.unflatten(2, (self.heads, -1)).transpose(1, 2) for each in inputs]
        mixed = functional.scaled_dot_product_attention(*by_head).transpose(1, 2)
        return self.output(mixed.reshape_as(pixels)).movedim(-1, 1)


class Embedding(nn.Module):
    """The arithmetic of nirtrain's embedding, for timing only. Its bins are evenly spaced."""

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.register_buffer("starts", torch.linspace(-2, 2, layer.options["bins"])[:, None])
        self.waves = nn.Parameter(torch.randn(2, layer.options["waves"], layer.input[2]))
        self.gain = nn.Parameter(torch.zeros(layer.output[2]))

    def forward(self, x: Tensor) -> Tensor:
        numbers = x[:, None]
        squeezed = numbers * torch.rsqrt(1 + numbers * numbers / 9)
        bins = ((numbers - self.starts) * 4).clamp(0, 1) - 0.5
        waves = torch.sin(torch.addcmul(self.waves[0], squeezed, self.waves[1]))
        return torch.cat([squeezed, bins, waves], 1).flatten(1) * (1 + self.gain)


def _module(layer: Layer, for_speed: bool) -> nn.Module:
    match layer.kind:
        case "dense":
            return Dense(layer, channels_last=for_speed)
        case "embedding":
            return Embedding(layer)
        case "conv":
            return Conv(layer)
        case "residual":
            return Residual(layer, for_speed)
        case "batch_norm" if for_speed:
            return BatchNorm(layer.input[2])
        case "batch_norm":
            return GhostBatchNorm(layer)
        case "layer_norm":
            return LayerNorm(layer.input[2], **_given(layer, eps="eps"))
        case "positions":
            return Positions(layer)
        case "attention":
            return Attention(layer, joins_inputs=for_speed)
        case "max_pool":
            return nn.MaxPool2d(layer.window, layer.stride, **_given(layer, padding="padding"))
        case "avg_pool":
            return nn.AvgPool2d(layer.window, layer.stride, **_given(layer, padding="padding"))
        case "global_avg_pool":
            return nn.AdaptiveAvgPool2d(1)
        case "dropout":
            return nn.Dropout(**_given(layer, p="rate"))
        case "relu":
            return nn.ReLU(inplace=for_speed)
        case "leaky_relu":
            return nn.LeakyReLU(inplace=for_speed, **_given(layer, negative_slope="slope"))
    smooth = {"sigmoid": nn.Sigmoid, "tanh": nn.Tanh, "gelu": nn.GELU, "silu": nn.SiLU}
    return (smooth | {"hardswish": nn.Hardswish})[layer.kind]()


def _given(layer: Layer, **ours: str) -> dict[str, Any]:
    """Return the options that the config states, under PyTorch's names."""
    return {theirs: layer.options[key] for theirs, key in ours.items() if key in layer.options}
