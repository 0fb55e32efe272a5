"""Training into a run folder, with checkpoints."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from nirtrain.backends.base import Backend
from nirtrain.config.load import LoadedConfig
from nirtrain.config.root import Config, saved_precision
from nirtrain.data.dataset import Dataset
from nirtrain.data.summary.summary import summarize
from nirtrain.errors import RunError
from nirtrain.jobs.backbone import frozen_backbone
from nirtrain.jobs.divergence import with_origin
from nirtrain.jobs.setup import load_data, new_fit
from nirtrain.progress import SILENT, Progress
from nirtrain.ranks import ALONE, Ranks
from nirtrain.runs import latest
from nirtrain.runs.folder import RunFolder
from nirtrain.runs.plugins import used_plugins
from nirtrain.runs.record import RunRecord, current_versions
from nirtrain.runs.settings import deciding_settings
from nirtrain.runs.trained import TrainedModel
from nirtrain.runs.writer import Onlooker, RunWriter, check_vacant, create_run
from nirtrain.schedules.notes import unused
from nirtrain.schedules.steps import Line, Steps
from nirtrain.signals import StopSignals
from nirtrain.training.fit import DivergedError, Fit

if TYPE_CHECKING:
    from nirtrain.model.backbone.frozen import FrozenBackbone


@dataclass(frozen=True)
class Training:
    """A run that is being trained, or just has been."""

    loaded: LoadedConfig
    dataset: Dataset
    fit: Fit
    writer: RunWriter
    frozen: "FrozenBackbone | None" = None

    @property
    def folder(self) -> RunFolder:
        return self.writer.folder

    @property
    def record(self) -> RunRecord:
        return self.writer.record

    @property
    def history(self) -> list[Line]:
        return self.fit.state.history

    @property
    def model(self) -> TrainedModel:
        """The finished model. Use it only once the run has finished."""
        record = self.record
        return TrainedModel(
            self.folder,
            record,
            self.loaded,
            self.fit.predictor,
            record.kept_epoch,
            record.finish,
            self.frozen and self.frozen.in_precision(saved_precision(self.loaded.config)),
        )


class Listener:
    """An observer of a training. Under MPI, only the first rank's listeners are called."""

    def started(self, training: Training) -> None:
        """Called once the folder exists. After a resume, `training.history` has earlier scores."""

    def advanced(self, training: Training) -> None:
        """Called about ten times a second, at moments when the run could be saved."""

    def validated(self, line: Line) -> None:
        """Called with each new row of scores, once it is in metrics.jsonl."""


def train(
    loaded: LoadedConfig,
    backend: Backend,
    *,
    out: Path | None = None,
    dataset: Dataset | None = None,
    progress: Progress = SILENT,
    listeners: Sequence[Listener] = (),
    remember: bool = True,
    ranks: Ranks = ALONE,
) -> Training:
    """Train a new run from a config.

    Pass `dataset` if the config's data is loaded already. With `remember`, this becomes the run
    that commands use when none is named.
    """
    if out is not None and ranks.is_first:
        check_vacant(out)
    dataset = dataset or load_data(loaded, progress)
    frozen = frozen_backbone(loaded, dataset, backend, progress, ranks)
    fit = new_fit(loaded, dataset, backend, progress, ranks=ranks, frozen=frozen)
    head = fit.model.problem.only_head
    settled = {"loss": head.loss if head else loaded.config.loss, "refit": dataset.is_refitted}
    loaded = replace(loaded, config=loaded.config.model_copy(update=settled))
    for sentence in unused(fit.plan):
        progress.say(sentence)
    record = _new_record(loaded.config, fit.plan.epochs, dataset, backend)
    with ExitStack() as held:
        if ranks.is_first:
            created = create_run(
                out,
                loaded.name,
                loaded.config,
                record,
                dataset.membership,
                summarize(dataset.schema, fit.members.samples, fit.validation_samples),
                frozen.weights if frozen else None,
            )
            writer = held.enter_context(created)
        folder = ranks.from_first(lambda: writer.folder)
        if not ranks.is_first:
            writer = Onlooker(folder, loaded.config, record)
        elif remember:
            latest.remember(writer.folder.path)
        # Weights from elsewhere may be gone by the time of a resume.
        if loaded.config.model.weights or fit.model.problem.backbone:
            writer.save_checkpoint(fit.snapshot())
        training = Training(loaded, dataset, fit, writer, frozen)
        carry_on(training, progress, listeners)
    return training


def carry_on(training: Training, progress: Progress, listeners: Sequence[Listener]) -> None:
    """Train to the end and save the model or, on a signal, save a checkpoint and stop."""
    try:
        _train_and_save(training, progress, listeners)
    except DivergedError as error:
        if not training.fit.has_overflowed:
            raise
        # The run is already marked as diverged, so a signal may cut this search short.
        progress.say("Repeating the steps since the last checkpoint, to find what went wrong.")
        failure = with_origin(error, training.fit, training.folder, training.record.epochs)
        training.writer.update(failure=str(failure))
        raise failure from None


def _train_and_save(training: Training, progress: Progress, listeners: Sequence[Listener]) -> None:
    fit = training.fit
    writer = training.writer
    listeners = listeners if fit.model.ranks.is_first else ()
    advice = f"carry on with: {training.folder.command('resume')}"
    with StopSignals() as signals:
        try:
            for listener in listeners:
                listener.started(training)
            if _train_to_end(training, signals, progress, listeners):
                snapshot = fit.snapshot()
                writer.save_checkpoint(snapshot)  # first, as `settle` changes the model's weights
                writer.finish(snapshot, fit.settle(snapshot))
                if fit.setback:
                    progress.say(fit.setback)
            else:
                progress.say(f"Stopped and saved after step {fit.state.steps:,}; {advice}")
        except DivergedError as error:
            writer.update(state="diverged", failure=str(error))
            if training.record.finish:
                progress.say("The model that was finished before this extension is unchanged.")
            raise
        except RunError as error:
            raise RunError(
                f"{error}; nothing that was saved is lost, so fix that and {advice}"
            ) from None


def checkpoint_gap(asked: float, last_cost: float) -> float:
    """Return the seconds until the next checkpoint.

    Saving takes at most 1% of the time, unless the config asks for more than the default.
    """
    default: float = Config.model_fields["checkpoint_seconds"].default
    return asked if asked < default else max(asked, 100 * last_cost)


def _train_to_end(
    training: Training, signals: StopSignals, progress: Progress, listeners: Sequence[Listener]
) -> bool:
    """Train with checkpoints, and return False if a signal stopped the training before its end."""
    fit = training.fit
    writer = training.writer
    epochs = training.record.epochs
    end = fit.plan.end if epochs == fit.plan.epochs else epochs * fit.plan.samples
    reached = fit.moment
    save_at = time.monotonic() + writer.config.checkpoint_seconds
    idle = _report_idle_ranks(training, 0, progress)
    with progress.task("training", end - reached) as advance:
        for event in fit.until(epochs):
            if isinstance(event, Steps):
                writer.add_steps(event)
                continue
            if event:
                writer.add_line(event)
                for listener in listeners:
                    listener.validated(event)
                idle = _report_idle_ranks(training, idle, progress)
            else:
                advance(fit.moment - reached)
                reached = fit.moment
                for listener in listeners:
                    listener.advanced(training)

            # A signal to one rank is a signal to all, and the first rank's clock decides.
            heard = fit.model.ranks.gather((signals.received or 0, time.monotonic() >= save_at))
            stop_signal = max(number for number, _ in heard)
            is_due = heard[0][1]
            if stop_signal or is_due:
                started = time.monotonic()
                writer.save_checkpoint(fit.snapshot())
                now = time.monotonic()
                save_at = now + checkpoint_gap(writer.config.checkpoint_seconds, now - started)
            if stop_signal:
                # A rank that the signal ends would take the first with it, before it has saved.
                signals.received = fit.model.ranks.gather(stop_signal)[0]
                return False
    return True


def _report_idle_ranks(training: Training, told: int, progress: Progress) -> int:
    """Return how many ranks the coming epoch leaves idle, and say so unless that is `told`."""
    fit = training.fit
    ranks = fit.model.ranks
    if ranks.size == 1 or not fit.goes_on(training.record.epochs):
        return told
    epoch = fit.state.finished_epochs + 1
    group = fit.model.network.group
    size = int(fit.coming_epoch().full_sizes[0])
    idle = ranks.idle(size, group)
    if idle and idle != told:
        cause = f", as each takes whole batch-norm groups of {group:,}" if group > 1 else ""
        other = ", a smaller batch-norm `group`," if group > 1 else ""
        progress.say(
            f"From epoch {epoch}, batches of {size:,} leave {idle} of {ranks.size} ranks idle"
            f"{cause}; use a larger minibatch{other} or fewer ranks."
        )
    return idle


def _new_record(config: Config, epochs: int, dataset: Dataset, backend: Backend) -> RunRecord:
    return RunRecord(
        epochs=epochs,
        settings=deciding_settings(config),
        plugins=used_plugins(config, dataset.schema.problem()),
        backend=backend.name,
        versions=current_versions(),
        fingerprints=dataset.fingerprints,
        schema=dataset.schema,
    )
