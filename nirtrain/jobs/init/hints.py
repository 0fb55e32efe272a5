"""Hints about config keys that may suit the data. Only the user knows if they are wanted."""

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig
from nirtrain.data.examples import Examples
from nirtrain.data.schema import Schema
from nirtrain.data.tasks.base import Target
from nirtrain.jobs.init.groups import likely_group
from nirtrain.metrics.predictions import has_rare_class


def splitting_hints(data: DataConfig, schema: Schema, examples: Examples) -> list[str]:
    hints = []
    name = likely_group(examples) if data.group is None else None
    if name:
        hints.append(
            f'"{name}" seems to put the rows into groups; to score the model on groups that it has '
            f"not trained on, set data.group: {name}"
        )
    dates = [c.name for c in schema.columns if c.type == "date" and not c.clock]
    if dates and data.time is None:
        hints.append(
            f"to score the model on later dates than it trains on, set data.time: {dates[0]}"
        )
    return hints


def metric_hints(target: Target) -> list[str]:
    """Return a hint for each head of the target that has a rare class."""
    hints = []
    for at, head in enumerate(target.heads):
        if not (target.classes and has_rare_class(head.class_counts)):
            continue
        counts = np.array(head.class_counts)
        rare = target.classes[at if head.is_tag else int(counts.argmin())]
        whose = "samples" if head.is_tag else f'labels in "{target.name}"'
        hints.append(
            f'"{rare}" is only {100 * counts.min() / counts.sum():.2g}% of the '
            f"{whose}; to catch more of them, add metric: f1 or balanced_accuracy to the config"
        )
    return hints


def task_hints(labels: NDArray[np.float64]) -> list[str]:
    """Suggest classification, if a target that was taken for a regression may be classes."""
    values = labels[~np.isnan(labels)]
    distinct = len(np.unique(values))
    if (values != np.rint(values)).any() or distinct > min(len(values) / 3, 1000):
        return []
    return [
        f"the target has {distinct:,} different values, all whole numbers. If they stand for "
        "classes, add --task classification"
    ]
