"""A table's first layer, which turns its numbers and categories into features for dense layers.

Each part of the output is interleaved: every number's first bin, then every number's second. A flag
is an input feature that is neither a number nor a category's index, such as a one-hot column.
"""

from functools import partial
from itertools import accumulate

import numpy as np

from nirtrain.backends.window import POINT
from nirtrain.config.model import EmbeddingConfig
from nirtrain.graph.bins import STARTS
from nirtrain.graph.ops import Input
from nirtrain.graph.parameter import Role
from nirtrain.graph.value import Value, constant, field_of, joined
from nirtrain.nn import fitting, screening
from nirtrain.nn.layer import Layer

MOST_VALUES = 2**24
"""The limit on category values, beyond which a float32 index is no longer exact."""


def embedding(layer: Layer, config: EmbeddingConfig, x: Value) -> Value:
    """Return the flags, scaled numbers, bins, waves and category vectors, times a learned gain."""
    fields = layer.trace.fields
    if layer.trace.has_images:
        raise layer.error("embedding needs a table or an array of features, not images; remove it")
    # Beside pictures, the first layer reads the columns' features joined to the backbone's.
    if not (isinstance(x.op, Input) or layer.key == ("layers", 0)):
        raise layer.error("embedding must read the data directly; make it the first layer")
    flags = _flags(layer, x)
    parts = [x.pick(flags)] if flags else []
    counts = {place: min(config.bins, distinct - 1) for place, distinct in fields.numbers.items()}
    bins = [(place, n) for n in range(config.bins) for place in counts if n < counts[place]]
    if fields.numbers:
        scaled = _robustly_scaled(layer, x)
        parts.append(scaled)
        if config.bins:
            parts.append(_bins(layer, counts, bins, x))
        if config.waves:
            parts.append(_waves(layer, config, scaled))
    if fields.categories:
        indices = _indices(layer, x)
        if config.size:
            parts.append(_learnt(layer, config.size, indices))
        if config.target_means:
            parts.append(_target_means(layer, indices))
    y = joined(parts)
    # Weight decay applies to a table, and not to a bias.
    role: Role = "table" if config.relevance else "bias"
    gain = layer.parameter("gain", (y.channels,), role=role, start=1)
    if config.relevance and (flags or counts):
        # The input feature that each channel of y comes from, up to the categories.
        sources = [*flags, *counts]
        sources += [place for place, _ in bins]
        sources += list(counts) * config.waves
        fit = partial(screening.relevances, fields, flags, sources, y.channels)
        gain *= layer.fitted(("relevance",), (y.channels,), fit)[0]
    return y * gain


def with_linear(layer: Layer, share: float, widths: list[int], x: Value, y: Value) -> Value:
    """Return `y` plus `share` times a linear model of the flags and the scaled numbers.

    `widths` has the number of outputs of each target.
    """
    fields = layer.trace.fields
    flags = _flags(layer, x)
    parts = [x.pick(flags)] if flags else []
    if fields.numbers:
        parts.append(_robustly_scaled(layer, x))
    if not parts:
        return y
    ones = parts[0].pick([0]) * 0 + 1  # a plain constant would have only one row in ONNX
    z = joined([*parts, ones])
    fit = partial(screening.coefficients, fields, flags, widths)
    [weight] = layer.fitted(("weight",), (z.channels, y.channels), fit)
    return y + z.conv(weight, POINT) * share


def without_indices(layer: Layer, x: Value) -> Value:
    """Replace each category's index by a learned vector, in a model with no `embedding` layer.

    The other layers could make no use of an index.
    """
    categories = layer.trace.fields.categories
    others = [at for at in range(x.channels) if at not in categories]
    learnt = _learnt(layer, EmbeddingConfig.model_fields["size"].default, _indices(layer, x))
    return joined([x.pick(others), learnt]) if others else learnt


def _flags(layer: Layer, x: Value) -> list[int]:
    fields = layer.trace.fields
    return sorted(set(range(x.channels)) - {*fields.numbers, *fields.categories})


def _robustly_scaled(layer: Layer, x: Value) -> Value:
    """Return the numbers, centred on the median and scaled by the interquartile range.

    They are then smoothly clipped to between -3 and 3 (Holzmüller et al. 2024), so that a long tail
    neither crowds the usual values together nor drowns the other features.
    """
    places = list(layer.trace.fields.numbers)
    centre, scale = layer.fitted(
        ("centre", "scale"), (len(places),), partial(fitting.spreads, places)
    )
    z = (x.pick(places) - centre) * scale
    return z / (1 + z * z * (1 / 9)).sqrt()


def _bins(layer: Layer, counts: dict[int, int], bins: list[tuple[int, int]], x: Value) -> Value:
    """Return the centred piecewise linear encoding of the numbers (Gorishniy et al. 2022).

    Each feature says how full one bin is, from 0 to 1, minus its mean over the training rows.
    """
    names = STARTS, "bins.slope", "bins.mean"
    start, slope, mean = layer.fitted(names, (len(bins),), partial(fitting.bins, counts, bins))
    return ((x.pick(at for at, _ in bins) - start) * slope).clip(0, 1) - mean


def _waves(layer: Layer, config: EmbeddingConfig, z: Value) -> Value:
    """Return periodic features with a learned frequency and phase (Gorishniy et al. 2022)."""
    count = z.channels * config.waves
    frequency = layer.parameter("frequency", (count,), spread=config.frequency)
    phase = layer.parameter("phase", (count,), spread=1)
    turns = z.pick([*range(z.channels)] * config.waves) * frequency + phase
    rest = turns - turns.round()
    return rest * (8 - 16 * rest.abs())  # two parabolas, within 0.06 of a sine


def _indices(layer: Layer, x: Value) -> Value:
    """Return each category's row in the one table that all the categories share."""
    categories = layer.trace.fields.categories
    *starts, rows = accumulate((count + 1 for count in categories.values()), initial=0)
    if rows > MOST_VALUES:
        raise layer.error(
            f"the category columns have {rows:,} different values in all, and the limit is "
            f"{MOST_VALUES:,}; add the column that has the most to data.ignore"
        )
    return x.pick(categories) + constant(np.array(starts))


def _rows(layer: Layer) -> int:
    return sum(count + 1 for count in layer.trace.fields.categories.values())


def _learnt(layer: Layer, size: int, indices: Value) -> Value:
    """Look up a learned vector for each category.

    The table starts at zero, so a value that training never sees keeps a vector of zeros.
    """
    rows = _rows(layer)
    table = layer.parameter("categories", (rows, size), role="table", patch=(1, 1, rows))
    return indices.lookup(table).reshape((1, 1, indices.channels * size))


def _target_means(layer: Layer, indices: Value) -> Value:
    """Return the mean target for each category's value. In training, the data supplies it."""
    trace = layer.trace
    means = fitting.TargetMeans(trace.fields.categories, trace.fields.targets)
    trace.means = means
    [table] = layer.fitted(("target_means",), (_rows(layer), means.width), means.table)
    shape = 1, 1, indices.channels * means.width
    if trace.training:
        return field_of("target_means", shape)
    return indices.lookup(table).reshape(shape)
