"""A model's outputs, in pieces short enough for a signal to be heard between them."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.cache import release
from nirtrain.data.samples import Problem, Samples
from nirtrain.graph.value import Value, apply, constant, field_of
from nirtrain.model.forward import Forward, power_of_two
from nirtrain.model.model import Model
from nirtrain.nn.loss import score_heads

PIECE_MULTIPLY_ADDS = 4e9
PIECE_VALUES = 2**23
"""Of a piece's inputs, and of its outputs."""

SMALLEST_PIECE = 256
LARGEST_PIECE = 65_536
LARGEST_PASS = 1024
NOT_WANTED = np.zeros(0)

Range = tuple[NDArray[np.float64], NDArray[np.float64]]
"""The least and the most of each channel."""


class Outputs(NamedTuple):
    """What a model gives for some samples."""

    outputs: NDArray[Any]
    """Probabilities under cross-entropy, else the model's own outputs."""

    predictions: NDArray[np.intp]
    losses: NDArray[Any]
    """If the samples have labels. These two have a column for each head."""

    doubts: NDArray[Any]
    """If not: 0, unless an input is outside the usual range or an output is not finite."""

    @staticmethod
    def joined(pieces: "Iterable[Outputs]") -> "Outputs":
        if len(pieces := [*pieces]) == 1:
            return pieces[0]
        return Outputs(*map(np.concatenate, zip(*pieces, strict=True)))


class Predictor:
    """It holds one piece of results at most, and follows the model's weights as they change."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._forwards: dict[tuple[np.dtype[Any], bool], Forward] = {}

    def pieces(self, samples: Samples) -> Iterator[Outputs]:
        """For samples with labels. The ranks share the work, and each gets all the outputs."""
        assert samples.targets is not None
        ranks, inputs, heads = self.model.ranks, samples.inputs, len(self.model.problem.heads)
        size = self._forward(inputs.dtype, True).piece * ranks.size
        for start in range(0, len(samples), size):
            share = ranks.share(min(size, len(samples) - start))
            rows = samples.rows[start + share.start : start + share.stop]
            fields: dict[str, Any] = {"targets": samples.targets[rows].reshape(len(rows), heads)}
            if self.model.network.members:
                fields["fold"] = -1 if samples.fold is None else samples.fold[rows, None]
            own = [self._forward(inputs.dtype, True)(inputs, rows, **fields)] if len(rows) else []
            shares = [share for each in ranks.gather(own) for share in each]
            release(inputs)
            outputs, predictions, losses = map(np.concatenate, zip(*shares, strict=True))
            yield Outputs(outputs, predictions.astype(np.intp), losses, NOT_WANTED)

    def predict(self, inputs: NDArray[Any], usual: Range | None) -> Iterator[Outputs]:
        """Run inputs without labels, and note values outside `usual` while they are in cache."""
        forward = self._forward(inputs.dtype, False, usual)
        for start in range(0, len(inputs), forward.piece):
            outputs, predictions, doubts = forward(inputs[start : start + forward.piece])
            yield Outputs(outputs, predictions.astype(np.intp), NOT_WANTED, doubts)

    def _forward(self, dtype: np.dtype[Any], labelled: bool, usual: Range | None = None) -> Forward:
        model = self.model
        if not (forward := self._forwards.get((dtype, labelled))):
            z, outside = model.network.forward(training=False, by_fold=labelled)[0], None
            if usual and not _is_within(dtype, usual):
                outside = _distance_outside(model.problem, dtype, usual)
            scored = score_heads(model.problem, z)
            last = scored.losses if labelled else (scored.outputs * 0).sum("channels")
            wanted = scored.outputs, scored.predictions, last if outside is None else last + outside
            sizes = _piece(model), (1, LARGEST_PASS)
            forward = Forward(wanted, model.weights, model.problem, model.precision, *sizes)
            self._forwards[dtype, labelled] = forward
        forward.recording.refresh((model.loads, model.updates))
        return forward


def _piece(model: Model) -> int:
    """From shapes, never a clock: NumPy's rounding varies with the batch."""
    work = sum(x.parameter_count * math.prod(x.output[:2]) for x in model.network.layers)
    widest = max(math.prod(model.problem.shape), model.problem.outputs)
    size = max(PIECE_MULTIPLY_ADDS / work, SMALLEST_PIECE)
    return power_of_two(min(size, LARGEST_PIECE, PIECE_VALUES / widest))


def _distance_outside(problem: Problem, dtype: np.dtype[Any], usual: Range) -> Value:
    """Return how far each sample's inputs lie outside the range, or NaN.

    Normalizing keeps the order of values, so the limits are normalized too.
    """
    x, wide = field_of("inputs", problem.shape), np.promote_types(dtype, np.float32)
    with np.errstate(over="ignore"):
        limits = (np.array(usual, wide) - problem.offset.astype(wide)).astype(np.float32)
        least, most = map(constant, np.tile(np.nan_to_num(limits * problem.scale), x.pixels))
    flat = x.reshape((1, 1, x.size))
    within = apply("clip", flat, least, most)
    return (flat - within).abs().sum("channels")


def _is_within(dtype: np.dtype[Any], usual: Range) -> bool:
    if dtype.kind == "f":
        return False
    return bool(usual[0].max() <= np.iinfo(dtype).min and np.iinfo(dtype).max <= usual[1].min())
