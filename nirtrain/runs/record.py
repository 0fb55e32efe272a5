"""run.json: what a run knows besides its config and its weights."""

import hashlib
import json
import platform
import sys
from collections.abc import Iterable
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, PositiveInt, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from nirtrain.config.backbone import PREFIX
from nirtrain.config.root import MOST_EPOCHS
from nirtrain.data.schema import Schema
from nirtrain.errors import InputError
from nirtrain.files import read_limited
from nirtrain.model.weights import Weights, read_tensors
from nirtrain.runs.finished import Finish
from nirtrain.runs.names import MOST_RECORD_BYTES, PREPROCESSING
from nirtrain.runs.plugins import Plugin
from nirtrain.scoring.calibration import Calibration
from nirtrain.version import __version__

FORMAT_VERSION = 4
CHECKSUM_KEY = "preprocessing_sha256"


@dataclass(frozen=True, kw_only=True, config=ConfigDict(defer_build=True, populate_by_name=True))
class RunRecord:
    format_version: int = FORMAT_VERSION
    first_format: int = FORMAT_VERSION
    """The format in which the run began. Only the migration may ask which it was."""
    state: Literal["unfinished", "finished", "diverged"] = "unfinished"
    epochs: int = Field(ge=1, le=MOST_EPOCHS)
    """The number of epochs to train. It is the config's, until the run is extended."""
    steps: PositiveInt | None = None
    """The budget of steps, once the run is extended."""
    finished_steps: PositiveInt | None = None
    """The steps that the run had taken when it last finished."""
    finished_epochs: PositiveInt | None = None
    """The epochs that the run had trained when it last finished. Early stopping cuts them short."""
    kept_epoch: PositiveInt | None = None
    """The epoch whose weights are in model.safetensors."""
    failure: str | None = None
    """The message of a run that diverged."""
    backend: str
    versions: dict[str, str]
    fingerprints: dict[str, str]
    summary_sha256: str | None = None
    """The checksum of summary.safetensors. None if the run began without one."""
    settings: dict[str, Any]
    """The settings that config.yaml must still have."""
    plugins: tuple[Plugin, ...] = ()
    schema: Schema = Field(validation_alias="preprocessing", serialization_alias="preprocessing")
    decision: Calibration | list[Calibration] | None = None
    """A copy of the calibrations in model.safetensors: a list only if there are several."""

    @property
    def finish(self) -> Finish | None:
        """The record's copy of what model.safetensors holds; None if the run never finished."""
        if not (self.finished_steps and self.kept_epoch):
            return None
        calibrations = self.decision or []
        if isinstance(calibrations, Calibration):
            calibrations = [calibrations]
        return Finish(
            steps=self.finished_steps, kept_epoch=self.kept_epoch, calibrations=calibrations
        )

    def lacks_backbone(self, names: Iterable[str]) -> bool:
        """Return whether the run has a backbone that is not among these tensors."""
        return bool(self.schema.backbone) and not any(x.startswith(PREFIX) for x in names)

    def encode(self, learnt: dict[str, Any] | None = None) -> bytes:
        """Return run.json. The arrays that it names are put in `learnt`."""
        fields = _adapter().dump_python(self, mode="json", by_alias=True, context=learnt)
        heads = self.schema.heads
        class_counts = heads[0].class_counts if len(heads) == 1 else None
        fields |= {
            "classes": self.schema.classes,
            "class_counts": class_counts or None,
        }
        fields[CHECKSUM_KEY] = _checksum(fields)
        return json.dumps(fields, indent=1).encode() + b"\n"


@cache
def _adapter() -> TypeAdapter[RunRecord]:
    return TypeAdapter(RunRecord)


def current_versions() -> dict[str, str]:
    loaded = {name: sys.modules.get(name) for name in ("numpy", "llvmlite")}
    libraries = {name: module.__version__ for name, module in loaded.items() if module}
    return {"nirtrain": __version__, "python": platform.python_version(), **libraries}


def read_record(path: Path) -> RunRecord:
    return _decoded(path, read_limited(path, MOST_RECORD_BYTES))


@lru_cache(1)  # a command reads it several times, and a wide table's is long
def _decoded(path: Path, content: bytes) -> RunRecord:
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: damaged ({error}); restore it from a copy") from None
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f"{path}: not a nirtrain run's record: it has no valid format_version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path}: the run has format {version}, and nirtrain {__version__} reads "
            f"formats up to {FORMAT_VERSION}; upgrade nirtrain"
        )
    if fields.get(CHECKSUM_KEY) != _checksum(fields):
        raise InputError(f"{path}: damaged (its checksum does not match); restore it from a copy")
    try:
        if version < FORMAT_VERSION:
            from nirtrain.runs.migration import migrated

            fields = migrated(fields, path.parent)
        learnt = cache(partial(_learnt_tensors, path.with_name(PREPROCESSING)))
        return _adapter().validate_python(fields, context=learnt)
    except (KeyError, TypeError) as error:
        raise InputError(f"{path}: damaged (at {error}); restore it from a copy") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        problem = f"{place}: {first['msg']}" if place else first["msg"]
        raise InputError(f"{path}: damaged ({problem}); restore it from a copy") from None


def _learnt_tensors(path: Path) -> Weights:
    try:
        return read_tensors(path, needs_checksum=True)
    except InputError as error:
        raise InputError(f"{error}; the model needs it, so restore it from a copy") from None


def _checksum(fields: dict[str, Any]) -> str:
    """Return a checksum of the fields in which one wrong digit would go unnoticed."""
    text = "".join(
        json.dumps(fields[key]) for key in ("preprocessing", "decision") if key in fields
    )
    return hashlib.sha256(text.encode()).hexdigest()
