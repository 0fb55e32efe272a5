"""The model that a run predicts with: its finished one, or until then its last checkpoint."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from nirtrain.data.samples import Problem
from nirtrain.data.schema import Schema
from nirtrain.errors import InputError
from nirtrain.model.predictor import Outputs
from nirtrain.model.weights import Weights
from nirtrain.progress import SILENT, Progress
from nirtrain.runs.finished import Finish, read_model
from nirtrain.runs.folder import RunFolder
from nirtrain.runs.names import CHECKPOINT, MODEL
from nirtrain.runs.record import RunRecord
from nirtrain.scoring.calibration import Calibration
from nirtrain.training.epoch_choice import chosen_outputs

if TYPE_CHECKING:
    from nirtrain.runs.checkpoint import Checkpoint


@dataclass(frozen=True)
class KeptModel:
    weights: Weights
    epoch: int
    """The epoch that the weights come from."""

    path: Path
    finish: Finish | None
    """The calibrations and the last step. It is None if the run has never finished."""

    @property
    def calibrations(self) -> list[Calibration]:
        return self.finish.calibrations if self.finish else []

    def problem(self, schema: Schema) -> Problem:
        trends = [calibration.trend for calibration in self.calibrations]
        return schema.problem().with_trends(trends)


def kept_model(folder: RunFolder, record: RunRecord, progress: Progress = SILENT) -> KeptModel:
    """Return the model that the run predicts with, and say so if the run is not finished."""
    try:
        model = finished_model(folder, record)
    except InputError as damage:
        checkpoint = record.finish and folder.checkpoint_at(record.finish.steps)
        if not checkpoint:
            raise
        progress.say(f"Not using {damage}; `{folder.command('resume')}` rewrites it.")
        return _from_checkpoint(folder, record, checkpoint, record.finish)
    if model is None:
        return _unfinished_model(folder, record, progress)
    if record.state != "finished":
        problem = "diverged" if record.state == "diverged" else "is not finished"
        progress.say(
            f"The extension of {folder.path} {problem}: using the model that was finished "
            f"before it, from epoch {model.epoch}."
        )
    return model


def finished_model(folder: RunFolder, record: RunRecord) -> KeptModel | None:
    """Return the model in model.safetensors, or None if the run has never finished."""
    path = folder.path / MODEL
    if not record.finish and not path.exists():
        return None
    weights, finish = read_model(path)
    # A file that another program has saved holds only weights, so the record's copy stands in.
    finish = finish or record.finish
    return KeptModel(weights, finish.kept_epoch, path, finish) if finish else None


def validated_weights(folder: RunFolder, finish: Finish | None) -> Weights:
    """Return the weights of the copy of a refitted model that never saw the validation rows."""
    checkpoint = folder.checkpoint_at(finish.steps) if finish else folder.checkpoint()
    if not checkpoint:
        raise InputError(
            f"{folder.path / CHECKPOINT}: missing or damaged, and the refitted model has seen "
            "the validation samples; name other data with --data"
        )
    return checkpoint.snapshot.validated_weights


def cross_validated_outputs(folder: RunFolder, finish: Finish) -> Outputs | None:
    """Return the outputs that `EpochChoice` kept, if the run's checkpoint has them."""
    checkpoint = folder.checkpoint_at(finish.steps)
    return chosen_outputs(checkpoint.snapshot.epoch_choice) if checkpoint else None


def _unfinished_model(folder: RunFolder, record: RunRecord, progress: Progress) -> KeptModel:
    checkpoint = folder.checkpoint(progress)
    if not checkpoint:
        advice = record.failure or f"carry on with: {folder.command('resume')}"
        raise InputError(f"{folder.path}: the run has no checkpoint to take weights from; {advice}")
    snapshot = checkpoint.snapshot
    place = f"epoch {snapshot.kept_epoch} of {record.epochs}"
    if snapshot.kept_epoch > snapshot.state.finished_epochs and not snapshot.best_weights:
        place += f", after step {snapshot.state.steps:,}"
    progress.say(f"{folder.path} is not finished: using {place}.")
    return _from_checkpoint(folder, record, checkpoint, None)


def _from_checkpoint(
    folder: RunFolder, record: RunRecord, checkpoint: "Checkpoint", finish: Finish | None
) -> KeptModel:
    weights = dict(checkpoint.snapshot.kept_weights)
    if record.lacks_backbone(weights):
        weights |= folder.frozen_backbone()
    return KeptModel(weights, checkpoint.snapshot.kept_epoch, checkpoint.path, finish)
