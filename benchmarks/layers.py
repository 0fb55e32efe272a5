"""A config's layer list with its shapes worked out, for the peers to build their models from.

This module imports nothing from nirtrain. So a model built from it is an independent reading of the
config, and a peer's process pays for none of nirtrain's imports.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

Shape = tuple[int, int, int]
"""The height, width and channels of one sample."""

LayerList = Sequence[str | dict[str, Any]]


@dataclass(frozen=True)
class Layer:
    kind: str
    options: dict[str, Any]
    """The options as the config gives them. Any that is left out takes the peer's default."""
    input: Shape
    output: Shape
    window: int = 1
    stride: int = 1
    padding: tuple[tuple[int, int], ...] = ((0, 0), (0, 0))
    """The padding before and after, for the height and then for the width."""
    inner: tuple["Layer", ...] = ()
    shortcut: "Layer | None" = None

    @property
    def groups(self) -> int:
        return self.options.get("groups", 1)

    @property
    def fan_in(self) -> int:
        """The multiply-adds for one output value, or 0 for a layer without a product."""
        channels = self.input[2] // self.groups
        fans = {"conv": self.window**2 * channels, "dense": math.prod(self.input)}
        # Four linear maps of each pixel, its score for every pixel, and the mix of their values.
        fans["attention"] = 4 * channels + 2 * self.input[0] * self.input[1]
        return fans.get(self.kind, 0)


def trace(layers: LayerList, shape: Shape, outputs: int) -> tuple[Layer, ...]:
    traced = []
    for entry in layers:
        options = {"type": entry} if isinstance(entry, str) else dict(entry)
        traced.append(_layer(options.pop("type"), options, shape, outputs))
        shape = traced[-1].output
    return tuple(traced)


def walk(layers: Sequence[Layer]) -> Iterator[Layer]:
    """Yield every layer, including those inside residual blocks."""
    for layer in layers:
        yield layer
        yield from walk(layer.inner)
        if layer.shortcut:
            yield layer.shortcut


def _layer(kind: str, options: dict[str, Any], shape: Shape, outputs: int) -> Layer:
    match kind:
        case "dense":
            return Layer(kind, options, shape, (1, 1, options.get("units", outputs)))
        case "embedding":
            each = 1 + options["bins"] + options["waves"]
            return Layer(kind, options, shape, (1, 1, shape[2] * each))
        case "global_avg_pool":
            return Layer(kind, options, shape, (1, 1, shape[2]))
        case "conv":
            window = options["kernel"]
            stride = options.get("stride", 1)
            return _sliding(kind, options, shape, window, stride, options["filters"])
        case "max_pool" | "avg_pool":
            window = options["size"]
            return _sliding(kind, options, shape, window, options.get("stride", window), shape[2])
        case "residual":
            inner = trace(options["layers"], shape, outputs)
            output = inner[-1].output
            stride = math.prod(layer.stride for layer in inner)
            shortcut = None
            if output != shape:
                shortcut = _sliding("conv", {"bias": False}, shape, 1, stride, output[2])
            return Layer(
                kind, options, shape, output, stride=stride, inner=inner, shortcut=shortcut
            )
    return Layer(kind, options, shape, shape)


def _sliding(
    kind: str, options: dict[str, Any], shape: Shape, window: int, stride: int, channels: int
) -> Layer:
    padding = []
    sizes = []
    span = (window - 1) * options.get("dilation", 1) + 1
    for size in shape[:2]:
        if options.get("padding") == "same":
            total = max(0, (math.ceil(size / stride) - 1) * stride + span - size)
        else:
            total = 2 * options.get("padding", 0)
        padding.append((total // 2, total - total // 2))
        sizes.append((size + total - span) // stride + 1)
    output = (sizes[0], sizes[1], channels)
    return Layer(kind, options, shape, output, window, stride, tuple(padding))
