"""Recover the settings of a run whose run.json has none, as formats 1 to 3 allowed."""

import json
from pathlib import Path
from typing import Any

from nirtrain.config.load import load_config
from nirtrain.errors import InputError
from nirtrain.model.weights import read_tensors
from nirtrain.runs.names import CHECKPOINT, CONFIG
from nirtrain.runs.settings import deciding_settings

Fields = dict[str, Any]


def upgrade(record: Fields, folder: Path) -> Fields:
    if record.get("settings") is not None:
        return record
    return record | {"settings": _recovered(folder)}


def _recovered(folder: Path) -> Fields:
    """Return the settings that the checkpoint holds. Without one, trust the config."""
    try:
        tensors = read_tensors(folder / CHECKPOINT, only=["settings"])
        return dict(json.loads(tensors["settings"].tobytes()))
    except (InputError, TypeError, ValueError):
        return deciding_settings(load_config(folder / CONFIG).config)
