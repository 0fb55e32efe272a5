"""Fitting many sparse linear models at once, by dual coordinate descent (Hsieh et al. 2008).

Each model is a lane of a vector, so a sample's features are read once for 16 models. The kernel and
the NumPy loop add in the same order, and give the same bits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.dual_step import next_duals
from nirtrain.errors import InputError

MODELS = 16
"""The number of models that are fitted together."""

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class SparseRows:
    """A sparse matrix in CSR form, with a row for each sample. No row has a feature twice."""

    starts: NDArray[np.int64]
    """The index of each sample's first entry, followed by the total number of entries."""
    features: NDArray[np.int32]
    values: Floats
    pushes: Floats
    """Each entry's value times the prior variance of its feature's weight."""
    curvatures: Floats
    """Each sample's sum of its values times its pushes."""


@dataclass(frozen=True)
class Models:
    """Linear models. Each array's last axis has `MODELS` lanes."""

    weights: Floats
    """A row for each feature. The weights start at the prior's mean."""
    duals: Floats
    """A row for each sample. The dual variables start at zero."""
    targets: Floats
    costs: Floats
    """The weight of each sample's squared error."""
    hinges: Floats
    """1 for a squared hinge loss, which may overshoot its targets of 1 and -1, and otherwise 0."""


def descend(rows: SparseRows, models: Models, order: NDArray[np.int64]) -> None:
    """Update the models' duals and weights in place, for each sample in `order`."""
    _fastest()(rows, models, order)


def descend_in_numpy(rows: SparseRows, models: Models, order: NDArray[np.int64]) -> None:
    for row in order.tolist():
        entries = slice(rows.starts[row], rows.starts[row + 1])
        features = rows.features[entries]
        weights = models.weights[features]
        scores = np.cumsum(weights * rows.values[entries, None], axis=0)[-1]
        before = models.duals[row].copy()
        errors = models.targets[row] - scores
        sides = models.targets[row] * models.hinges
        after = next_duals(before, errors, sides, models.costs[row], rows.curvatures[row])
        models.duals[row] = after
        if (after != before).any():
            models.weights[features] = weights + (after - before) * rows.pushes[entries, None]


@cache
def _fastest() -> Callable[[SparseRows, Models, NDArray[np.int64]], None]:
    """Return the compiled loop, unless the `numpy` back end is all that this machine can run."""
    try:
        from nirtrain.backends.cpu.driver import KERNEL
        from nirtrain.backends.cpu.kernels.descent import descent_kernel
        from nirtrain.backends.cpu.loader import kernel_address
    except (ImportError, OSError, InputError):
        return descend_in_numpy
    kernel = KERNEL(kernel_address(descent_kernel, (), lambda: None))

    def run(rows: SparseRows, models: Models, order: NDArray[np.int64]) -> None:
        arrays: list[NDArray[Any]] = [order, *vars(rows).values(), *vars(models).values()]
        _check_layout(arrays, rows, models)
        arguments = np.array([len(order), *(array.ctypes.data for array in arrays)], np.int64)
        kernel(arguments.ctypes.data)

    return run


def _check_layout(arrays: list[NDArray[Any]], rows: SparseRows, models: Models) -> None:
    """Refuse arrays that the kernel, which reads through raw pointers, would misread."""
    types = [np.int64, np.int64, np.int32, *[np.float32] * 8]
    has_types = [array.dtype for array in arrays] == types
    shapes = {array.shape for array in (models.duals, models.targets, models.costs)}
    has_shapes = shapes == {(len(rows.curvatures), MODELS)} and models.weights.shape[1] == MODELS
    if not (has_types and has_shapes and all(array.flags.c_contiguous for array in arrays)):
        raise ValueError("the arrays are not laid out as the kernel reads them")
