"""From a model's config to layers with settled shapes. Nothing is allocated here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import assert_never

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.window import Shape
from nirtrain.config import model as configs
from nirtrain.errors import Key, SettingError
from nirtrain.nn.activation import Activation
from nirtrain.nn.batch_norm import BatchNorm
from nirtrain.nn.blocks import Chain, Residual
from nirtrain.nn.dropout import Dropout
from nirtrain.nn.init import initial_value
from nirtrain.nn.layer import Layer, Place
from nirtrain.nn.linear import Linear, conv, dense
from nirtrain.nn.pool import GlobalAvgPool, Pool

MOST_PARAMETERS = 250_000_000
MOST_VALUES_AT_ONCE = 1_000_000_000
"""The limit on the outputs of all layers, over the samples of one micro-batch."""

USUAL_VALUES_AT_ONCE = 48_000_000
LARGEST_MICRO = 4096


@dataclass(frozen=True)
class LayerSummary:
    name: str
    description: str
    shape: Shape
    parameters: int


class Network:
    def __init__(self, model: configs.ModelConfig, shape: Shape, outputs: int) -> None:
        self._init = model.init
        self._outputs = outputs
        self._has_images = shape[:2] != (1, 1)
        self._last_dense = _last_dense(model.layers)
        self.chain = self._chain(model.layers, Place((), shape, follows_learning=False))
        self.slots = self.chain.slots
        self.batch_norms = [leaf for leaf in self.chain.leaves() if isinstance(leaf, BatchNorm)]
        self.group = configs.batch_norm_group(model.layers)
        """Micro-batches and processes take whole multiples of this many samples."""
        self.values_per_sample = math.prod(shape) + sum(map(_values, self.chain.leaves()))
        self.parameter_count = _parameters(self.chain)
        self._check()

    def summary(self) -> list[LayerSummary]:
        return [
            LayerSummary(layer.place.name, layer.description, layer.output, _parameters(layer))
            for layer in _listed(self.chain)
        ]

    def initial_weights(self, seed: int) -> dict[str, NDArray[np.float32]]:
        return {slot.name: initial_value(slot, self._init, seed) for slot in self.slots}

    def micro(self, asked: int | None) -> int:
        """The most samples in one training pass. It follows from the config and shapes alone."""
        if asked is None:
            return max(self.samples_at_once() // self.group, 1) * self.group
        return asked // self.group * self.group

    def samples_at_once(self) -> int:
        return min(max(USUAL_VALUES_AT_ONCE // self.values_per_sample, 1), LARGEST_MICRO)

    def check_memory(self, samples: int) -> None:
        if samples * self.values_per_sample > MOST_VALUES_AT_ONCE:
            raise SettingError(
                ("model", "layers"),
                f"the layers' outputs for {samples:,} at once come to "
                f"{samples * self.values_per_sample:,} values, and the limit is "
                f"{MOST_VALUES_AT_ONCE:,}; use smaller layers or images, or lower "
                "`minibatch.micro` and batch norm's `group`",
            )

    def _chain(self, layer_configs: Sequence[configs.LayerConfig], start: Place) -> Chain:
        layers: list[Layer] = []
        shape, follows_learning = start.input, start.follows_learning
        for index, config in enumerate(layer_configs):
            place = Place((*start.key, "layers", index), shape, follows_learning)
            layers.append(self._layer(config, place))
            shape, follows_learning = layers[-1].output, follows_learning or bool(layers[-1].slots)
        return Chain(layers)

    def _layer(self, config: configs.LayerConfig, place: Place) -> Layer:
        if isinstance(config, configs.ConvConfig | configs.PoolConfig) and not self._has_images:
            raise place.error(
                f"{config.type} needs images, and this data has only features; use dense"
            )
        match config:
            case configs.ConvConfig():
                return conv(place, config)
            case configs.DenseConfig():
                if config.units is None and place.key != self._last_dense:
                    raise place.error("only the last dense layer can leave out `units`; add it")
                return dense(place, config.units or self._outputs, config.bias)
            case configs.BatchNormConfig():
                return BatchNorm(place, config)
            case configs.ActivationConfig() | configs.LeakyReluConfig():
                return Activation(place, config)
            case configs.PoolConfig():
                return Pool(place, config)
            case configs.GlobalAvgPoolConfig():
                return GlobalAvgPool(place)
            case configs.DropoutConfig():
                return Dropout(place, config)
            case configs.ResidualConfig():
                return Residual(place, self._chain(config.layers, place))
        assert_never(config)

    def _check(self) -> None:
        height, width, channels = self.chain.output
        last = self.chain.layers[-1].place
        if not self.slots:
            raise last.error("the model has nothing to learn; add `dense` as the last layer")
        if (height, width) != (1, 1):
            raise last.error(
                f"the model ends in {height}x{width}x{channels} values, but the data needs "
                f"{self._outputs}; add `dense` as the last layer"
            )
        if channels != self._outputs:
            sized = [layer.place for layer in self.chain.layers if isinstance(layer, Linear)]
            raise (sized or [last])[-1].error(
                f"the model has {channels} outputs, but the data needs {self._outputs}; "
                "end it with a plain `dense`, whose size comes from the data"
            )
        if self.parameter_count > MOST_PARAMETERS:
            raise max(self.chain.leaves(), key=_parameters).place.error(
                f"the model has {self.parameter_count:,} parameters, and the limit is "
                f"{MOST_PARAMETERS:,}; make this layer smaller, or pool before it"
            )
        self.check_memory(1)


def _last_dense(layers: Sequence[configs.LayerConfig]) -> Key | None:
    found = [i for i, layer in enumerate(layers) if isinstance(layer, configs.DenseConfig)]
    return ("layers", found[-1]) if found else None


def _listed(chain: Chain) -> list[Layer]:
    """Every layer that is no block, and after a block's layers the block itself."""
    listed = []
    for layer in chain.layers:
        if isinstance(layer, Residual):
            listed += _listed(layer.branch)
        listed.append(layer)
    return listed


def _parameters(layer: Layer) -> int:
    if isinstance(layer, Residual):
        return _parameters(layer.shortcut) if layer.shortcut else 0
    return sum(slot.rows * slot.columns for slot in layer.slots if slot.role != "statistic")


def _values(layer: Layer) -> int:
    """The room that one sample takes in a layer. Padding can outgrow both input and output."""
    padded = math.prod(layer.window.reach) * layer.view[2] if isinstance(layer, Linear) else 0
    return max(math.prod(layer.output), padded - math.prod(layer.place.input))
