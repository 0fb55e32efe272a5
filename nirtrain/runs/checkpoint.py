"""A snapshot of training as one file, with the settings that led to it."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nirtrain.config.root import Config
from nirtrain.errors import InputError
from nirtrain.model.weights import Weights, read_tensors, write_tensors
from nirtrain.runs.settings import Settings, deciding_settings
from nirtrain.schedules.growth import Epoch
from nirtrain.training.state import FitState, MemberState, Snapshot

GROUPS = ("weights", "optimizer", "best_weights", "average", "epoch_choice")


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    snapshot: Snapshot
    settings: Settings

    def is_at(self, steps: int | None) -> bool:
        """Return whether every member has taken exactly so many steps."""
        return all(member.steps == steps for member in self.snapshot.state.members)


def write_checkpoint(path: Path, snapshot: Snapshot, config: Config, keep_old_as: Path) -> None:
    # As tensors, these are covered by the checksum and free of the header's size limit.
    notes = {
        name: np.frombuffer(json.dumps(value, default=vars).encode(), np.uint8)
        for name, value in (("state", snapshot.state), ("settings", deciding_settings(config)))
    }
    groups = {f"{group}/": getattr(snapshot, group) for group in GROUPS}
    write_tensors(path, {"": notes, **groups}, keep_old_as)


def read_checkpoint(path: Path) -> Checkpoint:
    tensors = read_tensors(path, needs_checksum=True)
    try:
        fields, settings = (json.loads(tensors[name].tobytes()) for name in ("state", "settings"))
        if "counted" not in fields:
            from nirtrain.runs.migration.whole_epochs import from_whole_epochs

            fields = from_whole_epochs(fields, settings)
        members = [MemberState(**each) for each in fields["members"]]
        epochs = [Epoch(**each) for each in fields["epochs"]]
        state = FitState(**fields | {"members": members, "epochs": epochs})
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path}: not a checkpoint") from None
    snapshot = Snapshot(state, *(_group(tensors, group) for group in GROUPS))
    return Checkpoint(path, snapshot, settings)


def _group(tensors: Weights, group: str) -> Weights:
    prefix = f"{group}/"
    return {name.removeprefix(prefix): tensors[name] for name in tensors if name.startswith(prefix)}
