"""Putting an array into the layout that a model reads, and reading an array of labels."""

import math
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig
from nirtrain.data.cells import Column
from nirtrain.data.kinds.tensor import LARGEST_VALUE, Tensor
from nirtrain.data.limits import check_memory
from nirtrain.data.read.objects import column_of
from nirtrain.data.statistics import blocks
from nirtrain.errors import InputError


def laid_out(
    array: NDArray[Any], where: str, config: DataConfig, tensor: Tensor | None
) -> tuple[NDArray[Any], bool]:
    """Return the array as (samples, height, width, channels), and whether channels were first."""
    if array.dtype.kind not in "buif":
        raise InputError(f"{where}: holds {array.dtype} values, but inputs must be real numbers")
    if not array.size or not 1 <= array.ndim <= 4:
        raise InputError(f"{where}: an array of shape {array.shape} holds no usable samples")
    if tensor:
        array, first = _fitted(array, where, tensor)
    elif array.ndim == 4:
        first = _channels_come_first(array.shape, where, config)
    else:
        first = False
        array = array[..., None] if array.ndim == 3 else array.reshape(len(array), 1, 1, -1)
    if first:
        array = array.transpose(0, 2, 3, 1)
    dtype = _readable(array.dtype)
    flags = array.flags
    if not (flags.c_contiguous and flags.aligned and array.dtype == dtype):
        advice = "save it as a C-ordered, channels-last .npy file, which is read in place"
        check_memory(where, array.size * dtype.itemsize, advice)
        array = np.array(array, dtype, order="C")
    return array, first


@cache
def _readable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind == "b" or (dtype.kind == "f" and dtype.itemsize not in (4, 8)):
        return np.dtype(np.float32 if dtype.itemsize < 4 else np.float64)
    return dtype.newbyteorder("=")


def _channels_come_first(shape: tuple[int, ...], where: str, config: DataConfig) -> bool:
    if config.channels:
        return config.channels == "first"
    _, first, middle, last = shape
    if last <= 4 or first == middle:
        return False
    if first <= 4 and (middle == last or min(middle, last) > 16):
        return True
    if first > 16 and last < min(first, middle):
        return False
    raise InputError(
        f"{where}: shape {shape} may have {first} channels or {last}; "
        "set data.channels to first or last"
    )


@lru_cache
def _layouts(shape: tuple[int, int, int], channels_first: bool) -> dict[tuple[int, ...], bool]:
    """Return the shapes that can mean a sample of `shape`, and whether channels come first."""
    height, width, channels = shape
    layouts: dict[tuple[int, ...], bool] = {(channels, height, width): True}
    layouts[shape] = channels_first and shape in layouts  # a cube could be either
    if channels == 1:
        layouts[height, width] = False
    if channels == 1 or height == width == 1:
        layouts[math.prod(shape),] = False
    if shape == (1, 1, 1):
        layouts[()] = False
    return layouts


def _fitted(array: NDArray[Any], where: str, tensor: Tensor) -> tuple[NDArray[Any], bool]:
    """Reshape an array to the model's samples. It is tried as a batch, then as one sample."""
    layouts = _layouts(tensor.shape, tensor.channels_first)
    for found in array.shape[1:], array.shape:
        first = layouts.get(found)
        if first is not None:
            return array.reshape(-1, *(found if first else tensor.shape)), first
    expected = tensor.shape if tensor.is_image else tensor.shape[2:]
    raise InputError(
        f"{where}: the array has shape {array.shape}, but the model takes samples of shape "
        f"{expected}; check that this is the inputs file, and that it matches the training data"
    )


def check_finite(array: NDArray[Any], where: str) -> None:
    if array.dtype.kind != "f":
        return
    start = 0
    for block in blocks(array, np.arange(len(array))):
        if not -LARGEST_VALUE < block.min() <= block.max() < LARGEST_VALUE:
            row, position = np.argwhere(~(np.abs(block) < LARGEST_VALUE))[0]
            raise InputError(
                f"{where}: the sample at index {start + row} holds {block[row, position]}; "
                "fill in or remove values that are not finite in float32"
            )
        start += len(block)


def as_array(data: Any, where: str) -> NDArray[Any]:
    """Return an array of whatever Python code passed, such as lists or a data frame's column."""
    if isinstance(data, np.ma.MaskedArray) and data.mask.any():
        raise InputError(
            f"{where}: some values are masked, and an array may have none missing; fill them in"
        )
    try:
        array = np.asarray(data)
        return np.array(array.tolist()) if array.dtype == object else array
    except ValueError:
        raise InputError(
            f"{where}: the samples differ in shape; give them all the same shape"
        ) from None


def as_labels(array: NDArray[Any], where: str) -> Column:
    """Return a column with one label for each sample. A one-hot row becomes its index."""
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.dtype.kind not in "buifUS":
        raise InputError(f"{where}: holds {array.dtype} values, but labels are numbers or text")
    if array.ndim == 2 and array.dtype.kind in "buif":
        ones = array == 1
        if ((ones | (array == 0)).all(axis=1) & (ones.sum(axis=1) == 1)).all():
            array = ones.argmax(axis=1)
    if array.ndim != 1:
        raise InputError(
            f"{where}: labels of shape {array.shape} are neither one value nor one one-hot row "
            "for each sample; if this is the inputs file, swap inputs and labels"
        )
    if array.dtype.kind == "f":
        check_finite(array, where)
        # Through the shortest decimal, so that a float32 label 0.1 is 0.1.
        if array.itemsize < 8 and len(np.unique(array[:1000])) <= 100:
            array = array.astype(str).astype(float)
    return column_of("label", array)
