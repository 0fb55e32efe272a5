"""Checking the arguments of the Python API, and converting them for the jobs."""

import os
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from nirtrain.config.data import InMemory, Source
from nirtrain.config.load import ConfigSource
from nirtrain.errors import InputError
from nirtrain.jobs.evaluate import source_of
from nirtrain.jobs.launch import MOST_THREADS
from nirtrain.progress import LOGGED, SILENT, Progress
from nirtrain.ranks import Ranks
from nirtrain.runs.trained import TrainedModel

SPLITS = ("train", "validation", "test")
AnyPath = str | os.PathLike[str]
Data = AnyPath | ArrayLike | Mapping[str, Any] | Sequence[Mapping[str, Any]]


def without_objects(config: ConfigSource) -> tuple[ConfigSource, dict[str, Any]]:
    """Split a config into plain values, and the data frames or arrays that it holds."""
    if not (isinstance(config, Mapping) and isinstance(data := config.get("data"), Mapping)):
        return config, {}
    objects = {key: data[key] for key in SPLITS if _is_object(data.get(key))}
    return {**config, "data": {**data, **{key: {"in_memory": True} for key in objects}}}, objects


def _is_object(source: Any) -> bool:
    """Return whether this is data in memory, rather than paths or a share to hold out."""
    parts = source.values() if isinstance(source, Mapping) else source
    if not isinstance(source, Mapping | list | tuple):
        parts = [source]
    return not all(isinstance(part, str | os.PathLike | Real | None) for part in parts)


def source_or_own(
    model: TrainedModel, data: Data | None, labels: AnyPath | ArrayLike | None
) -> Source | None:
    """Return the source to score, or None for the run's own data."""
    return None if data is None and labels is None else labelled_source(model, data, labels)


def labelled_source(
    model: TrainedModel, data: Data | None, labels: AnyPath | ArrayLike | None
) -> Source:
    if isinstance(data, str | os.PathLike) and isinstance(labels, str | os.PathLike | None):
        source = source_of(as_path(data), None if labels is None else as_path(labels))
        assert source
        return source
    lacks_labels = labels is None and not model.schema.columns
    if (
        data is None
        or lacks_labels
        or any(isinstance(p, str | os.PathLike) for p in (data, labels))
    ):
        raise InputError(
            "evaluate takes one path, two paths, a table that holds the target, or two arrays: "
            "inputs and labels"
        )
    return InMemory.of(data if labels is None else (data, labels))


def check_threads(threads: int | None) -> None:
    if threads is not None and not (isinstance(threads, Integral) and 1 <= threads <= MOST_THREADS):
        raise InputError(
            f"threads is a whole number from 1 to {MOST_THREADS}, or None for every core, "
            f"not {threads!r}"
        )


def as_list(items: Any) -> list[Any]:
    return [items] if isinstance(items, str | Integral) else list(items)


def progress_for(ranks: Ranks) -> Progress:
    return LOGGED if ranks.is_first else SILENT


def as_path(path: AnyPath) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for a file named ~x)
