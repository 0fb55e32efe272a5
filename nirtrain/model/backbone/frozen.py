"""A frozen backbone runs once for each picture and view. The head sees only its features."""

import hashlib
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Backend
from nirtrain.config.root import Config, Precision
from nirtrain.data.cache import release
from nirtrain.data.dataset import Dataset
from nirtrain.data.samples import Problem, Samples
from nirtrain.errors import InputError
from nirtrain.graph.value import field_of
from nirtrain.model.backbone.feature_cache import FeatureCache, Features
from nirtrain.model.backbone.probe import in_integers
from nirtrain.model.forward import Forward
from nirtrain.model.tensors import Tensors
from nirtrain.model.weights import Weights, checksum
from nirtrain.nn import pretrained
from nirtrain.nn.layer import Trace
from nirtrain.progress import SILENT, Advance, Progress
from nirtrain.ranks import ALONE, Ranks
from nirtrain.version import __version__

Array = NDArray[Any]
Rows = NDArray[np.int64]

PICTURES_AT_ONCE = 128
PICTURES_EACH = 16
"""For each thread: enough to be worth reading the largest weights from memory."""


class FrozenBackbone:
    """Turns pictures into features. With no `weights` it gives zeros, which can check a config."""

    def __init__(
        self,
        problem: Problem,
        weights: Weights,
        backend: Backend,
        ranks: Ranks = ALONE,
        precision: Precision = "float32",
    ) -> None:
        if precision == "int8" and not backend.has_integer_products:
            raise InputError(
                f"the {backend.name} back end has no int8; use the compiled one, "
                "or set precision to float32"
            )
        self.weights = weights
        self._precision = precision
        self._problem = problem
        self._backend = backend
        self._ranks = ranks
        assert problem.backbone
        trace = Trace(training=False, has_images=True)
        self._y = y = pretrained.features(
            trace, problem.backbone, field_of("inputs", problem.shape)
        )
        self._parameters = trace.layers[0].parameters
        self.shapes = {parameter.name: parameter.saved_shape for parameter in self._parameters}
        self._forwards: dict[np.dtype[Any], Forward] = {}
        width = problem.beside + y.size
        as_they_are = np.zeros(width), np.ones(width, np.float32)
        self.head_problem = Problem((1, 1, width), problem.heads, *as_they_are, problem.fields)

    def in_precision(self, precision: Precision) -> "FrozenBackbone":
        """Return the same backbone with that arithmetic."""
        if precision == self._precision:
            return self
        return FrozenBackbone(self._problem, self.weights, self._backend, self._ranks, precision)

    def dataset(self, dataset: Dataset, config: Config, progress: Progress) -> Dataset:
        """Return the data set with features in place of its training and validation pictures."""
        train, validation = dataset.train, dataset.validation
        shares = validation is not None and validation.inputs is train.inputs
        rows = np.union1d(train.rows, validation.rows) if validation and shares else train.rows
        flip = config.data.augment.flip
        trained = train.rows
        if dataset.is_refitted:
            rows = trained = np.arange(len(train.inputs))
        features = self._of_rows(train, rows, progress, trained if flip else rows[:0])
        if validation and shares:
            validation = replace(validation, inputs=features)
        elif validation:
            validation = self.samples(validation, progress)
        mirrors = len(train.inputs) + np.arange(len(train.inputs)) if flip else None
        train = replace(train, inputs=features, mirrors=mirrors)
        return replace(dataset, train=train, validation=validation)

    def samples(self, samples: Samples, progress: Progress = SILENT) -> Samples:
        features = self._of_rows(samples, samples.rows, progress, samples.rows[:0])
        return replace(samples, inputs=features)

    def _of_rows(self, samples: Samples, rows: Rows, progress: Progress, mirrored: Rows) -> Array:
        """Return a row of features for each picture, and then one for each mirror image.

        Only labelled pictures are likely to be seen again, so only their features are cached.
        """
        pixels, views = samples.inputs, [rows, mirrored][: 1 + bool(len(mirrored))]
        features = np.zeros((len(views), len(pixels), self.head_problem.shape[2]), np.float32)
        features[..., : self._problem.beside] = (
            0 if samples.beside is None else samples.beside[:, 0, 0]
        )
        if self.weights:
            is_cached = samples.targets is not None
            with progress.task("features", sum(map(len, views)), "pictures") as advance:
                for view, wanted in enumerate(views):
                    for start in range(0, len(wanted), PICTURES_AT_ONCE):
                        some = wanted[start : start + PICTURES_AT_ONCE]
                        seen = pixels, some
                        if view:
                            seen = pixels[some, :, ::-1].copy(), np.arange(len(some))
                        found = self._features(*seen, is_cached, advance)
                        features[view, some, self._problem.beside :] = found
                        release(pixels)
        return features.reshape(-1, *self.head_problem.shape)

    @cached_property
    def _cache(self) -> FeatureCache | None:
        problem, backend = self._problem, self._backend
        assert problem.backbone
        formulas = problem.backbone.model_dump(exclude={"name", "revision", "sha256"})
        inputs = problem.shape, problem.offset.tolist(), problem.scale.tolist()
        key = __version__, backend.name, self._precision, formulas, inputs, checksum(self.weights)
        return FeatureCache(repr(key)) if self._ranks.is_first else None

    def _features(self, pixels: Array, rows: Rows, is_cached: bool, advance: Advance) -> Array:
        ranks, cache = self._ranks, self._cache if is_cached else None
        keys = [hashlib.sha256(pixels[row] if is_cached else row).digest() for row in rows]
        known = ranks.from_first(lambda: cache.read(keys) if cache else {})
        missing = [*{key: at for at, key in enumerate(keys) if key not in known}.values()]
        own = [missing[at] for at in ranks.share(len(missing))]
        found: Features = {}
        for start in range(0, len(own), size := self._forward(pixels.dtype).piece if own else 1):
            some = own[start : start + size]
            features = self._forward(pixels.dtype)(pixels, rows[some])[0].astype(np.float32)
            found |= {keys[at]: row for at, row in zip(some, features, strict=True)}
            advance(len(some))
        advance(len(rows) - len(own))
        found = {key: row for part in ranks.gather(found) for key, row in part.items()}
        if cache and found:
            cache.write(found)
        known |= found
        return np.array([known[key] for key in keys])

    def _forward(self, dtype: np.dtype[Any]) -> Forward:
        """Return the backbone's runner. A picture's features do not depend on its batch."""
        if dtype not in self._forwards:
            weights = Tensors(self._parameters, self._backend)
            weights.write(self.weights.items())
            # NumPy's rounding varies with a sample's place in the pass, and a GPU's with its size.
            fixed = {"numpy": 1, "cuda": 16}.get(self._backend.name)
            size = fixed or PICTURES_EACH * self._backend.threads
            y = self._y
            if self._precision == "int8":
                y = in_integers(y, weights, self._problem)
            forward = Forward(
                [y], weights, self._problem, self._precision, size, (fixed or 1, size)
            )
            self._forwards[dtype] = forward
        return self._forwards[dtype]
