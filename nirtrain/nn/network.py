"""Builds a model's graph from its config, and settles the shapes. Nothing is allocated here."""

import math
from collections.abc import Container, Iterator
from typing import Any

from numpy.typing import NDArray

from nirtrain.backends.window import Shape
from nirtrain.config import model as configs
from nirtrain.config.backbone import PREFIX
from nirtrain.data.samples import Problem
from nirtrain.graph.value import Value, field_of, joined, where
from nirtrain.nn.blocks import chain
from nirtrain.nn.crop import random_crop
from nirtrain.nn.embedding import with_linear, without_indices
from nirtrain.nn.init import initial_value
from nirtrain.nn.layer import Layer, Trace
from nirtrain.nn.scores import with_scores
from nirtrain.nn.time import forecast

MOST_PARAMETERS = 250_000_000


class Network:
    """A model's formulas. With `members`, it is so many copies, each with separate weights."""

    def __init__(
        self,
        model: configs.ModelConfig,
        problem: Problem,
        members: int | None = None,
    ) -> None:
        self.members = members
        self._backbone = backbone = problem.backbone
        self._fields = problem.fields
        outputs = problem.outputs
        self._widths = [head.outputs for head in problem.heads]
        self._init = model.init
        self._problem = problem
        self._shape = problem.shape
        self._beside = problem.beside
        self._configs = _sized(model.layers, outputs)
        first = self._configs[0]
        self._embedding = first if isinstance(first, configs.EmbeddingConfig) else None
        if self._embedding and self._embedding.text_scores:
            self._fields = self._fields.without_scores()
        output, trace = self.forward(training=False)
        self.layers = trace.layers
        self.fitted = trace.fitted
        self.parameters = [parameter for layer in self.layers for parameter in layer.parameters]
        self.shapes = {parameter.name: parameter.saved_shape for parameter in self.parameters}
        self.parameter_count = sum(layer.parameter_count for layer in self.layers)
        self.group = configs.batch_norm_group(model.layers)
        """Micro-batches and processes take whole multiples of this many samples."""
        is_held = model.freeze or model.freeze_statistics
        if backbone and not is_held and "bn1.weight" in backbone.shapes:
            from nirtrain.nn.pretrained.part import NORM_GROUP

            self.group = math.lcm(self.group, NORM_GROUP)
        self._check(output.shape, outputs)

    def forward(
        self,
        training: bool,
        frozen: Container[str] = (),
        crop: float | None = None,
        by_fold: bool = False,
    ) -> tuple[Value, Trace]:
        """Return the model's outputs for the field "inputs", or the mean of the members' outputs.

        With `by_fold`, the field "fold" names the one member that answers, unless it is negative.
        """
        trace = Trace(training, self._shape[:2] != (1, 1), frozen, self._fields)
        x = field_of("inputs", self._shape)
        if crop:
            x = random_crop(x, crop)
        if self._backbone:
            from nirtrain.nn.pretrained import features

            x = features(trace, self._backbone, x)
            trace.has_images = False
        if self._beside:
            x = joined([field_of("beside", (1, 1, self._beside)), x])
        if self._fields.guess is not None:
            x = x.pick(range(self._fields.guess))
        if not self.members:
            return self._at_any_time(trace, x), trace
        fold = field_of("fold")
        outputs = []
        for member in range(self.members):
            trace.prefix = member_prefix(member)
            share: Value | float = 1 / self.members
            if by_fold:
                share = where(fold < 0, share, where(fold.equals(member), 1, 0))
            outputs.append(self._at_any_time(trace, x) * share)
        return sum(outputs[1:], outputs[0]), trace

    def _at_any_time(self, trace: Trace, x: Value) -> Value:
        if self._fields.time is None or trace.training:
            return self._member(trace, x)
        layer = Layer(trace, ("time",), "held level", output=x.shape)
        trace.layers.append(layer)
        return forecast(layer, self._problem, x, self._member(trace, x))

    def _member(self, trace: Trace, x: Value) -> Value:
        embedding = self._embedding
        if self._fields.categories and not embedding:
            layer = Layer(trace, ("inputs",), "categories")
            trace.layers.append(layer)
            x = without_indices(layer, x)
            layer.output = x.shape
        y = chain(Layer(trace, ()), self._configs, x)
        if not embedding or y.channels != sum(self._widths):
            return y
        # These are named as parts of the last layer, with which they start afresh for new classes.
        last = trace.layers[-1].key
        if embedding.linear:
            layer = Layer(trace, (*last, "linear"), "+ linear", output=y.shape)
            trace.layers.append(layer)
            y = with_linear(layer, embedding.linear, self._widths, x, y)
        if embedding.text_scores and self._fields.scores:
            layer = Layer(trace, (*last, "scores"), "+ text scores", output=y.shape)
            trace.layers.append(layer)
            y = with_scores(layer, self._widths, x, y)
        return y

    def initial_weights(self, seed: int) -> Iterator[tuple[str, NDArray[Any]]]:
        """Yield the name and first values of each parameter outside any backbone."""
        drawn = (p for p in self.parameters if not p.name.startswith(PREFIX))
        return ((p.name, initial_value(p, self._init, seed)) for p in drawn)

    def _check(self, shape: Shape, outputs: int) -> None:
        height, width, channels = shape
        last = self.layers[-1]
        if not self.parameters:
            raise last.error("the model has nothing to learn; add `dense` as the last layer")
        if (height, width) != (1, 1):
            raise last.error(
                f"the model ends in {height}x{width}x{channels} values, but the data needs "
                f"{outputs}; add `dense` as the last layer"
            )
        if channels != outputs:
            sized = [x for x in self.layers if any(p.role == "weight" for p in x.parameters)]
            raise (sized or [last])[-1].error(
                f"the model has {channels} outputs, but the data needs {outputs}; "
                "end it with a plain `dense`, whose size comes from the data"
            )
        if self.parameter_count > MOST_PARAMETERS:
            raise max(self.layers, key=lambda layer: layer.parameter_count).error(
                f"the model has {self.parameter_count:,} parameters, and the limit is "
                f"{MOST_PARAMETERS:,}; make this layer smaller, or pool before it"
            )


def member_prefix(member: int) -> str:
    return f"members.{member}."


def _sized(layers: list[configs.LayerConfig], outputs: int) -> list[configs.LayerConfig]:
    """Return the layers, with the last dense layer's `units` from the data if it has none."""
    sized = list(layers)
    for index, layer in reversed(list(enumerate(layers))):
        if isinstance(layer, configs.DenseConfig):
            sized[index] = layer.model_copy(update={"units": layer.units or outputs})
            break
    return sized
