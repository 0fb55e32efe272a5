"""model.safetensors: a finished model, with all that was fitted to its weights.

A temperature, a threshold or an interval's shifts are wrong for any other weights. They are kept
in the same file, so one rename replaces them all, and no reader can get a mixture of two models.
"""

import hashlib
from pathlib import Path

from pydantic import PositiveInt, ValidationError

from nirtrain.data.kinds.base import Stored
from nirtrain.errors import InputError
from nirtrain.model.weights import Weights, read_with_metadata, write_tensors
from nirtrain.scoring.calibration import Calibration

FINISH_KEY = "finish"
CHECKSUM_KEY = "finish_sha256"


class Finish(Stored):
    """The facts that were settled when a training finished."""

    steps: PositiveInt
    """The number of steps that it had taken."""

    kept_epoch: PositiveInt
    calibrations: list[Calibration]
    """The calibration of each head. It is empty if the run has no validation data."""


def write_model(path: Path, weights: Weights, finish: Finish) -> None:
    text = finish.model_dump_json()
    write_tensors(path, {"": weights}, metadata={FINISH_KEY: text, CHECKSUM_KEY: _checksum(text)})


def read_model(path: Path) -> tuple[Weights, Finish | None]:
    """Return a model's weights and its `Finish`, which is None if the file holds only weights."""
    weights, metadata = read_with_metadata(path)
    if FINISH_KEY not in metadata:
        return weights, None
    text = metadata[FINISH_KEY]
    if metadata.get(CHECKSUM_KEY) != _checksum(text):
        raise InputError(f"{path}: damaged (the checksum of its metadata does not match)")
    try:
        return weights, Finish.model_validate_json(text)
    except ValidationError:
        raise InputError(f"{path}: damaged (its metadata cannot be read)") from None


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
