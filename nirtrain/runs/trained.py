"""A run's model, ready to infer."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends import open_backend
from nirtrain.config.data import DataConfig
from nirtrain.config.load import LoadedConfig
from nirtrain.config.root import Config, Precision, runs_once, saved_precision
from nirtrain.data.kinds.tensor import usual_range
from nirtrain.data.samples import Samples
from nirtrain.data.schema import Schema
from nirtrain.data.summary.summary import Summary
from nirtrain.data.tasks.choice import AnyTarget
from nirtrain.errors import InputError
from nirtrain.model.model import Model
from nirtrain.model.predictor import Outputs, Predictor, Range
from nirtrain.model.weights import apart, check_fit
from nirtrain.progress import SILENT, Progress
from nirtrain.ranks import ALONE, Ranks
from nirtrain.runs.finished import Finish
from nirtrain.runs.folder import RunFolder
from nirtrain.runs.kept import KeptModel, cross_validated_outputs, kept_model, validated_weights
from nirtrain.runs.names import SUMMARY
from nirtrain.runs.record import RunRecord
from nirtrain.runs.summary import read_summary
from nirtrain.scoring.calibration import Calibration
from nirtrain.scoring.scorer import Scorer, Scorers

if TYPE_CHECKING:
    from nirtrain.data.row import RowReader
    from nirtrain.model.backbone.frozen import FrozenBackbone


@dataclass(frozen=True)
class TrainedModel:
    folder: RunFolder
    record: RunRecord
    loaded: LoadedConfig
    predictor: Predictor
    epoch: int | None
    """The epoch that the weights come from."""

    finish: Finish | None
    """The calibrations and the last step. It is None if the run has never finished."""

    frozen: "FrozenBackbone | None" = None
    """A backbone that runs apart. If there is one, `predictor` runs only the head."""

    threshold: float | None = None
    """A threshold to use in place of the run's."""

    _summaries: dict[str, Summary] = field(default_factory=dict)
    """The summary once it is read, by its checksum. Copies at other thresholds share it."""

    def at_threshold(self, threshold: float | None) -> "TrainedModel":
        if threshold is None:
            return self
        if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
            raise InputError(f"a threshold is a probability from 0 to 1, not {threshold!r}")
        if not any(scorer.takes_threshold for scorer in self.scorers):
            raise InputError(
                f"{self.folder.path}: a threshold needs two classes or tags, and cross_entropy "
                "or a plug-in loss for classes; leave it out"
            )
        return replace(self, threshold=float(threshold))

    @property
    def is_finished(self) -> bool:
        """True if this is a finished model, though its run may since have been extended."""
        return self.finish is not None

    @property
    def calibrations(self) -> list[Calibration]:
        return self.finish.calibrations if self.finish else []

    @cached_property
    def config(self) -> Config:
        return self.loaded.config

    @cached_property
    def strict_data(self) -> DataConfig:
        """The data config with no picture skipped, as an array of predictions could not show it."""
        return self.config.data.model_copy(update={"skip_unreadable": False})

    @cached_property
    def schema(self) -> Schema:
        return self.record.schema

    @cached_property
    def decoders(self) -> list[tuple[AnyTarget, list[Scorer]]]:
        """The targets, each with the scorers of its heads."""
        return self.schema.by_target(self.scorers)

    @cached_property
    def reads_arrays(self) -> bool:
        """True if the predictor takes the values as the user gives them."""
        return not (self.schema.columns or self.frozen)

    @cached_property
    def usual(self) -> Range | None:
        return usual_range(self.schema.tensor) if self.schema.tensor and self.reads_arrays else None

    @property
    def summary(self) -> Summary | None:
        """The summary of the training data, or None if the run began without one."""
        checksum = self.record.summary_sha256
        if checksum is None:
            return None
        if checksum not in self._summaries:
            self._summaries[checksum] = read_summary(self.folder.path / SUMMARY, checksum)
        return self._summaries[checksum]

    @cached_property
    def row_reader(self) -> "RowReader | None":
        from nirtrain.data.row import RowReader

        schema = self.schema
        is_plain = schema.named and not (schema.tensor or schema.history)
        return RowReader(schema, self.config.data) if is_plain else None

    @cached_property
    def scorers(self) -> Scorers:
        scorers = Scorers(self.predictor.model.problem, self.config, self.calibrations)
        return scorers.at_threshold(self.threshold)

    @cached_property
    def before_refit(self) -> Predictor:
        """The copy of a refitted model that was trained without the validation rows."""
        model = self.predictor.model.blank_copy()
        model.load(model.ranks.from_first(lambda: validated_weights(self.folder, self.finish)))
        return Predictor(model)

    @cached_property
    def cross_validated_outputs(self) -> Outputs | None:
        """The outputs for each validation sample, in the epoch that other samples chose."""
        finish = self.finish
        if not (finish and self.config.metric and self.config.keep == "best"):
            return None
        if any(calibration.trend for calibration in finish.calibrations):
            return None  # the outputs of earlier epochs lack it
        ranks = self.predictor.model.ranks
        return ranks.from_first(lambda: cross_validated_outputs(self.folder, finish))

    @cached_property
    def _frozen_as_trained(self) -> "FrozenBackbone":
        """The backbone for out-of-fold scores, which repeat those of training and use its cache."""
        assert self.frozen
        if not self.predictor.model.backend.has_integer_products:
            return self.frozen
        return self.frozen.in_precision(self.config.precision)

    def infer(self, samples: Samples, progress: Progress = SILENT) -> Iterator[Outputs]:
        """Yield the outputs for labelled samples in pieces, so that all need not fit in memory."""
        done = 0
        predictor = self.before_refit if samples.before_refit else self.predictor
        if self.frozen:
            frozen = self.frozen if samples.fold is None else self._frozen_as_trained
            samples = frozen.samples(samples, progress)
        with progress.task("running", len(samples)) as advance:
            for piece in predictor.pieces(samples):
                self.check_outputs(piece.outputs, done)
                yield piece
                done += len(piece.outputs)
                advance(len(piece.outputs))

    def features(self, inputs: NDArray[Any], beside: NDArray[Any] | None = None) -> NDArray[Any]:
        """Return what `predict` takes: the inputs, or what a backbone that runs apart gives."""
        if not self.frozen:
            return inputs
        pictures = Samples(inputs, None, np.arange(len(inputs)), beside=beside)
        return self.frozen.samples(pictures).inputs

    def predict(self, features: NDArray[Any]) -> Iterator[Outputs]:
        """Yield the outputs for samples that have no labels, a piece at a time."""
        done = 0
        for piece in self.predictor.predict(features, self.usual):
            if np.count_nonzero(piece.doubts):
                self.check_outputs(piece.outputs, done)
            yield piece
            done += len(piece.outputs)

    def check_outputs(self, outputs: NDArray[Any], earlier: int) -> None:
        finite = np.isfinite(outputs).all(axis=1)
        if not finite.all():
            raise InputError(
                f"{self.folder.path}: the model's output overflows on sample "
                f"{earlier + np.argmin(finite) + 1:,}; check that its values are like the "
                "training data's"
            )


def load_model(
    path: Path | RunFolder | None,
    backend: str = "compiled",
    threads: int | None = None,
    progress: Progress = SILENT,
    ranks: Ranks = ALONE,
    precision: Precision | None = None,
) -> TrainedModel:
    """Load the run at `path`, or the one last trained from here. This reads no data.

    `precision` takes the place of the saved model's own.
    """
    folder, record, loaded, kept = ranks.from_first(lambda: _read_run(path, progress))
    opened = open_backend(backend, threads or ranks.threads, progress.say)
    problem = kept.problem(record.schema)
    weights = kept.weights
    frozen = None
    config = loaded.config
    precision = precision or saved_precision(config)
    if precision == "int8" and not problem.backbone:
        raise InputError(
            f"{folder.path}: int8 is only for a pretrained backbone, and this run has none; "
            "leave the precision out"
        )
    config = config.model_copy(update={"precision": precision})
    if precision == "int8":
        # The model is then the head alone, so a group of the backbone's would match nothing.
        optimizer = config.optimizer.model_copy(update={"groups": []})
        config = config.model_copy(update={"optimizer": optimizer})
    with loaded.locating():
        if runs_once(config) or precision == "int8":
            from nirtrain.model.backbone.frozen import FrozenBackbone

            backbone, weights = apart(weights)
            frozen = FrozenBackbone(problem, backbone, opened, ranks, precision)
            check_fit(backbone, frozen.shapes, kept.path)
            problem = frozen.head_problem
        model = Model(config, problem, opened, ranks=ranks, members=config.folds)
        predictor = Predictor(model)
    check_fit(weights, model.network.shapes, kept.path)
    model.load(weights)
    return TrainedModel(folder, record, loaded, predictor, kept.epoch, kept.finish, frozen)


def _read_run(
    path: Path | RunFolder | None, progress: Progress
) -> tuple[RunFolder, RunRecord, LoadedConfig, KeptModel]:
    folder = RunFolder.find(path, progress)
    record = folder.record()
    return folder, record, folder.config(), kept_model(folder, record, progress)
