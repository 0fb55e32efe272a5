"""A table's first layer: from its numbers and categories to features that dense layers learn from.

Each part is laid out a round at a time: every number's first bin, then every number's second.
"""

from functools import partial
from itertools import accumulate

import numpy as np

from nirtrain.backends.window import POINT
from nirtrain.config.model import EmbeddingConfig
from nirtrain.graph.ops import Input
from nirtrain.graph.value import Value, constant, field_of, joined
from nirtrain.nn import fitting, screening
from nirtrain.nn.layer import Layer

MOST_VALUES = 2**24
"""An index is a float32."""


def embedding(layer: Layer, config: EmbeddingConfig, x: Value) -> Value:
    fields = layer.trace.fields
    if layer.trace.has_images:
        raise layer.error("embedding needs a table or an array of features, not images; remove it")
    # Beside pictures, the first layer reads the columns' features joined to the backbone's.
    if not (isinstance(x.op, Input) or layer.key == ("layers", 0)):
        raise layer.error("embedding reads the data's own features; make it the first layer")
    flags = _flags(layer, x)
    parts = [x.pick(flags)] if flags else []
    counts = {at: min(config.bins, distinct - 1) for at, distinct in fields.numbers.items()}
    bins = [(at, turn) for turn in range(config.bins) for at in counts if turn < counts[at]]
    if fields.numbers:
        squeezed = _squeezed(layer, x)
        parts.append(squeezed)
        if config.bins:
            parts.append(_bins(layer, counts, bins, x))
        if config.waves:
            parts.append(_waves(layer, config, squeezed))
    if fields.categories:
        indices = _indices(layer, x)
        if config.size:
            parts.append(_learnt(layer, config.size, indices))
        if config.target_means:
            parts.append(_target_means(layer, indices))
    y = joined(parts)
    # A table's role lets the gains decay.
    gain = layer.parameter("gain", (y.channels,), "table" if config.relevance else "bias", start=1)
    if config.relevance and (flags or counts):
        sources = [*flags, *counts, *(at for at, _ in bins), *[*counts] * config.waves]
        fit = partial(screening.relevances, fields, flags, sources, y.channels)
        gain *= layer.fitted(("relevance",), (y.channels,), fit)[0]
    return y * gain


def with_linear(layer: Layer, share: float, widths: list[int], x: Value, y: Value) -> Value:
    """The outputs `y`, plus a share of a linear model of the flags and the squeezed numbers.

    `widths` counts each target's outputs.
    """
    fields, flags = layer.trace.fields, _flags(layer, x)
    parts = [x.pick(flags)] if flags else []
    if fields.numbers:
        parts.append(_squeezed(layer, x))
    if not parts:
        return y
    z = joined([*parts, parts[0].pick([0]) * 0 + 1])  # ONNX would give a constant only one row
    fit = partial(screening.coefficients, fields, flags, widths)
    [weight] = layer.fitted(("weight",), (z.channels, y.channels), fit)
    return y + z.conv(weight, POINT) * share


def without_indices(layer: Layer, x: Value) -> Value:
    """For a model with no `embedding`, which could make nothing of a category's index."""
    categories = layer.trace.fields.categories
    others = [at for at in range(x.channels) if at not in categories]
    learnt = _learnt(layer, EmbeddingConfig.model_fields["size"].default, _indices(layer, x))
    return joined([x.pick(others), learnt]) if others else learnt


def _flags(layer: Layer, x: Value) -> list[int]:
    fields = layer.trace.fields
    return sorted(set(range(x.channels)) - {*fields.numbers, *fields.categories})


def _squeezed(layer: Layer, x: Value) -> Value:
    """About the median, in interquartile ranges, and smoothly held within 3 (Holzmüller et al.
    2024): a long tail neither crowds the usual values together nor drowns the other features."""
    places = list(layer.trace.fields.numbers)
    centre, scale = layer.fitted(
        ("centre", "scale"), (len(places),), partial(fitting.spreads, places)
    )
    z = (x.pick(places) - centre) * scale
    return z / (1 + z * z * (1 / 9)).sqrt()


def _bins(layer: Layer, counts: dict[int, int], bins: list[tuple[int, int]], x: Value) -> Value:
    """How full each bin is, from 0 to 1, less its mean (Gorishniy et al. 2022)."""
    names = "bins.start", "bins.slope", "bins.mean"
    start, slope, mean = layer.fitted(names, (len(bins),), partial(fitting.bins, counts, bins))
    return ((x.pick(at for at, _ in bins) - start) * slope).clip(0, 1) - mean


def _waves(layer: Layer, config: EmbeddingConfig, z: Value) -> Value:
    """Periodic features of learnt frequency and phase (Gorishniy et al. 2022)."""
    count = z.channels * config.waves
    frequency = layer.parameter("frequency", (count,), "bias", spread=config.frequency)
    phase = layer.parameter("phase", (count,), "bias", spread=1)
    turns = z.pick([*range(z.channels)] * config.waves) * frequency + phase
    rest = turns - turns.round()
    return rest * (8 - 16 * rest.abs())  # two parabolas, within 0.06 of a sine


def _indices(layer: Layer, x: Value) -> Value:
    """Into one table for all the categories."""
    categories = layer.trace.fields.categories
    *starts, rows = accumulate((count + 1 for count in categories.values()), initial=0)
    if rows > MOST_VALUES:
        raise layer.error(
            f"the categories have {rows:,} values in all, and the limit is {MOST_VALUES:,}; "
            "list the largest under data.ignore"
        )
    return x.pick(categories) + constant(np.array(starts))


def _rows(layer: Layer) -> int:
    return sum(count + 1 for count in layer.trace.fields.categories.values())


def _learnt(layer: Layer, size: int, indices: Value) -> Value:
    """It starts at zero, where a value that training never shows also stays."""
    rows = _rows(layer)
    table = layer.parameter("categories", (rows, size), "table", patch=(1, 1, rows))
    return indices.lookup(table).reshape((1, 1, indices.channels * size))


def _target_means(layer: Layer, indices: Value) -> Value:
    trace = layer.trace
    trace.means = means = fitting.TargetMeans(trace.fields.categories, trace.fields.targets)
    [table] = layer.fitted(("target_means",), (_rows(layer), means.width), means.table)
    shape = 1, 1, indices.channels * means.width
    if trace.training:
        return field_of("target_means", shape)
    return indices.lookup(table).reshape(shape)
