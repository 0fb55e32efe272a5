"""Layers made of layers."""

import math
from dataclasses import replace
from typing import Any

from nirtrain.backends.base import Tensor
from nirtrain.backends.window import Window
from nirtrain.nn.activation import Activation
from nirtrain.nn.layer import Backward, Layer, Pass, Place
from nirtrain.nn.linear import Linear, convolution
from nirtrain.nn.pool import Pool


class Chain(Layer):
    """One layer after another."""

    def __init__(self, layers: list[Layer]) -> None:
        super().__init__(layers[0].place, "chain")
        self.layers = layers
        self.output = layers[-1].output
        self.slots = [slot for layer in layers for slot in layer.slots]
        self.stride = math.prod(layer.stride for layer in layers)
        self._schedule = _cheapest_order(layers)

    def leaves(self) -> list[Layer]:
        return [leaf for layer in self.layers for leaf in layer.leaves()]

    def forward(self, step: Pass, x: Tensor) -> tuple[Tensor, Backward]:
        backwards = []
        for layer in self._schedule:
            x, layer_backward = layer.forward(step, x)
            if layer.slots or layer.place.follows_learning:
                backwards.append(layer_backward)

        def backward(dy: Tensor) -> Tensor:
            for layer_backward in reversed(backwards):
                dy = layer_backward(dy)
            return dy

        return x, backward


def _cheapest_order(layers: list[Layer]) -> list[Layer]:
    """The same function with less work: a max-pool goes ahead of the activation before it."""
    order = list(layers)
    for i, pool in enumerate(layers):
        if not isinstance(pool, Pool):
            continue
        before = order[i - 1] if i else None
        if pool.takes_max and isinstance(before, Activation) and before.never_falls:
            order[i - 1 : i + 1] = pool, before
            before = order[i - 2] if i > 1 else None
        if isinstance(before, Linear):
            before.skip_unread(pool.window)
    return order


def add(a: Any, b: Any) -> Any:
    return a + b


class Residual(Layer):
    """shortcut(x) + branch(x) (He et al. 2016)."""

    def __init__(self, place: Place, branch: Chain) -> None:
        super().__init__(place, "residual")
        self.branch = branch
        self.output = branch.output
        self.stride = branch.stride
        self.shortcut = None if self.output == place.input else self._projection()
        self.slots = [slot for leaf in self.leaves() for slot in leaf.slots]

    def _projection(self) -> Linear:
        (*before, _), (*after, channels) = self.place.input, self.output
        stride = self.stride
        if any(
            new not in (old // stride, -(-old // stride))
            for old, new in zip(before, after, strict=True)
        ):
            raise self.place.error(
                f"the block turns {before[0]}x{before[1]} into {after[0]}x{after[1]}, which no "
                "shortcut can match; give its convolutions `padding: same`, and keep dense layers "
                "and global pools outside it"
            )
        place = replace(self.place, key=(*self.place.key, "shortcut"))
        return convolution(place, "shortcut", channels, False, Window(1, stride, *after))

    def leaves(self) -> list[Layer]:
        return self.branch.leaves() + ([self.shortcut] if self.shortcut else [])

    def forward(self, step: Pass, x: Tensor) -> tuple[Tensor, Backward]:
        y, branch_backward = self.branch.forward(step, x)
        skipped, skip_backward = self.shortcut.forward(step, x) if self.shortcut else (x, None)

        def backward(dy: Tensor) -> Tensor:
            parts = branch_backward(dy), skip_backward(dy) if skip_backward else dy
            return step.ops.map(add, *parts) if self.place.follows_learning else None

        return step.ops.map(add, y, skipped), backward
