"""A run's model, ready to infer."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends import open_backend
from nirtrain.config.data import DataConfig
from nirtrain.config.load import LoadedConfig
from nirtrain.config.root import Config, runs_once
from nirtrain.data.kinds.tensor import usual_range
from nirtrain.data.samples import Samples
from nirtrain.data.schema import Schema
from nirtrain.data.tasks.choice import AnyTarget
from nirtrain.errors import InputError
from nirtrain.model.backbone.frozen import FrozenBackbone
from nirtrain.model.model import Model
from nirtrain.model.predictor import Outputs, Predictor, Range
from nirtrain.model.weights import apart, check_fit
from nirtrain.progress import SILENT, Progress
from nirtrain.ranks import ALONE, Ranks
from nirtrain.runs.finished import Finish
from nirtrain.runs.folder import RunFolder
from nirtrain.runs.kept import KeptModel, kept_model, validated_weights
from nirtrain.runs.record import RunRecord
from nirtrain.scoring.calibration import Calibration
from nirtrain.scoring.scorer import Scorer, Scorers

if TYPE_CHECKING:
    from nirtrain.data.row import RowReader


@dataclass(frozen=True)
class TrainedModel:
    folder: RunFolder
    record: RunRecord
    loaded: LoadedConfig
    predictor: Predictor
    epoch: int | None
    """The epoch that the weights come from."""

    finish: Finish | None
    """None for the weights of a run that has never finished."""

    frozen: FrozenBackbone | None = None
    """With one, the predictor is its head."""

    threshold: float | None = None
    """In place of the run's own."""

    def at_threshold(self, threshold: float | None) -> "TrainedModel":
        if threshold is None:
            return self
        if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
            raise InputError(f"a threshold is a probability from 0 to 1, not {threshold!r}")
        if not any(scorer.takes_threshold for scorer in self.scorers):
            raise InputError(
                f"{self.folder.path}: a threshold needs two classes or tags, and the "
                "cross_entropy loss; leave it out"
            )
        return replace(self, threshold=float(threshold))

    @property
    def is_finished(self) -> bool:
        """Whether this model is a finished one, though its run may since have been extended."""
        return self.finish is not None

    @property
    def calibrations(self) -> list[Calibration]:
        return self.finish.calibrations if self.finish else []

    @cached_property
    def config(self) -> Config:
        return self.loaded.config

    @cached_property
    def strict_data(self) -> DataConfig:
        """For an array of predictions, in which nothing would show that a picture was skipped."""
        return self.config.data.model_copy(update={"skip_unreadable": False})

    @cached_property
    def schema(self) -> Schema:
        return self.record.schema

    @cached_property
    def decoders(self) -> list[tuple[AnyTarget, list[Scorer]]]:
        """Each target, with the scorers of its heads."""
        return self.schema.by_target(self.scorers)

    @cached_property
    def reads_arrays(self) -> bool:
        """Whether the predictor takes the values as the user gives them."""
        return not (self.schema.columns or self.frozen)

    @cached_property
    def usual(self) -> Range | None:
        return usual_range(self.schema.tensor) if self.schema.tensor and self.reads_arrays else None

    @cached_property
    def row_reader(self) -> "RowReader | None":
        from nirtrain.data.row import RowReader

        schema = self.schema
        return RowReader(schema, self.config.data) if schema.named and not schema.tensor else None

    @cached_property
    def scorers(self) -> Scorers:
        own = Scorers(self.predictor.model.problem, self.config.metric, self.calibrations)
        return own.at_threshold(self.threshold)

    @cached_property
    def before_refit(self) -> Predictor:
        """The copy of a refitted model that was trained without the validation rows."""
        model = self.predictor.model.twin()
        model.load(model.ranks.from_first(lambda: validated_weights(self.folder, self.finish)))
        return Predictor(model)

    def infer(self, samples: Samples, progress: Progress = SILENT) -> Iterator[Outputs]:
        """A piece at a time: the outputs of all the samples need not fit in memory."""
        done, predictor = 0, self.before_refit if samples.before_refit else self.predictor
        if self.frozen:
            samples = self.frozen.samples(samples, progress)
        with progress.task("running", len(samples)) as advance:
            for piece in predictor.pieces(samples):
                self.check_outputs(piece.outputs, done)
                yield piece
                done += len(piece.outputs)
                advance(len(piece.outputs))

    def predict(
        self, inputs: NDArray[Any], beside: NDArray[Any] | None = None
    ) -> Iterator[Outputs]:
        """For samples that have no labels, a piece at a time."""
        done = 0
        if self.frozen:
            pictures = Samples(inputs, None, np.arange(len(inputs)), beside=beside)
            inputs = self.frozen.samples(pictures).inputs
        for piece in self.predictor.predict(inputs, self.usual):
            if np.count_nonzero(piece.doubts):
                self.check_outputs(piece.outputs, done)
            yield piece
            done += len(piece.outputs)

    def check_outputs(self, outputs: NDArray[Any], earlier: int) -> None:
        if not (finite := np.isfinite(outputs).all(axis=1)).all():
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
) -> TrainedModel:
    """The run at `path`, or the one last trained from here. It reads none of the run's data."""
    folder, record, loaded, kept = ranks.from_first(lambda: _read_run(path, progress))
    opened = open_backend(backend, threads or ranks.threads, progress.say)
    problem, weights, frozen = kept.problem(record.schema), kept.weights, None
    with loaded.locating():
        if runs_once(loaded.config):
            own, weights = apart(weights)
            frozen = FrozenBackbone(problem, own, opened, ranks, loaded.config.precision)
            check_fit(own, frozen.shapes, kept.path)
            problem = frozen.head_problem
        model = Model(
            loaded.config,
            problem,
            opened,
            ranks=ranks,
            members=loaded.config.folds,
        )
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
