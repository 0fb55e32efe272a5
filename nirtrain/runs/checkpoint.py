"""A snapshot of training as one file, with the settings that led to it."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.root import Config
from nirtrain.errors import InputError
from nirtrain.model.weights import Weights, read_with_metadata, write_tensors
from nirtrain.runs.record import FORMAT_VERSION
from nirtrain.runs.settings import Settings, deciding_settings
from nirtrain.schedules.growth import Epoch
from nirtrain.training.state import FitState, MemberState, Snapshot

FORMAT_KEY = "format_version"
GROUPS = ("weights", "optimizer", "best_weights", "average", "epoch_choice")


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    snapshot: Snapshot
    settings: Settings

    def is_at(self, steps: int) -> bool:
        """Return whether every member has taken exactly so many steps."""
        return all(member.steps == steps for member in self.snapshot.state.members)


def write_checkpoint(path: Path, snapshot: Snapshot, config: Config, keep_old_as: Path) -> None:
    # As tensors, these are covered by the checksum and free of the header's size limit.
    notes = {"state": _as_bytes(snapshot.state), "settings": _as_bytes(deciding_settings(config))}
    groups = {f"{group}/": getattr(snapshot, group) for group in GROUPS}
    write_tensors(path, {"": notes, **groups}, keep_old_as, {FORMAT_KEY: str(FORMAT_VERSION)})


def read_checkpoint(path: Path) -> Checkpoint:
    tensors, metadata = read_with_metadata(path, needs_checksum=True)
    try:
        fields = json.loads(tensors["state"].tobytes())
        settings = json.loads(tensors["settings"].tobytes())
        if metadata.get(FORMAT_KEY) != str(FORMAT_VERSION):
            from nirtrain.runs.migration.checkpoint import migrated_state

            fields = migrated_state(fields, settings)
        members = [MemberState(**member) for member in fields["members"]]
        epochs = [Epoch(**epoch) for epoch in fields["epochs"]]
        state = FitState(**fields | {"members": members, "epochs": epochs})
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path}: not a checkpoint") from None
    snapshot = Snapshot(state, *(_group(tensors, group) for group in GROUPS))
    return Checkpoint(path, snapshot, settings)


def _as_bytes(value: object) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(value, default=vars).encode(), np.uint8)


def _group(tensors: Weights, group: str) -> Weights:
    prefix = f"{group}/"
    return {name.removeprefix(prefix): tensors[name] for name in tensors if name.startswith(prefix)}
