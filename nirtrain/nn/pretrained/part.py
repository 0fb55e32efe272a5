"""A named piece of a published model. Its tensors say how large it is."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, takewhile

from nirtrain.backends.window import Window
from nirtrain.config.backbone import PREFIX, Backbone
from nirtrain.config.model import BatchNormConfig
from nirtrain.errors import SettingError
from nirtrain.graph.parameter import Parameter, Role
from nirtrain.graph.value import Value, matrix_of
from nirtrain.nn.formulas import layer_norm
from nirtrain.nn.layer import Layer
from nirtrain.nn.norm import batch_norm

NORM_GROUP = 32
"""The samples that share a batch norm's statistics in fine-tuning."""


@dataclass(frozen=True)
class Part:
    layer: Layer
    backbone: Backbone

    def __getitem__(self, name: str | int) -> "Part":
        """Return the part of that name. Its parameters join this part's list."""
        return Part(replace(self.layer, key=(*self.layer.key, name)), self.backbone)

    def __contains__(self, name: str | int) -> bool:
        start = f"{self[name]._name}."
        return any(f"{tensor}.".startswith(start) for tensor in self.backbone.shapes)

    def __iter__(self) -> Iterator["Part"]:
        """Yield the numbered parts, in order."""
        return (self[index] for index in takewhile(self.__contains__, count()))

    @property
    def _name(self) -> str:
        return self.layer.name.removeprefix(PREFIX)

    @property
    def shape(self) -> tuple[int, ...]:
        if self._name not in self.backbone.shapes:
            raise SettingError(("model", "pretrained"), f"its weights lack {self._name}")
        return self.backbone.shapes[self._name]

    def conv(self, x: Value, stride: int = 1, padded: bool = True) -> Value:
        """Apply a convolution, or a linear layer to each pixel."""
        filters, channels, *window = self["weight"].shape
        size = window[0] if window else 1
        groups = max(x.channels // channels, 1)
        padding = size // 2 if padded else 0
        patch = size, size, x.channels // groups
        height, width = ((length + 2 * padding - size) // stride + 1 for length in x.shape[:2])
        if min(height, width) < 1:
            raise SettingError(("data", "size"), f"this backbone needs at least {size}x{size}")
        shape = (filters, patch[2], *[size] * len(window))
        weight = self.layer.parameter("weight", shape, role="weight", patch=patch)
        y = x.conv(weight, Window(size, stride, height, width, padding, padding, groups=groups))
        return y + self.layer.parameter("bias", (filters,)) if "bias" in self else y

    def batch_norm(self, x: Value) -> Value:
        config = BatchNormConfig.model_construct(group=NORM_GROUP, eps=self.backbone.eps)
        return batch_norm(self.layer, config, x)

    def layer_norm(self, x: Value) -> Value:
        return layer_norm(self.layer, x, eps=self.backbone.eps)

    def vectors(self, channels: int, rows: int = 1, role: Role = "bias") -> Value:
        """Return a tensor that is saved as it is used: a row of channels, or several."""
        shape = (*(1 for _ in self.shape[:-2]), rows, channels)[-len(self.shape) :]
        parameter = Parameter(self.layer.name, shape, role, patch=(1, 1, rows))
        self.layer.parameters.append(parameter)
        return matrix_of(parameter, role != "statistic" and self.layer.trains(parameter))
