"""The formula of each kind of layer, and layers made of layers."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from nirtrain.backends.window import Window
from nirtrain.config import model as configs
from nirtrain.config.formulas import LayerFormula
from nirtrain.errors import FormulaError, Key
from nirtrain.graph.value import Value, field_of
from nirtrain.nn.activation import activation
from nirtrain.nn.embedding import embedding
from nirtrain.nn.layer import Layer, require_result
from nirtrain.nn.linear import conv, convolve, dense
from nirtrain.nn.norm import batch_norm
from nirtrain.nn.pool import pool
from nirtrain.nn.whitening import whiten
from nirtrain.plugins.blame import blaming


def chain(block: Layer, layers: Sequence[configs.LayerConfig], x: Value) -> Value:
    """Apply one layer after another."""
    for index, config in enumerate(layers):
        layer = Layer(block.trace, (*block.key, "layers", index), config.type, input=x)
        if isinstance(config, LayerFormula):
            if not config.is_built_in:
                outputs_alone(layer, config)  # it refuses what a single mode could not show
            x = _by_formula(layer, config, x)
        else:
            x = LAYERS[type(config)](layer, config, x)
        layer.result = x
        layer.output = x.shape
        block.trace.layers.append(layer)
    return x


def _by_formula(layer: Layer, config: LayerFormula, x: Value) -> Value:
    with blaming(config, ("model", *layer.key)):
        y: Value = type(config).function(layer, x, **config.keyword_values)
        if not config.is_built_in:
            require_result(y, x, "x")
    return y.broadcast(y.shape)


def outputs_alone(traced: Layer, config: LayerFormula) -> list[Value]:
    """Return a layer's output in training and in prediction, apart from the layers before it.

    Both modes must have the same parameters and the same shape, as they share one set of weights.
    """
    assert traced.input is not None
    x = field_of("x", traced.input.shape)
    modes = [Layer(replace(traced.trace, training=mode), traced.key) for mode in (True, False)]
    outputs = [_by_formula(layer, config, x) for layer in modes]
    with blaming(config, ("model", *traced.key)):
        unshared = set(modes[0].parameters) ^ set(modes[1].parameters)
        if unshared:
            raise FormulaError(
                f"the parameter {min(each.name for each in unshared)} differs between training "
                "and prediction; make it in every call, outside `if layer.training`"
            )
        if outputs[0].shape != outputs[1].shape:
            raise FormulaError(
                f"the layer gives {outputs[0].shape} in training and {outputs[1].shape} in "
                "prediction; give both the same shape"
            )
    return outputs


def every_layer(
    layers: Sequence[configs.LayerConfig], block: Key = ()
) -> Iterator[tuple[Key, configs.LayerConfig]]:
    """Yield each layer's key below `model`, and its config. Those inside blocks are included."""
    for index, config in enumerate(layers):
        key = (*block, "layers", index)
        yield key, config
        if isinstance(config, configs.ResidualConfig):
            yield from every_layer(config.layers, key)


def residual(layer: Layer, config: configs.ResidualConfig, x: Value) -> Value:
    """Return branch(x) + shortcut(x) (He et al. 2016)."""
    y = chain(layer, config.layers, x)
    if y.shape == x.shape:
        return y + x
    height, width, channels = y.shape
    stride = _stride(config)
    sides = zip(x.shape[:2], y.shape[:2], strict=True)
    if any(new not in (old // stride, math.ceil(old / stride)) for old, new in sides):
        raise layer.error(
            f"the block turns {x.shape[0]}x{x.shape[1]} into {height}x{width}, which no "
            "shortcut can match; give its convolutions `padding: same`, and keep dense layers "
            "and global pools outside it"
        )
    return y + convolve(layer, "shortcut.weight", x, channels, Window(1, stride, height, width))


def _stride(config: configs.LayerConfig) -> int:
    match config:
        case configs.ResidualConfig():
            return math.prod(map(_stride, config.layers))
        case configs.PoolConfig():
            return config.stride or config.size
        case configs.ConvConfig():
            return config.stride
    return 1


LAYERS: dict[type, Callable[[Layer, Any, Value], Value]] = {
    configs.EmbeddingConfig: embedding,
    configs.WhitenConfig: whiten,
    configs.ConvConfig: conv,
    configs.DenseConfig: dense,
    configs.BatchNormConfig: batch_norm,
    configs.ActivationConfig: activation,
    configs.PoolConfig: pool,
    configs.ResidualConfig: residual,
}
"""The layers that have a config class. Those in `formulas.py` have none."""
