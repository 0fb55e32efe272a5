"""A column of picture files. Once decoded, it is a column of tensors."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig
from nirtrain.data.cells import Frame, PictureColumn, TensorColumn
from nirtrain.data.kinds.tensor import Tensor
from nirtrain.data.read.named_pictures import picture_paths
from nirtrain.data.read.pictures import UnreadableError, read_pictures
from nirtrain.progress import Advance


def paths_in(frame: Frame) -> Sequence[str]:
    """Return the paths of the pictures in a frame's first column."""
    column = frame.columns[0]
    assert isinstance(column, PictureColumn)
    if column.folders[0] is None:
        return column.texts()
    return picture_paths(frame, column.names, column.folders.tolist())


def decoded(
    frame: Frame, config: DataConfig, tensor: Tensor | None, advance: Advance, cached: bool
) -> tuple[Frame, NDArray[np.bool_]]:
    """Decode the pictures in a frame's first column. Return the frame, and which rows were kept.

    The new frame names a row by its picture's path.
    """
    paths = paths_in(frame)
    try:
        pixels = read_pictures(paths, config, tensor, advance, cached)
    except UnreadableError as error:
        is_readable = np.array([path not in error.paths for path in paths])
        if not (config.skip_unreadable and is_readable.any()):
            raise
        readable = frame.take(np.flatnonzero(is_readable))
        result, _ = decoded(readable, config, tensor, advance, cached)
        return result, is_readable
    columns = [TensorColumn(frame.columns[0].name, pixels), *frame.columns[1:]]
    return Frame(frame.origin, columns, paths.__getitem__), np.ones(len(paths), bool)
