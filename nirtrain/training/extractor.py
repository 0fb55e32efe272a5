"""Running a frozen backbone on its own."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Backend, Images
from nirtrain.data.samples import Problem
from nirtrain.graph.ops import Store
from nirtrain.graph.rewrites import optimized
from nirtrain.graph.value import Value, field_of
from nirtrain.nn.layer import Layer, Trace
from nirtrain.nn.pretrained import features
from nirtrain.training.recording import Recording
from nirtrain.training.tensors import Tensors


def backbone_of(problem: Problem) -> tuple[Value, Layer]:
    assert problem.backbone
    trace = Trace(training=False, has_images=True)
    return features(trace, problem.backbone, field_of("inputs", problem.shape)), trace.layers[0]


class Extractor:
    """A picture's features do not depend on which others it comes with, as every pass is whole."""

    def __init__(
        self, problem: Problem, weights: Mapping[str, NDArray[Any]], backend: Backend, dtype: Any
    ) -> None:
        """`dtype` is that of the pixels."""
        y, layer = backbone_of(problem)
        self.backend, self.weights = backend, Tensors(layer.parameters, backend)
        self.weights.write(weights.items())
        # NumPy's rounding varies with a sample's place in the pass, and a GPU's with its size.
        self.size = size = {"numpy": 1, "cuda": 16}.get(backend.name, 2 * backend.threads)
        self._pixels = backend.zeros((size, *problem.shape), dtype)
        self._features, order = backend.zeros((size, y.size)), backend.zeros(size, np.int64)
        backend.write(order, np.arange(size))
        images = Images(self._pixels, order, problem.offset, problem.scale)
        recording = Recording(self, optimized([y.then(Store("features"))]))
        fields = {"inputs": images, "features": self._features}
        recording.record(recorder := backend.recorder(size), fields)
        self._program = recorder.finish()

    def __call__(self, pixels: NDArray[Any]) -> NDArray[np.float32]:
        """Of at most `size` pictures."""
        self.backend.write(self._pixels[: len(pixels)], pixels)
        self._program.run()
        return self.backend.read(self._features)[: len(pixels)].astype(np.float32)
