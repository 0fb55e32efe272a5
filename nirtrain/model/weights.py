"""Reads and writes named arrays as safetensors with a checksum, and checks their shapes."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, deserialize, safe_open

from nirtrain.config.backbone import PREFIX
from nirtrain.errors import InputError
from nirtrain.files import replacing

Weights = Mapping[str, NDArray[Any]]
CHECKSUM_KEY = "sha256"


def write_tensors(
    path: Path,
    groups: Mapping[str, Weights],
    keep_old_as: Path | None = None,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write each group's arrays, with the group's key in front of their names.

    The safetensors library would write the same bytes, but it needs all arrays in memory at once.
    Here, a group may make each one when asked.
    """
    homes = {prefix + name: (group, name) for prefix, group in groups.items() for name in group}
    forms: dict[str, tuple[np.dtype[Any], tuple[int, ...], int]] = {}

    def fetch(name: str) -> NDArray[Any]:
        group, key = homes[name]
        array = np.asarray(group[key], order="C")
        forms[name] = array.dtype, array.shape, array.nbytes
        return array

    digest = _checksum((name, fetch(name)) for name in sorted(homes))
    header: dict[str, Any] = {"__metadata__": {CHECKSUM_KEY: digest, **(metadata or {})}}
    # The widest types go first, so that every array is aligned.
    order = sorted(homes, key=lambda name: (-forms[name][0].itemsize, name))
    offset = 0
    for name in order:
        dtype, shape, size = forms[name]
        code = f"{dtype.kind.upper()}{8 * dtype.itemsize}"
        header[name] = {"dtype": code, "shape": shape, "data_offsets": [offset, offset + size]}
        offset += size
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)
    with replacing(path, keep_old_as) as partial, partial.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in order:
            file.write(_bytes(fetch(name)))


def read_tensors(
    path: Path, needs_checksum: bool = False, only: Collection[str] = ()
) -> dict[str, NDArray[Any]]:
    """Return all of a file's tensors, held to its checksum if it has one, or `only` some."""
    return read_with_metadata(path, needs_checksum, only)[0]


def read_with_metadata(
    path: Path, needs_checksum: bool = False, only: Collection[str] = ()
) -> tuple[dict[str, NDArray[Any]], dict[str, str]]:
    """Return tensors and metadata from one opening of the file, which may be replaced meanwhile."""
    if not path.is_file():
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    try:
        with safe_open(path, framework="np", backend="pread") as file:
            metadata = file.metadata() or {}
            names = only or file.keys()
            short = {name for name in names if file.get_slice(name).get_dtype() == "BF16"}
            tensors = {name: file.get_tensor(name) for name in names if name not in short}
        if short:
            raw = deserialize(path.read_bytes())
            tensors |= {name: _from_bfloat16(**view) for name, view in raw if name in short}
    except (SafetensorError, OSError, ValueError) as error:
        raise InputError(f"{path}: damaged, or not a safetensors file ({error})") from None
    except (TypeError, AttributeError):
        raise InputError(f"{path}: NumPy lacks its number type; save it as float32") from None
    stated = metadata.get(CHECKSUM_KEY)
    if not only and (stated or needs_checksum) and stated != checksum(tensors):
        raise InputError(f"{path}: damaged (its checksum does not match)")
    return tensors, metadata


def check_fit(found: Weights, wanted: Mapping[str, tuple[int, ...]], path: Path) -> None:
    """Refuse arrays that differ from `wanted` in name or shape, or are not finite numbers."""
    for name in sorted(found.keys() | wanted.keys()):
        if name not in found:
            problem = f"it lacks {name}"
        elif name not in wanted:
            problem = f"the model has no {name}"
        elif found[name].shape != wanted[name]:
            problem = f"{name} has shape {found[name].shape}, not {wanted[name]}"
        elif found[name].dtype.kind != "f":
            problem = f"{name} holds {found[name].dtype}, not floats"
        elif not (np.abs(found[name]) <= np.finfo(np.float32).max).all():
            problem = f"{name} is not finite"
        else:
            continue
        raise InputError(f"{path}: does not fit the config's model: {problem}")


def apart(weights: Weights) -> tuple[Weights, Weights]:
    """Return the backbone's weights, and the others."""
    own = {name: weights[name] for name in weights if name.startswith(PREFIX)}
    return own, {name: weights[name] for name in weights if name not in own}


def checksum(tensors: Weights) -> str:
    return _checksum((name, np.asarray(tensors[name], order="C")) for name in sorted(tensors))


def _from_bfloat16(data: bytes, shape: list[int], **_: Any) -> NDArray[np.float32]:
    """Widen bfloat16 numbers, which NumPy lacks. Each is the upper half of a float32."""
    return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32).reshape(shape)


def _checksum(in_order: Iterable[tuple[str, NDArray[Any]]]) -> str:
    digest = hashlib.sha256()
    for name, array in in_order:
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}\n".encode())
        digest.update(_bytes(array))
    return digest.hexdigest()


def _bytes(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data
