"""A snapshot of training as one file, with the settings that led to it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nirtrain.config.root import Config
from nirtrain.errors import InputError
from nirtrain.runs.tensors import read_tensors
from nirtrain.training.state import EpochTotals, FitState, Snapshot, Weights

GROUPS = ("weights", "optimizer", "best_weights")


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    snapshot: Snapshot
    settings: dict[str, Any]

    def changed_settings(self, config: Config) -> list[str]:
        """The dotted keys at which `config` would lead to another run."""
        return _changed(self.settings, deciding_settings(config), ())


def deciding_settings(config: Config) -> dict[str, Any]:
    """The config without what is free to change: where the files are, and how often to save."""
    sources = {"train", "test"}
    if not isinstance(config.data.validation, int | float):
        sources.add("validation")
    return config.model_dump(
        mode="json", exclude={"data": sources, "model": {"weights"}, "checkpoint_seconds": True}
    )


def checkpoint_tensors(snapshot: Snapshot, config: Config) -> Weights:
    tensors = {
        f"{group}/{name}": array
        for group in GROUPS
        for name, array in getattr(snapshot, group).items()
    }
    # As tensors, these are covered by the checksum and free of the header's size limit.
    for name, value in ("state", snapshot.state), ("settings", deciding_settings(config)):
        tensors[name] = np.frombuffer(json.dumps(value, default=vars).encode(), np.uint8)
    return tensors


def read_checkpoint(path: Path) -> Checkpoint:
    tensors = read_tensors(path, needs_checksum=True)
    try:
        fields, settings = (json.loads(tensors[name].tobytes()) for name in ("state", "settings"))
        state = FitState(**fields | {"current": EpochTotals(**fields["current"])})
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path}: not a checkpoint") from None
    snapshot = Snapshot(state, *(_group(tensors, group) for group in GROUPS))
    return Checkpoint(path, snapshot, settings)


def _group(tensors: Weights, group: str) -> Weights:
    prefix = f"{group}/"
    return {name.removeprefix(prefix): tensors[name] for name in tensors if name.startswith(prefix)}


def _changed(old: Any, new: Any, key: tuple[str, ...]) -> list[str]:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        # A key that only `new` has came with a later version, and is at its default.
        return [at for k in old for at in _changed(old[k], new.get(k), (*key, str(k)))]
    return [] if old == new else [".".join(key)]
