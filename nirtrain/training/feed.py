"""The arrays, one entry for each position in an epoch, that passes read and write."""

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Backend, Images
from nirtrain.config.data import Augment
from nirtrain.data.samples import Problem, Samples
from nirtrain.random import Stream


class Feed:
    """Recorded passes hold on to these arrays, so they are filled again and never replaced."""

    def __init__(
        self, samples: Samples, problem: Problem, backend: Backend, augment: Augment | None = None
    ) -> None:
        count = len(samples)
        self.samples = samples
        self._backend = backend
        self._augment = augment if augment != Augment() else None
        self.images = Images(
            backend.hold(samples.inputs),
            backend.zeros(count, np.int64),
            problem.offset,
            problem.scale,
            backend.zeros((count, 5), np.int32) if self._augment else None,
            augment.cutout if augment else 0,
        )
        self.targets = backend.zeros(count)
        self.keys = backend.zeros(count, np.uint32)
        self.losses = backend.zeros((count, 1))
        self.predictions = backend.zeros((count, 1))
        self.outputs = backend.zeros((count, problem.outputs))
        self.correct = backend.zeros(1, np.int64)
        self.arrange(samples.rows)

    def arrange(self, order: NDArray[np.int64]) -> None:
        self._backend.write(self.images.order, order)
        if self.samples.targets is not None:
            self._backend.write(self.targets, self.samples.targets[order])

    def draw_keys(self, stream: Stream) -> None:
        self._backend.write(self.keys, stream.bits(len(self.samples)).astype(np.uint32))

    def draw_moves(self, stream: Stream) -> None:
        if self._augment is None:
            return
        flip, shift, cutout = self._augment.flip, self._augment.shift, self._augment.cutout
        height, width = self.samples.inputs.shape[1:3]
        # The square that is cut out is centred on any pixel (DeVries and Taylor 2017).
        lowest = np.array([0, -shift, -shift, -(cutout // 2), -(cutout // 2)])
        choices = np.array([1 + flip, 2 * shift + 1, 2 * shift + 1, height, width])
        draws = stream.uniform(5 * len(self.samples)).reshape(-1, 5)
        self._backend.write(self.images.moves, (draws * choices).astype(np.int32) + lowest)
