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

NO_ROWS = np.zeros(0, np.int64)
PICTURES_AT_ONCE = 128
PICTURES_EACH = 16
"""The pictures that a thread takes at once, which share one reading of the largest weights."""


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
        pixels = field_of("inputs", problem.shape)
        self._output = pretrained.features(trace, problem.backbone, pixels)
        self._parameters = trace.layers[0].parameters
        self.shapes = {parameter.name: parameter.saved_shape for parameter in self._parameters}
        self._forwards: dict[np.dtype[Any], Forward] = {}
        width = problem.beside + self._output.size
        offset = np.zeros(width)
        scale = np.ones(width, np.float32)
        self.head_problem = Problem((1, 1, width), problem.heads, offset, scale, problem.fields)

    def in_precision(self, precision: Precision) -> "FrozenBackbone":
        """Return the same backbone with that arithmetic."""
        if precision == self._precision:
            return self
        return FrozenBackbone(self._problem, self.weights, self._backend, self._ranks, precision)

    def dataset(self, dataset: Dataset, config: Config, progress: Progress) -> Dataset:
        """Return the data set with features in place of its training and validation pictures."""
        train = dataset.train
        validation = dataset.validation
        shares_pictures = validation is not None and validation.inputs is train.inputs
        rows = trained = train.rows
        if dataset.is_refitted:
            rows = trained = np.arange(len(train.inputs))
        elif validation and shares_pictures:
            rows = np.union1d(train.rows, validation.rows)
        flip = config.data.augment.flip
        features = self._of_rows(train, rows, progress, mirrored=trained if flip else NO_ROWS)
        if validation and shares_pictures:
            validation = replace(validation, inputs=features)
        elif validation:
            validation = self.samples(validation, progress)
        mirrors = len(train.inputs) + np.arange(len(train.inputs)) if flip else None
        train = replace(train, inputs=features, mirrors=mirrors)
        return replace(dataset, train=train, validation=validation)

    def samples(self, samples: Samples, progress: Progress = SILENT) -> Samples:
        """Return the samples with features in place of their pictures."""
        features = self._of_rows(samples, samples.rows, progress, mirrored=NO_ROWS)
        return replace(samples, inputs=features)

    def _of_rows(self, samples: Samples, rows: Rows, progress: Progress, mirrored: Rows) -> Array:
        """Return a row of features for each picture, and then one for each mirror image.

        Only labelled pictures are likely to be seen again, so only their features are cached.
        """
        pixels = samples.inputs
        beside = self._problem.beside
        views = [rows, mirrored] if len(mirrored) else [rows]
        features = np.zeros((len(views), len(pixels), self.head_problem.shape[2]), np.float32)
        if samples.beside is not None:
            features[..., :beside] = samples.beside[:, 0, 0]
        if self.weights:
            is_cached = samples.targets is not None
            with progress.task("features", sum(map(len, views)), "pictures") as advance:
                for view, wanted in enumerate(views):
                    for start in range(0, len(wanted), PICTURES_AT_ONCE):
                        some = wanted[start : start + PICTURES_AT_ONCE]
                        if view:
                            flipped = pixels[some, :, ::-1].copy()
                            every_row = np.arange(len(some))
                            found = self._features(flipped, every_row, is_cached, advance)
                        else:
                            found = self._features(pixels, some, is_cached, advance)
                        features[view, some, beside:] = found
                        release(pixels)
        return features.reshape(-1, *self.head_problem.shape)

    @cached_property
    def _cache(self) -> FeatureCache | None:
        problem = self._problem
        assert problem.backbone
        formulas = problem.backbone.model_dump(exclude={"name", "revision", "sha256"})
        inputs = problem.shape, problem.offset.tolist(), problem.scale.tolist()
        arithmetic = __version__, self._backend.name, self._precision
        key = *arithmetic, formulas, inputs, checksum(self.weights)
        return FeatureCache(repr(key)) if self._ranks.is_first else None

    def _features(self, pixels: Array, rows: Rows, is_cached: bool, advance: Advance) -> Array:
        """Return the features of those rows. The ranks share out the ones that are not cached."""
        ranks = self._ranks
        cache = self._cache if is_cached else None
        keys = [hashlib.sha256(pixels[row] if is_cached else row).digest() for row in rows]
        known = ranks.from_first(lambda: cache.read(keys) if cache else {})
        # Copies of a picture have one key, so only one of them is run.
        missing = list({key: at for at, key in enumerate(keys) if key not in known}.values())
        own = [missing[at] for at in ranks.share(len(missing))]
        found: Features = {}
        if own:
            forward = self._forward(pixels.dtype)
            for start in range(0, len(own), forward.piece):
                some = own[start : start + forward.piece]
                features = forward(pixels, rows[some])[0].astype(np.float32)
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
            output = self._output
            if self._precision == "int8":
                output = in_integers(output, weights, self._problem)
            self._forwards[dtype] = Forward(
                [output], weights, self._problem, self._precision, size, passes=(fixed or 1, size)
            )
        return self._forwards[dtype]
