"""Predicting for an array in memory. NumPy checks its values only if the forward pass flags one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.kinds.tensor import (
    LARGEST_VALUE,
    OTHER_SCALE,
    Tensor,
    bounded,
    check_scale,
    may_be_too_small,
)
from nirtrain.data.read.arrays import as_array, check_finite, laid_out
from nirtrain.data.unfamiliar import Unfamiliar
from nirtrain.model.predictor import Outputs
from nirtrain.progress import Progress
from nirtrain.runs.trained import TrainedModel

WHERE = "inputs"


def predict_array(model: TrainedModel, data: Any, progress: Progress) -> list[Outputs]:
    tensor = model.schema.tensor
    assert tensor
    inputs, _ = laid_out(as_array(data, WHERE), WHERE, model.config.data, tensor)
    is_checked = may_be_too_small(inputs, tensor)
    if is_checked:
        _check(inputs, tensor)
    whole = Outputs.joined(model.predictor.predict(inputs, model.usual))
    if not np.count_nonzero(whole.doubts):
        return [whole]

    rows = whole.doubts.ravel().nonzero()[0]
    doubted = inputs[rows]
    if not (is_checked or _are_only_bounded(doubted, tensor)):
        _check(inputs, tensor)
    unfamiliar = Unfamiliar()
    clipped = bounded(doubted, tensor, unfamiliar)
    if clipped is not doubted:
        again = Outputs.joined(model.predictor.predict(clipped, model.usual))
        whole.outputs[rows] = again.outputs
        whole.predictions[rows] = again.predictions
        whole.doubts[rows] = again.doubts
    if not np.isfinite(whole.doubts[rows]).all():
        model.check_outputs(whole.outputs, 0)
    unfamiliar.rows = len(inputs)
    for line in unfamiliar.lines():
        progress.say(line)
    return [whole]


def _are_only_bounded(doubted: NDArray[Any], tensor: Tensor) -> bool:
    """Return whether the flagged samples need only clipping, so the others need no check."""
    limit = min(OTHER_SCALE * max(tensor.high, -tensor.low), LARGEST_VALUE)
    return not tensor.is_image and -limit < float(doubted.min()) <= float(doubted.max()) < limit


def _check(inputs: NDArray[Any], tensor: Tensor) -> None:
    check_finite(inputs, WHERE)
    check_scale(inputs, WHERE, tensor)
