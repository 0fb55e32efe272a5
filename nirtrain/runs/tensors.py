"""Named arrays as safetensors, with a checksum in the metadata."""

import hashlib
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from nirtrain.errors import InputError
from nirtrain.runs.files import replacing
from nirtrain.training.state import Weights

# The only key: safetensors orders several at random, and the same weights must be the same bytes.
CHECKSUM_KEY = "sha256"


def write_tensors(path: Path, tensors: Weights, keep_old_as: Path | None = None) -> None:
    """Each array goes from its own memory to the file, so saving takes none."""
    # safetensors would write a transposed view in its memory order.
    tensors = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    with replacing(path, keep_old_as) as partial:
        try:
            save_file(tensors, partial, metadata={CHECKSUM_KEY: checksum(tensors)})
        except SafetensorError as error:
            raise OSError(str(error).rpartition("I/O error: ")[2]) from None


def read_tensors(path: Path, needs_checksum: bool = False) -> Weights:
    """A checksum that is there is checked; weights from another program have none."""
    if not path.is_file():
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    try:
        with safe_open(path, framework="np", backend="pread") as file:
            stated = (file.metadata() or {}).get(CHECKSUM_KEY)
            tensors: Weights = file.get_tensors()
    except (SafetensorError, OSError, ValueError) as error:
        raise InputError(f"{path}: damaged, or not a safetensors file ({error})") from None
    except (TypeError, AttributeError):
        raise InputError(f"{path}: NumPy lacks its number type; save it as float32") from None
    if (stated or needs_checksum) and stated != checksum(tensors):
        raise InputError(f"{path}: damaged (its checksum does not match)")
    return tensors


def checksum(tensors: Weights) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(tensors.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}\n".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
