"""summary.safetensors: the summary of a run's training data. It is written once, at the start."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from nirtrain.data.summary.pictures import KnownPictures
from nirtrain.data.summary.rows import KnownRows
from nirtrain.data.summary.summary import Summary
from nirtrain.errors import InputError
from nirtrain.model.weights import checksum, read_tensors, write_tensors

PARTS = {"rows": KnownRows, "pictures": KnownPictures}


def write_summary(path: Path, summary: Summary) -> str:
    """Write the file, and return the checksum by which run.json names it."""
    tensors: dict[str, Any] = {}
    for name, part in vars(summary).items():
        if part is None:
            continue
        if name in PARTS:
            tensors |= {f"{name}.{each.name}": getattr(part, each.name) for each in fields(part)}
        else:
            tensors[name] = part
    write_tensors(path, {"": tensors})
    return checksum(tensors)


def read_summary(path: Path, sha256: str) -> Summary:
    advice = "reasons and unfamiliar samples need it, so restore it from a copy of the run"
    try:
        found: dict[str, Any] = read_tensors(path)
    except InputError as error:
        raise InputError(f"{error}; {advice}") from None
    if checksum(found) != sha256:
        raise InputError(f"{path}: it is not the one that this run wrote; {advice}")
    for name, part in PARTS.items():
        keys = [key for key in found if key.startswith(f"{name}.")]
        if keys:
            arrays = {key.removeprefix(f"{name}."): found.pop(key) for key in keys}
            found[name] = part(**arrays)
    return Summary(**found)
