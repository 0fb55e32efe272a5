"""Array files: IDX, NumPy's `.npy` and `.npz`, and CIFAR's `.bin`."""

import math
import struct
import tokenize
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.limits import check_expansion, check_memory
from nirtrain.data.read.files import CHUNK, first_bytes, is_compressed, open_zip, reading, unpacked
from nirtrain.data.read.listing import Split
from nirtrain.errors import InputError

IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
CIFAR_PIXELS = 3 * 32 * 32
ARCHIVE_SUFFIXES: dict[Split, tuple[str, ...]] = {
    "train": ("_train", ""),
    "validation": ("_val", "_valid", "_validation"),
    "test": ("_test",),
}


def is_array_file(path: Path) -> bool:
    start = first_bytes(path)
    return start.startswith(b"\x93NUMPY") or _is_idx(start)


def read_array(path: Path) -> NDArray[Any]:
    """Read an IDX or `.npy` file. Unless it is compressed, it is mapped into memory in place."""
    if not is_array_file(path):
        raise InputError(
            f"{path}: not an IDX or .npy file; give a table, an .npz file or an image folder as "
            "one path, with no labels file"
        )
    with unpacked(path) as file:
        return _read(file, path, path, in_place=not is_compressed(path))


def archive_names(path: Path) -> list[str]:
    with open_zip(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def archive_splits(path: Path) -> dict[Split, tuple[str, str]]:
    """Return the names of the inputs and of the labels of each split in an `.npz` file."""
    names = {name.lower(): name for name in archive_names(path)}
    return {
        split: (names[f"x{suffix}"], names[f"y{suffix}"])
        for split, suffixes in ARCHIVE_SUFFIXES.items()
        for suffix in suffixes
        if f"x{suffix}" in names and f"y{suffix}" in names
    }


def archived_pair(path: Path, split: Split | None) -> tuple[str, str | None]:
    """Return the name of an `.npz` file's inputs and, if `split` is given, of its labels."""
    names = archive_names(path)
    splits = archive_splits(path)
    usual = [name for x in ("x", "x_test", "x_train") for name in names if name.lower() == x]
    if split and splits:
        return next(splits[name] for name in (split, *reversed(splits)) if name in splits)
    if not split and (usual or len(names) == 1):
        return (usual or names)[0], None
    raise InputError(
        f"{path}: holds {', '.join(names) or 'no arrays'}; expected x and y, or x_train and "
        "y_train, as np.savez(file, x=inputs, y=labels) writes"
    )


def read_archived(path: Path, name: str) -> NDArray[Any]:
    """Read one array of an `.npz` file."""
    with open_zip(path) as archive, archive.open(f"{name}.npy") as file:
        return _read(file, path, f"{path} ({name})", in_place=False)


def read_cifar(path: Path) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Read a CIFAR file's images and labels. Of CIFAR-100's two labels, take the fine one."""
    size = path.stat().st_size
    label_bytes = next((count for count in (1, 2) if size % (count + CIFAR_PIXELS) == 0), 0)
    if not size or not label_bytes:
        raise InputError(
            f"{path}: {size:,} bytes is not a whole number of CIFAR records "
            f"({1 + CIFAR_PIXELS:,} bytes each); copy or download it again"
        )
    check_memory(path, size, "save the images as .npy, which is read in place")
    with reading(path):
        records = np.memmap(path, np.uint8, "r").reshape(-1, label_bytes + CIFAR_PIXELS)
    planes = records[:, label_bytes:].reshape(-1, 3, 32, 32)
    images = np.stack([planes[:, channel] for channel in range(3)], axis=-1)
    return np.asarray(images), np.array(records[:, label_bytes - 1])


def _is_idx(start: bytes) -> bool:
    return len(start) >= 4 and start[:2] == b"\0\0" and start[2] in IDX_TYPES


def _header(file: Any, where: object) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Read an array's header: its shape, whether its order is Fortran's, and its type."""
    npy = np.lib.format
    try:
        if _is_idx(file.peek(4)):
            _, _, code, rank = file.read(4)
            return struct.unpack(f">{rank}I", file.read(4 * rank)), False, np.dtype(IDX_TYPES[code])
        is_old = npy.read_magic(file) == (1, 0)
        return (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(file)
    except (struct.error, ValueError, TypeError, SyntaxError, tokenize.TokenError):
        raise InputError(f"{where}: the header is damaged; copy or save the array again") from None


def _read(file: Any, path: Path, where: object, in_place: bool) -> NDArray[Any]:
    shape, is_fortran, dtype = _header(file, where)
    size = math.prod(shape) * dtype.itemsize
    if dtype.hasobject:
        raise InputError(
            f"{where}: holds Python objects, which are never unpickled; save it as numbers, "
            "with .astype('float32'), or labels as text, with .astype(str)"
        )
    if not 1 <= len(shape) <= 4 or min(shape) < 1 or not size:
        raise InputError(
            f"{where}: an array of shape {shape} holds no usable samples; expected "
            "(samples, features), (samples, height, width[, channels]), or one label a sample"
        )
    if in_place:
        # Read-only, since a writable map counts as memory, and one larger than memory is refused.
        data = np.asarray(np.memmap(path, np.uint8, "r"))[file.tell() :]
        found = len(data)
    else:
        check_expansion(path, size)
        check_memory(where, size, "unpack it: a plain IDX or .npy file is read in place")
        # Reading past the end is also what verifies the archive's checksum.
        data = np.empty(size + 1, np.uint8)
        found = 0
        while count := file.readinto(data[found : found + CHUNK].data):
            found += count
    if found != size:
        raise InputError(
            f"{where}: the file is {'cut short' if found < size else 'longer than it should be'}: "
            f"its header promises shape {shape}, {size:,} bytes; copy or download it again"
        )
    return data[:size].view(dtype).reshape(shape, order="F" if is_fortran else "C")
