"""The arrays that steps read and write, with an entry for each sample in the order of reading."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Images
from nirtrain.config.data import Augment
from nirtrain.data.cache import release
from nirtrain.data.samples import Samples
from nirtrain.model.model import Model
from nirtrain.random import Stream

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class StepScores:
    """How some steps did on their samples, in the order in which they were read."""

    losses: NDArray[Any]
    correct: int
    errors: NDArray[Any] | None
    """A regression's prediction minus target, over `units.std`. Its square is weighted."""


class Feed:
    """The fields that a step reads, and room for each of the `results` that it writes.

    Recorded passes hold on to the fields, so they are filled again and never replaced.
    """

    def __init__(
        self, model: Model, samples: Samples, results: Sequence[str], augment: Augment
    ) -> None:
        backend = model.backend
        problem = model.problem
        count = len(samples)
        self.samples = samples
        self._model = model
        self._augment = augment if augment != Augment() and samples.mirrors is None else None
        self._images = Images(
            backend.hold(samples.inputs),
            backend.zeros(count, np.int64),
            problem.offset,
            problem.scale,
            backend.zeros((count, 5), np.int32) if self._augment else None,
            augment.cutout,
        )
        self._widths = {name: problem.outputs if name == "outputs" else 1 for name in results}
        self.fields: dict[str, Any] = {
            "inputs": self._images,
            "targets": backend.zeros(count if problem.only_head else (count, len(problem.heads))),
            "keys": backend.zeros(count, np.uint32),
            "correct": backend.zeros(1, np.int64),
            **{name: backend.zeros((count, width)) for name, width in self._widths.items()},
        }
        self._shares = None
        if samples.weights is not None:
            # Every row has one, as the members under `folds` take turns in this feed.
            self._shares = (samples.weights / samples.mean_weight()).astype(backend.dtype)
            self.fields["weights"] = backend.zeros(count)

    def arrange(self, rows: NDArray[np.int64]) -> None:
        self._rows = rows
        write = self._model.backend.write
        write(self._images.order[: len(rows)], rows)
        if self.samples.targets is not None:
            write(self.fields["targets"][: len(rows)], self.samples.targets[rows])
        if self._shares is not None:
            write(self.fields["weights"][: len(rows)], self._shares[rows])

    def fill(self, name: str, values: NDArray[Any]) -> None:
        self._model.backend.write(self.fields[name], values)

    def draw_keys(self, stream: Stream) -> None:
        keys = stream.bits(len(self.samples)).astype(np.uint32)
        self._model.backend.write(self.fields["keys"], keys)

    def draw_moves(self, stream: Stream) -> None:
        mirrors = self.samples.mirrors
        if mirrors is not None:
            flips = stream.uniform(5 * len(self.samples))[::5] >= 0.5
            views = np.where(flips, mirrors[self._rows], self._rows)
            self._model.backend.write(self._images.order, views)
        if self._augment is None:
            return
        flip = self._augment.flip
        shift = self._augment.shift
        cutout = self._augment.cutout
        height, width = self.samples.inputs.shape[1:3]
        # The square that is cut out is centred on any pixel (DeVries and Taylor 2017).
        lowest = np.array([0, -shift, -shift, -(cutout // 2), -(cutout // 2)])
        choices = np.array([1 + flip, 2 * shift + 1, 2 * shift + 1, height, width])
        draws = stream.uniform(5 * len(self.samples)).reshape(-1, 5)
        self._model.backend.write(self._images.moves, (draws * choices).astype(np.int32) + lowest)

    def forget_count(self) -> None:
        self._model.backend.write(self.fields["correct"], 0)

    def collect(self, position: int, batches: int, size: int, share: range) -> StepScores:
        """Return the results of some batches, joined from every rank's share of each."""
        model = self._model
        span = slice(position, position + batches * size)
        release(self.samples.inputs)
        local = {}
        for name, width in self._widths.items():
            array = model.backend.read(self.fields[name][span])
            local[name] = array.reshape(batches, size, width)[:, share.start : share.stop]
        correct = int(model.backend.read(self.fields["correct"])[0])
        shares = model.ranks.gather((correct, local))
        self.forget_count()
        arrays = {name: _side_by_side([part[name] for _, part in shares]) for name in local}
        errors = None
        if "outputs" in arrays and self.samples.targets is not None:
            errors = self._errors(arrays["outputs"][:, model.problem.heads[0].median], span)
        return StepScores(arrays["losses"][:, 0], sum(count for count, _ in shares), errors)

    def _errors(self, outputs: NDArray[Any], span: slice) -> NDArray[Any]:
        read = self._model.backend.read
        units = self._model.problem.heads[0].units
        targets = units.true(read(self.fields["targets"][span]))
        errors: NDArray[Any] = (units.predicted(outputs) - targets) / units.std
        if self._shares is not None:
            errors = errors * np.sqrt(read(self.fields["weights"][span]))
        return errors


def _side_by_side(shares: list[NDArray[Any]]) -> NDArray[Any]:
    """Join the ranks' arrays of (batches, share, columns) into one with a row for each sample."""
    whole = shares[0] if len(shares) == 1 else np.concatenate(shares, axis=1)
    return whole.reshape(-1, whole.shape[2])
