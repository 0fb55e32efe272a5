"""Computes a model's outputs in short pieces, so that Ctrl-C takes effect between two."""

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
from nirtrain.nn.loss import in_series_units, score_heads

PIECE_MULTIPLY_ADDS = 4e9
PIECE_VALUES = 2**23
"""The most values in a piece's inputs, and in its outputs."""

SMALLEST_PIECE = 256
LARGEST_PIECE = 65_536
LARGEST_PASS = 1024
NOT_WANTED = np.zeros(0)

Range = tuple[NDArray[np.float64], NDArray[np.float64]]
"""The lowest and the highest value of each channel."""


class Outputs(NamedTuple):
    """A model's results for some samples."""

    outputs: NDArray[Any]
    """Probabilities under cross-entropy, else the model's own outputs."""

    predictions: NDArray[np.intp]
    losses: NDArray[Any]
    """The losses of labelled samples. Like `predictions`, it has a column for each head."""

    doubts: NDArray[Any]
    """A number for each unlabelled sample: 0, unless an input is unusual or an output overflows."""

    @staticmethod
    def joined(pieces: "Iterable[Outputs]") -> "Outputs":
        pieces = list(pieces)
        if len(pieces) == 1:
            return pieces[0]
        return Outputs(*map(np.concatenate, zip(*pieces, strict=True)))


class Predictor:
    """Runs a model with its current weights, and holds one piece of results at most."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._forwards: dict[tuple[np.dtype[Any], bool], Forward] = {}

    def pieces(self, samples: Samples) -> Iterator[Outputs]:
        """Run labelled samples. The ranks share the work, and each gets all the outputs."""
        assert samples.targets is not None
        ranks = self.model.ranks
        inputs = samples.inputs
        heads = len(self.model.problem.heads)
        size = self._forward(inputs.dtype, labelled=True).piece * ranks.size
        for start in range(0, len(samples), size):
            share = ranks.share(min(size, len(samples) - start))
            rows = samples.rows[start + share.start : start + share.stop]
            fields: dict[str, Any] = {"targets": samples.targets[rows].reshape(len(rows), heads)}
            if self.model.network.members:
                fields["fold"] = -1 if samples.fold is None else samples.fold[rows, None]
            forward = self._forward(inputs.dtype, labelled=True)
            own = [forward(inputs, rows, **fields)] if len(rows) else []
            shares = [share for each in ranks.gather(own) for share in each]
            release(inputs)
            outputs, predictions, losses = map(np.concatenate, zip(*shares, strict=True))
            yield Outputs(outputs, predictions.astype(np.intp), losses, NOT_WANTED)

    def predict(self, inputs: NDArray[Any], usual: Range | None) -> Iterator[Outputs]:
        """Run inputs without labels, and note values outside `usual` while they are in cache."""
        forward = self._forward(inputs.dtype, labelled=False, usual=usual)
        for start in range(0, len(inputs), forward.piece):
            outputs, predictions, doubts = forward(inputs[start : start + forward.piece])
            yield Outputs(outputs, predictions.astype(np.intp), NOT_WANTED, doubts)

    def _forward(self, dtype: np.dtype[Any], labelled: bool, usual: Range | None = None) -> Forward:
        if (dtype, labelled) not in self._forwards:
            self._forwards[dtype, labelled] = self._new_forward(dtype, labelled, usual)
        forward = self._forwards[dtype, labelled]
        forward.recording.refresh((self.model.loads, self.model.updates))
        return forward

    def _new_forward(self, dtype: np.dtype[Any], labelled: bool, usual: Range | None) -> Forward:
        """Return what computes the outputs, the predictions, and the losses or the doubts."""
        model = self.model
        outputs = model.network.forward(training=False, by_fold=labelled)[0]
        scored = score_heads(model.problem, outputs)
        # Zero times an output is NaN unless that output is finite.
        last = scored.losses if labelled else (scored.outputs * 0).sum("channels")
        if usual and not _is_within(dtype, usual):
            last += _distance_outside(model.problem, dtype, usual)
        wanted = in_series_units(model.problem, scored.outputs), scored.predictions, last
        passes = 1, LARGEST_PASS
        return Forward(wanted, model.weights, model.problem, model.precision, _piece(model), passes)


def _piece(model: Model) -> int:
    """Return the samples in a piece. No clock may decide it, as NumPy's rounding depends on it."""
    work = sum(x.parameter_count * math.prod(x.output[:2]) for x in model.network.layers)
    widest = max(math.prod(model.problem.shape), model.problem.outputs)
    size = max(PIECE_MULTIPLY_ADDS / work, SMALLEST_PIECE)
    return power_of_two(min(size, LARGEST_PIECE, PIECE_VALUES / widest))


def _distance_outside(problem: Problem, dtype: np.dtype[Any], usual: Range) -> Value:
    """Return how far each sample's inputs lie outside the range, or NaN.

    Normalizing keeps the order of values, so the limits are normalized too.
    """
    x = field_of("inputs", problem.shape)
    wide = np.promote_types(dtype, np.float32)
    with np.errstate(over="ignore"):
        limits = (np.array(usual, wide) - problem.offset.astype(wide)).astype(np.float32)
        least, most = map(constant, np.tile(np.nan_to_num(limits * problem.scale), x.pixels))
    flat = x.reshape((1, 1, x.size))
    within = apply("clip", flat, least, most)
    return (flat - within).abs().sum("channels")


def _is_within(dtype: np.dtype[Any], usual: Range) -> bool:
    """Return whether every value of that type is in the range."""
    if dtype.kind == "f":
        return False
    return bool(usual[0].max() <= np.iinfo(dtype).min and np.iinfo(dtype).max <= usual[1].min())
